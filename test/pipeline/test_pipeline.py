"""The shipped models, end to end, on the rendered sample clip."""

import contextlib
from dataclasses import replace
from unittest import mock

import cv2
import numpy as np
import pytest
from builders import SAMPLE_STARTS, sample_frames, texture
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from carfluent_ros.detection.detections import Detections
from carfluent_ros.detection.detector import Detector
from carfluent_ros.errors import InputError
from carfluent_ros.scene import Frame, Odometry, get_image_box
from carfluent_ros.tracking.ego import EgoMotion
from carfluent_ros.vocabulary import Fluent, Part, Phase, mirror_enum

FRAMES = sample_frames()


def starts(scenes):
    return [event for scene in scenes for event in scene.events if event.phase is Phase.START]


def test_the_sample_has_a_blinker_and_a_door_on_two_steady_tracks(pipeline):
    scenes = [pipeline.process(frame) for frame in FRAMES]

    blinker, door = starts(scenes)
    assert [blinker.fluent, door.fluent] == SAMPLE_STARTS
    assert {car.id for scene in scenes for car in scene.cars} == {blinker.car, door.car}
    assert blinker.onset == pytest.approx(1.0, abs=0.1)
    assert door.onset == pytest.approx(3.0, abs=0.35)
    statuses = [
        car.parts[Part.DOOR_FRONT_LEFT].status
        for s in scenes
        for car in s.cars
        if car.id == door.car
    ]
    assert (statuses[0], statuses[30], statuses[-1]) == ("unknown", "closed", "open")


def test_a_mirror_swaps_the_sides(pipeline):
    scenes = [pipeline.process(replace(frame, image=frame.image[:, ::-1])) for frame in FRAMES]

    assert [event.fluent for event in starts(scenes)] == [
        mirror_enum(Fluent(name)) for name in SAMPLE_STARTS
    ]


def test_played_backwards_the_door_closes_and_never_opens(pipeline):
    backwards = zip(FRAMES[::-1], FRAMES, strict=True)
    scenes = [pipeline.process(Frame(shown.image, clock.stamp)) for shown, clock in backwards]

    assert {event.fluent for event in starts(scenes)} == {"blinker_left", "door_front_left_closing"}


def test_with_odometry_the_sample_gives_the_same_events_and_no_manoeuvre(pipeline):
    pipeline.record_observations = True
    scenes = [pipeline.process(replace(frame, odometry=Odometry(1.3, 0, 835))) for frame in FRAMES]

    assert [event.fluent for event in starts(scenes)] == SAMPLE_STARTS
    assert {car.manoeuvre for car in scenes[-1].cars} == {"none"}
    assert {EgoMotion(*track.ego_motion).speed for track in pipeline.observations.values()} == {1.3}


def test_a_car_that_fills_a_photo_is_found_once(pipeline):
    x1, y1, x2, y2 = map(round, pipeline.parse_photo(FRAMES[0].image).cars[0].box)
    photo = cv2.resize(FRAMES[0].image[y1 - 3 : y2 + 3, x1 - 3 : x2 + 3], None, fx=8, fy=8)

    (car,) = pipeline.parse_photo(photo).cars

    assert car.box[2] - car.box[0] > 0.8 * photo.shape[1]


def test_cars_too_small_to_read_are_unknown_not_closed(pipeline):
    wide = np.full((1080, 1920, 3), 120, np.uint8)
    wide[400:580, 800:1120] = FRAMES[-1].image[1::3, 1::3]

    cars = pipeline.parse_photo(wide[400:580, 800:1120]).cars

    small = [car for car in cars if car.box[3] - car.box[1] < 40]
    assert small
    assert all(
        not car.readable and {p.status for p in car.parts.values()} == {"unknown"} for car in small
    )


@pytest.mark.parametrize("jump", [-2.5, 60])
def test_a_jump_in_time_ends_fluents_and_renews_ids(pipeline, jump):
    before = [pipeline.process(frame) for frame in FRAMES[:40]][-1]

    after = pipeline.process(replace(FRAMES[40], stamp=FRAMES[40].stamp + jump))

    assert [(event.fluent, event.reason) for event in after.events] == [("blinker_left", "reset")]
    assert not {car.id for car in before.cars} & {car.id for car in after.cars}


@pytest.mark.parametrize(
    "bad",
    [
        FRAMES[0],
        Frame(FRAMES[2].image, float("nan")),
        Frame(np.zeros((4, 4), np.uint8), 9),
        Frame(np.zeros((0, 4, 3), np.uint8), 9),
        replace(FRAMES[2], odometry=Odometry(float("nan"), 0)),
    ],
    ids=["stale", "nan", "grey", "empty", "odometry"],
)
def test_a_bad_frame_is_refused_and_changes_nothing(pipeline, bad):
    undisturbed = [[car.box for car in pipeline.process(frame).cars] for frame in FRAMES[:8]]
    pipeline.reset()
    for frame in FRAMES[:2]:
        pipeline.process(frame)

    with pytest.raises(InputError):
        pipeline.process(bad)

    assert [[car.box for car in pipeline.process(f).cars] for f in FRAMES[2:8]] == undisturbed[2:]


@pytest.mark.parametrize(
    ("level", "state"), [(0, "dark"), (255, "blinded"), (128, "blinded"), (None, "frozen")]
)
def test_a_camera_that_cant_see_is_no_clear_road(pipeline, level, state):
    image = FRAMES[0].image if level is None else np.full_like(FRAMES[0].image, level)

    scene = [pipeline.process(Frame(image, stamp)) for stamp in (0, 0.4, 0.8)][-1]

    assert (scene.valid, scene.image_state) == (False, state)


def test_a_covered_lens_at_full_gain_is_no_clear_road_but_two_lamps_in_the_night_are_seen(pipeline):
    grain = np.random.default_rng(0).normal(30, 10, (540, 960, 3)).clip(0, 255).astype(np.uint8)
    night = grain.copy()
    night[300:315, 400:420] = night[300:315, 500:520] = 255

    assert pipeline.process(Frame(grain, 0)).image_state == "blinded"
    assert pipeline.process(Frame(night, 0.1)).valid


@pytest.mark.parametrize(
    "failed", [FRAMES[39].image, np.zeros_like(FRAMES[0].image)], ids=["frozen", "black"]
)
def test_a_failing_camera_doesnt_switch_a_blinker_off(pipeline, failed):
    for frame in FRAMES[:40]:
        pipeline.process(frame)

    scenes = [pipeline.process(Frame(failed, frame.stamp)) for frame in FRAMES[40:]]

    assert [(e.fluent, e.reason) for scene in scenes for e in scene.events] == [
        ("blinker_left", "reset")
    ]
    assert all(car.blinker == "unknown" for car in scenes[-1].cars)


def test_a_frozen_image_keeps_its_cars_as_unknown_and_revives_no_rejected_one(pipeline):
    sky, car = (380, 40, 520, 130), (351, 255, 507, 378)
    found = Detections(np.array([sky, car], float), np.full(2, 0.8), np.eye(3)[[0, 0]])

    with mock.patch.object(Detector, "run_roi_head", return_value=[found]):
        scenes = [pipeline.process(Frame(FRAMES[0].image, index / 10)) for index in range(9)]

    (before,), (frozen,) = scenes[5].cars, scenes[-1].cars
    assert (scenes[5].image_state, scenes[-1].image_state) == ("ok", "frozen")
    assert (frozen.id, before.readable, frozen.readable) == (before.id, True, False)


@pytest.mark.parametrize("box", [(380, 40, 520, 130), (80, 100, 220, 200), (150, 400, 300, 490)])
def test_a_box_on_sky_house_or_road_gets_no_statuses(pipeline, box):
    (car,) = pipeline.parse_photo(FRAMES[0].image, cars=[box]).cars

    assert {part.status for part in car.parts.values()} == {"unknown"}


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(1, 900), st.integers(1, 500), st.lists(st.floats(0, 3), min_size=1, max_size=5))
def test_any_size_and_stamps_give_boxes_inside_the_image(pipeline, width, height, stamps):
    image = FRAMES[-1].image[-height - 40 : -40, -width:]
    noise = texture(np.random.default_rng(0), width, height)
    scenes = [pipeline.parse_photo(noise, cars=[get_image_box(noise)])]
    for stamp in stamps:
        with contextlib.suppress(InputError):
            scenes.append(pipeline.process(Frame(image, stamp)))

    for car in (car for scene in scenes for car in scene.cars):
        for x1, y1, x2, y2 in [car.box, *(part.box for part in car.parts.values() if part.box)]:
            assert 0 <= x1 <= x2 <= width
            assert 0 <= y1 <= y2 <= height
        assert all(0 <= part.p_open <= 1 for part in car.parts.values())
