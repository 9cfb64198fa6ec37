import contextlib
import tracemalloc
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from builders import SAMPLE_STARTS, sample_frames
from cameras import BAYER, COLOUR, compressed, header, mosaic, published, raw
from hypothesis import given, settings
from hypothesis import strategies as st

from carfluent_ros.errors import InputError
from carfluent_ros.imaging.raw import ENCODINGS, BitDepth
from carfluent_ros.messages.images import frame_of

AMBER = 20, 140, 230


def amber(width=6, height=8):
    return np.full((height, width, 3), AMBER, np.uint8)


@pytest.mark.parametrize("encoding", COLOUR)
def test_amber_stays_amber_at_any_size_padding_depth_and_byte_order(encoding):
    for size, padding, bits, big in [
        ((6, 8), 0, 16, False),
        ((7, 5), 0, 12, True),
        ((7, 8), 3, 10, False),
        ((6, 5), 5, 14, True),
    ]:
        message = published(amber(*size), encoding, bits=bits, big=big, padding=padding)

        image = frame_of(message).image

        assert image.shape == amber(*size).shape
        assert np.abs(image.astype(int) - AMBER).max() <= 2


def test_nv12_whose_step_is_its_size_over_its_height():
    message = published(amber(), "nv12")
    message.step = len(message.data) // message.height

    assert np.abs(frame_of(message).image.astype(int) - AMBER).max() <= 2


def test_a_dark_moment_of_a_12_bit_camera_stays_dark():
    depth, levels = BitDepth(), (250, 40, 2, 250)
    messages = [published(np.full((4, 4, 3), n, np.uint8), "mono16", bits=12) for n in levels]

    assert tuple(frame_of(each, depth).image[0, 0, 0] for each in messages) == levels


@pytest.mark.parametrize(
    ("words", "pixels"),
    [
        *((words, amber()) for words in ("png", "", "JPEG", "rgb8; jpeg compressed bgr8")),
        ("yuv422_yuy2; jpeg compressed bgr8", amber()),
        ("bayer_rggb8; jpeg compressed bgr8", amber()),
        ("rgb8; jpeg compressed rgb8", amber()[..., ::-1]),
        ("rgb16; png compressed bgr16", amber().astype(np.uint16) * 16),
        *((f"{name}8; png compressed ", mosaic(amber(), name[-4:])) for name in BAYER),
        ("bayer_grbg16; png compressed ", mosaic(amber(), "grbg").astype(np.uint16) * 4),
    ],
)
def test_a_compressed_image_is_read_as_its_format_says(words, pixels):
    assert np.abs(frame_of(compressed(words, pixels)).image.astype(int) - AMBER).max() <= 1


def cut_short(suffix):
    message = compressed(suffix[1:], sample_frames()[0].image, suffix)
    message.data = message.data[: len(message.data) // 2]
    return message


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (raw("32FC1", 2, 2, 8, bytes(16)), "depth"),
        (raw("16UC1", 2, 2, 4, bytes(8)), "depth"),
        (raw("nv24", 2, 2, 2, bytes(12)), "nv24"),
        (raw("bgr8", 8000, 6000, 24_000, bytes(40)), "too few"),
        (raw("nv12", 8000, 6000, 2**32 - 1, bytes(40)), "too few"),
        (raw("bgr8", 0, 0, 0, b""), "0x0"),
        (raw("bgr8", 10**5, 10**5, 3 * 10**5, b""), "8192"),
        (compressed("16UC1; compressedDepth png", amber()), "depth"),
        (compressed("h264", amber()), "video stream"),
        (cut_short(".jpg"), "readable"),
        (cut_short(".png"), "readable"),
    ],
)
def test_a_bad_image_is_refused_with_its_cause_before_it_takes_memory(message, cause):
    tracemalloc.start()
    with pytest.raises(InputError, match=cause):
        frame_of(message)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert peak < 5e6


@settings(max_examples=1500)
@given(
    st.sampled_from(ENCODINGS),
    st.integers(0, 5),
    st.integers(0, 5),
    st.integers(0, 42),
    st.binary(min_size=1, max_size=8),
    st.integers(0, 220),
    st.booleans(),
)
def test_any_message_decodes_to_its_size_or_is_refused(name, width, height, step, data, size, big):
    with contextlib.suppress(InputError):
        image = frame_of(raw(name, width, height, step, (data * size)[:size], big)).image
        assert (image.shape, image.dtype) == ((height, width, 3), np.uint8)


@settings(max_examples=200)
@given(
    st.sampled_from([".jpg", ".png"]),
    st.sampled_from(["jpeg", "bayer_rggb8; jpeg compressed ", "rgb8; png compressed rgb8"]),
    st.integers(1, 4),
    st.dictionaries(st.integers(30, 700), st.integers(0, 255), max_size=2),
)
def test_any_damage_to_a_file_gives_an_image_or_a_refusal(suffix, words, side, damage):
    data = bytearray(cv2.imencode(suffix, amber(side, side))[1])
    for place, value in damage.items():
        data[place % len(data)] = value
    with contextlib.suppress(InputError):
        image = frame_of(SimpleNamespace(format=words, data=data, header=header())).image
        assert (image.shape[2], image.dtype) == (3, np.uint8)


def play(pipeline, encode):
    depth = BitDepth()
    scenes = [pipeline.process(frame_of(encode(frame), depth)) for frame in sample_frames()]
    return scenes, [e.fluent for scene in scenes for e in scene.events if e.phase == "start"]


@pytest.mark.parametrize("encoding", ["bayer_rggb8", "bayer_gbrg16", "yuyv", "nv21"])
def test_an_encoding_that_loses_colour_detail_gives_the_same_events(pipeline, encoding):
    _, starts = play(pipeline, lambda f: published(f.image, encoding, bits=12, stamp=f.stamp))

    assert starts == SAMPLE_STARTS


def test_a_grey_camera_sees_the_door_and_knows_no_lamps(pipeline):
    scenes, starts = play(pipeline, lambda f: published(f.image, "mono16", bits=10, stamp=f.stamp))

    assert starts == ["door_front_left_opening"]
    assert {(car.blinker, car.brake) for s in scenes for car in s.cars} == {("unknown", "unknown")}
