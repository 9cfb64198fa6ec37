"""The parse scheduler, on simulated tracks. It needs no weights."""

import copy
import itertools
import math

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from carfluent_ros.pipeline.camera import CameraState
from carfluent_ros.pipeline.scheduler import (
    FrameTiming,
    ParseCandidates,
    compute_priorities,
    select_tracks_to_parse,
)


def make_candidates(count, **columns):
    defaults = {
        "priority": 200.0 - np.arange(count),
        "age": np.zeros(count),
        "parse_count": np.full(count, 5),
        "is_large": np.ones(count, bool),
        "has_parts": np.ones(count, bool),
        "is_detected": np.ones(count, bool),
        "panel_possibly_open": np.zeros(count, bool),
    }
    return ParseCandidates(**defaults | {name: np.array(value) for name, value in columns.items()})


def simulate(count, fps, *, max_count=12, stride=3, jitter=0.0, seconds=4, **columns):
    """Return each track's parse stamps, and the number of parses on each frame and keyframe."""
    rng = np.random.default_rng(0)
    camera = CameraState(0)
    parse_stamps = [[] for _ in range(count)]
    frames = []
    stamps = np.cumsum([0, *(1 + rng.uniform(-jitter, jitter, round(seconds * fps))) / fps])
    for stamp, period in zip(stamps, np.diff(stamps, prepend=0), strict=True):
        is_keyframe = camera.advance_schedule(stamp, period, stride)
        tracks = make_candidates(
            count,
            age=[stamp - (history[-1] if history else 0) for history in parse_stamps],
            parse_count=[len(history) for history in parse_stamps],
            **columns,
        )
        schedule = select_tracks_to_parse(tracks, camera.timing, max_count=max_count, near_count=1)
        for index in schedule.selected:
            parse_stamps[index].append(stamp)
        frames.append((len(schedule.selected), is_keyframe))
    return [[0, *history, stamps[-1]] for history in parse_stamps], frames


def get_longest_gap(stamps):
    return np.diff(stamps).max()


@given(
    count=st.integers(1, 30),
    fps=st.sampled_from([7.5, 10, 12.5, 15, 20, 24, 25, 30, 60]),
    stride=st.integers(1, 10),
    moving_count=st.integers(0, 30),
    jitter=st.sampled_from([0, 0.02]),
)
@example(count=30, fps=7.5, stride=3, moving_count=12, jitter=0.02)
def test_every_one_of_30_cars_is_parsed_within_half_a_second(
    count, fps, stride, moving_count, jitter
):
    is_moving = np.arange(count) < moving_count

    stamps, frames = simulate(
        count, fps, stride=stride, jitter=jitter, seconds=2, panel_possibly_open=is_moving
    )

    assert max(map(get_longest_gap, stamps)) <= 0.5 + 1e-9
    assert max(parse_count for parse_count, _ in frames) <= 12


def test_cars_beyond_the_thirtieth_are_parsed_less_often_and_delay_no_other():
    stamps, _ = simulate(80, 30)

    assert max(map(get_longest_gap, stamps[:30])) <= 0.5
    assert 0.5 < max(map(get_longest_gap, stamps[30:])) < 1.0


def test_a_budget_too_small_for_the_deadline_is_shared_in_turn():
    stamps, frames = simulate(10, 10, max_count=1, panel_possibly_open=np.arange(10) < 2)

    assert {parse_count for parse_count, _ in frames} == {1}
    assert max(map(get_longest_gap, stamps)) < 1.45


@pytest.mark.parametrize(("fps", "intervals"), [(15, (0.2, 0.2, 0.4)), (30, (0.1, 0.2, 0.4))])
def test_the_near_car_gets_every_keyframe_and_the_others_fewer(fps, intervals):
    stamps, _ = simulate(3, fps)

    assert [np.median(np.diff(history)) for history in stamps] == pytest.approx(intervals)


def test_a_far_car_with_a_moving_panel_is_parsed_ten_times_a_second():
    stamps, _ = simulate(8, 30, panel_possibly_open=np.arange(8) == 7)

    assert get_longest_gap(stamps[7][2:]) == pytest.approx(0.1)


def test_a_fast_cameras_routine_parses_avoid_its_keyframes():
    _, frames = simulate(12, 30)

    assert sum(parse_count for parse_count, is_keyframe in frames[1:] if is_keyframe) == 0
    assert max(parse_count for parse_count, _ in frames[1:]) == 8


def test_parses_that_a_keyframe_defers_are_due_even_if_the_next_frame_is_late():
    camera = CameraState(0)
    periods = [0, *[0.067, 0.033, 0.033] * 4]
    due_stamps = []
    for stamp, period in zip(np.cumsum(periods), periods, strict=True):
        camera.advance_schedule(stamp, period, 3)
        if camera.timing.since_parse_frame == 0:
            due_stamps.append(stamp)

    assert due_stamps == pytest.approx([0, 0.2, 0.333, 0.466])


def test_a_new_car_that_has_waited_precedes_a_taller_one_that_has_just_appeared():
    timing = FrameTiming(period=0.1, since_parse_frame=0)
    tracks = make_candidates(2, age=[0.1, 0.3], parse_count=[0, 0], is_large=[False, False])

    assert select_tracks_to_parse(tracks, timing, max_count=1, near_count=1).selected == [1]


def test_an_undetected_car_is_parsed_only_at_its_deadline_and_if_it_has_a_status():
    timing = FrameTiming(period=0.1, since_parse_frame=0)
    tracks = make_candidates(
        3, age=[0.3, 0.45, 0.45], is_detected=[False] * 3, parse_count=[5, 5, 1]
    )

    assert select_tracks_to_parse(tracks, timing, max_count=9, near_count=1).selected.tolist() == [
        1
    ]


def test_under_a_tight_budget_a_deadline_precedes_a_new_car_which_precedes_a_due_one():
    timing = FrameTiming(period=0.1, since_parse_frame=0)
    tracks = make_candidates(3, age=[0.2, 0, 0.45], parse_count=[5, 0, 5])
    unchanged = copy.deepcopy(tracks)

    selections = [
        select_tracks_to_parse(tracks, timing, max_count=count, near_count=1).selected.tolist()
        for count in (1, 2, 3)
    ]

    assert selections == [[2], [2, 1], [2, 1, 0]]
    assert all(map(np.array_equal, vars(tracks).values(), vars(unchanged).values()))


def test_a_car_near_our_path_precedes_a_taller_one_far_from_it():
    ahead, kerb, aside = (600, 300, 680, 360), (700, 300, 790, 370), (1100, 300, 1280, 385)
    boxes = np.array([ahead, kerb, aside], float)

    def rank_cars(path_x):
        priorities = compute_priorities(boxes, np.full(3, path_x), np.zeros(3, bool))
        return np.argsort(-priorities).tolist()

    assert rank_cars(640) == [1, 0, 2]
    assert rank_cars(math.nan) == [2, 1, 0]


def test_cars_of_almost_equal_height_do_not_alternate_as_the_near_one():
    was_near = np.array([True, False])
    for heights in itertools.permutations([100, 103]):
        boxes = np.array([(0, 0, 100, height) for height in heights], float)

        assert compute_priorities(boxes, np.full(2, 50), was_near).argmax() == 0
