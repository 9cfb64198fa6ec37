import struct

import cv2
import numpy as np
import pytest
from builders import SAMPLE

from carfluent_ros.errors import InputError
from carfluent_ros.io.recording import read_ahead
from carfluent_ros.io.video import open_recording, video_writer
from carfluent_ros.scene import Frame


def flat(level, size=(33, 47)):
    return np.full((*size, 3), (level, 100, 200), np.uint8)


def test_a_variable_frame_rate_and_an_odd_size_survive_writing(tmp_path):
    stamps = [0, 0.04, 0.2, 0.233, 0.9]
    with video_writer(tmp_path / "a.mp4") as write:
        for stamp in stamps:
            write(Frame(flat(30), stamp))

    frames = list(open_recording(tmp_path / "a.mp4").frames)

    assert [frame.stamp for frame in frames] == pytest.approx(stamps, abs=1e-3)
    assert np.abs(frames[-1].image.astype(int) - (30, 100, 200)).max() < 6


def test_metadata_in_another_encoding_does_no_harm(tmp_path):
    (tmp_path / "a.mp4").write_bytes(
        SAMPLE.read_bytes().replace(b"VideoHandler", b"Vid\xe9oHandler")
    )

    assert next(open_recording(tmp_path / "a.mp4").frames).stamp == 0


def test_a_folder_plays_in_numeric_order_past_a_bad_file(tmp_path):
    for number in (10, 9, 100):
        cv2.imwrite(str(tmp_path / f"f{number}.png"), flat(number))
    (tmp_path / "f100.png").rename(tmp_path / "f100.PNG")
    (tmp_path / "f11.png").write_text("broken")
    (tmp_path / "notes.txt").write_text("not a frame")

    first, second, bad, last = open_recording(tmp_path, fps=5).frames

    assert [(f.image[0, 0, 0], f.stamp) for f in (first, second, last)] == [
        (9, 0),
        (10, 0.2),
        (100, 0.6),
    ]
    assert "f11.png" in str(bad)


@pytest.mark.parametrize(
    ("name", "content"), [("a.mp4", b""), ("a.mp4", b"junk" * 99), ("a.txt", b"words\n" * 999)]
)
def test_what_is_no_video_is_refused(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=name):
        open_recording(tmp_path / name)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "a.mp4"
    path.write_text("old")

    def fail_midway():
        with video_writer(path) as write:
            write(Frame(flat(0), 0))
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail_midway()

    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


def test_reading_ahead_gives_the_same_frames():
    plain, ahead = open_recording(SAMPLE), read_ahead(open_recording(SAMPLE))

    for one, other in zip(plain.frames, ahead.frames, strict=True):
        assert (one.stamp, one.image.tobytes()) == (other.stamp, other.image.tobytes())


@pytest.mark.parametrize("quarters", [1, 2, 3])
def test_a_phones_video_is_turned_as_its_display_matrix_says(tmp_path, quarters):
    """The matrix of its track's header, by ISO 14496-12, turns it clockwise."""
    data, cos, sin = bytearray(SAMPLE.read_bytes()), *[(0, 1), (-1, 0), (0, -1)][quarters - 1]
    matrix = [each << 16 for each in (cos, sin, 0, -sin, cos, 0, 0, 0, 1 << 14)]
    struct.pack_into(">9i", data, data.rindex(b"tkhd") + 44, *matrix)
    (tmp_path / "a.mp4").write_bytes(data)

    stored, shown = (next(open_recording(each).frames) for each in (SAMPLE, tmp_path / "a.mp4"))

    assert np.array_equal(shown.image, np.rot90(stored.image, -quarters))


def test_a_video_whose_size_changes_midway_is_read_at_each_size_and_written_at_the_first(tmp_path):
    sizes = [(48, 64), (96, 32), (48, 64)]
    jpegs = [cv2.imencode(".jpg", np.full((*size, 3), 90, np.uint8))[1] for size in sizes]
    (tmp_path / "a.mjpeg").write_bytes(b"".join(map(bytes, jpegs)))

    frames = list(open_recording(tmp_path / "a.mjpeg").frames)
    with video_writer(tmp_path / "b.mp4") as write:
        for frame in frames:
            write(frame)

    assert [frame.image.shape[:2] for frame in frames] == sizes
    assert [frame.size for frame in open_recording(tmp_path / "b.mp4").frames] == [(64, 48)] * 3
