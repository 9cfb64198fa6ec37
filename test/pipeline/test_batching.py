"""Many cars, and many cameras."""

import functools
from collections import defaultdict
from dataclasses import replace

import cv2
import numpy as np
import pytest
from builders import SAMPLE_STARTS, sample_frames
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from carfluent_ros.errors import InputError
from carfluent_ros.io.results import scene_line
from carfluent_ros.scene import Frame
from carfluent_ros.synth.crowd import crowd
from carfluent_ros.system.timer import StageName

FRAMES = sample_frames()


def get_height(car):
    return car.box[3] - car.box[1]


def record_parse_stamps(pipeline, frames):
    """Return each car's parse stamps by id, and the number of parses on each later keyframe."""
    pipeline.record_observations = True
    parse_stamps = defaultdict(list)
    keyframe_counts = []
    for frame in frames:
        pipeline.process(frame)
        parsed_ids = [car for car, track in pipeline.observations.items() if track.parse]
        assert len(parsed_ids) <= pipeline.settings.max_parsed
        if StageName.DETECT in pipeline.timer.seconds and frame.stamp > 0:
            keyframe_counts.append(len(parsed_ids))
        for car in parsed_ids:
            parse_stamps[car].append(frame.stamp)
    return parse_stamps, keyframe_counts


def test_in_a_crowd_every_car_is_read(pipeline):
    cars = [pipeline.process(frame) for frame in crowd(80, 18)][-1].cars

    assert 78 <= len(cars) <= 80  # One or two are near the detector's threshold.
    assert sum(car.readable for car in cars) >= len(cars) - 2


def test_each_of_30_cars_is_parsed_every_half_second(pipeline):
    parse_stamps, _ = record_parse_stamps(pipeline, crowd(30, 45))

    assert len(parse_stamps) == 30
    assert max(np.diff([0, *stamps, 44 / 30]).max() for stamps in parse_stamps.values()) <= 0.5


def test_a_near_car_that_joins_a_crowd_is_read_at_once(pipeline):
    near = cv2.resize(FRAMES[0].image[237:385, 340:525], (370, 296))
    for index, frame in enumerate(crowd(30, 13)):
        if index >= 9:
            frame.image[-296:, -370:] = near
        cars = pipeline.process(frame).cars

    tallest = max(cars, key=get_height)
    assert (tallest.readable, tallest.box[0] > 1500) == (True, True)


def test_a_fast_cameras_parses_avoid_the_keyframes_and_leave_no_car_out(pipeline):
    parse_stamps, keyframe_counts = record_parse_stamps(pipeline, crowd(8, 60))

    assert len(parse_stamps) == 8
    assert sum(keyframe_counts) < 0.2 * sum(map(len, parse_stamps.values()))
    assert max(np.diff([*stamps, 2]).max() for stamps in parse_stamps.values()) < 0.45


def test_a_door_is_found_on_a_fast_camera_behind_nearer_cars(pipeline):
    near, starts = cv2.resize(FRAMES[0].image[237:385, 340:525], (320, 256)), []
    for index in range(2 * len(FRAMES)):
        image = np.vstack([FRAMES[index // 2].image[150:], np.hstack([near] * 3)])
        events = pipeline.process(Frame(image, index / 30)).events
        starts += [(each.fluent, index / 30) for each in events if each.phase == "start"]

    assert [fluent for fluent, _ in starts] == SAMPLE_STARTS
    assert starts[1][1] < 3.7


STREAMS = {
    "front": FRAMES[18:56],
    "rear": [Frame(frame.image[::2, ::-2], 100 + frame.stamp) for frame in FRAMES[:40:2]],
    "side": [Frame(frame.image[150:450], frame.stamp / 2) for frame in FRAMES[40:64]],
    "blind": [Frame(0 * frame.image, frame.stamp) for frame in FRAMES[:9]],
}


def to_lines(scenes):
    """Return result lines as nested values, with the ids renumbered in order of appearance."""
    track_ids = sorted({car.id for scene in scenes for car in scene.cars})
    lines = [scene_line(scene, 0) for scene in scenes]
    for line in lines:
        for key, items in (("id", line["cars"]), ("car", line["events"])):
            for item in items:
                item[key] = track_ids.index(item[key])
    return lines


def flatten_values(value):
    if isinstance(value, dict):
        return flatten_values(list(value.items()))
    if isinstance(value, list | tuple):
        return [leaf for item in value for leaf in flatten_values(item)]
    return [value]


@functools.cache
def process_alone(pipeline, name):
    pipeline.reset()
    return flatten_values(to_lines([pipeline.process(frame) for frame in STREAMS[name]]))


@settings(max_examples=4, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(list(STREAMS)), min_size=2, unique=True), st.integers(0, 999))
@example(list(STREAMS), 0)
def test_a_cameras_results_do_not_depend_on_which_cameras_share_its_batch(pipeline, names, seed):
    expected = {name: process_alone(pipeline, name) for name in names}
    pipeline.reset()
    rng = np.random.default_rng(seed)
    scenes = {name: [] for name in names}
    while waiting := [name for name in names if len(scenes[name]) < len(STREAMS[name])]:
        chosen = [name for name in rng.permutation(waiting).tolist() if rng.random() < 0.8]
        frames = {name: STREAMS[name][len(scenes[name])] for name in chosen}
        for name, scene in pipeline.process_together(frames).items():
            scenes[name].append(scene)

    for name in names:  # The tolerance is one step of a result line's rounding.
        assert flatten_values(to_lines(scenes[name])) == pytest.approx(expected[name], abs=0.011)
    track_ids = [{car.id for scene in scenes[name] for car in scene.cars} for name in names]
    assert len(set().union(*track_ids)) == sum(map(len, track_ids))


def test_a_reset_ends_one_cameras_fluents_once(pipeline):
    for frame in FRAMES[:30]:
        pipeline.process_together({"front": frame, "rear": frame})

    assert [event.fluent for event in pipeline.reset("front")] == ["blinker_left"]
    assert pipeline.reset("front") == ()
    assert [event.fluent for event in pipeline.reset()] == ["blinker_left"]


def test_one_cameras_bad_frame_changes_no_camera(pipeline):
    first = pipeline.process_together({"a": FRAMES[0], "b": FRAMES[0]})

    with pytest.raises(InputError):
        pipeline.process_together({"a": FRAMES[1], "b": replace(FRAMES[1], stamp=np.nan)})

    again = pipeline.process_together({"a": FRAMES[1]})
    assert [car.id for car in again["a"].cars] == [car.id for car in first["a"].cars]
