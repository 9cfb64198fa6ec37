import numpy as np

from carfluent_ros.tracking.association import (
    find_duplicate_tracks,
    find_new_vehicles,
    match_detections,
)


def make_boxes(*lefts):
    return np.array([(left, 0, left + 100, 80) for left in lefts], float).reshape(-1, 4)


def match(hypotheses, detections, is_confirmed=None, has_same_id=None):
    is_confirmed = np.ones(len(hypotheses[0]), bool) if is_confirmed is None else is_confirmed
    scores = np.ones(len(detections))
    indices = match_detections(np.array(hypotheses), is_confirmed, detections, scores, has_same_id)
    return dict(zip(*indices, strict=True))


def test_the_assignment_is_optimal_where_a_greedy_one_would_lose_a_track():
    assert match([make_boxes(0, 50)], make_boxes(20, -40, 400)) == {0: 1, 1: 0}


def test_either_hypothesis_can_match():
    assert match([make_boxes(300)], make_boxes(0)) == {}
    assert match([make_boxes(300), make_boxes(10)], make_boxes(0)) == {0: 0}


def test_a_confirmed_track_wins_over_a_slightly_closer_unconfirmed_one():
    assert match([make_boxes(0, 10)], make_boxes(0), np.array([False, True])) == {1: 0}


def test_an_equal_id_extends_a_match_but_needs_some_overlap():
    same = np.ones((1, 1), bool)

    assert match([make_boxes(0)], make_boxes(70)) == {}
    assert match([make_boxes(0)], make_boxes(70), has_same_id=same) == {0: 0}
    assert match([make_boxes(0)], make_boxes(200), has_same_id=same) == {}


def test_only_the_newer_of_two_overlapping_tracks_is_a_duplicate():
    corners = make_boxes(0, 5, 300)

    assert find_duplicate_tracks(corners, np.array([1, 0, 1], bool)).tolist() == [0, 1, 0]
    assert not find_duplicate_tracks(corners, np.array([0, 1, 1], bool)).any()


def test_a_fragment_of_a_tracked_or_new_vehicle_is_not_new_but_a_small_car_in_its_box_is():
    fragment, small_car, new_fragment = (0, 0, 60, 80), (0, 0, 30, 30), (300, 0, 360, 80)
    candidates = np.array([fragment, small_car, *make_boxes(300), new_fragment], float)

    assert find_new_vehicles(candidates, make_boxes(0)).tolist() == [False, True, True, False]
