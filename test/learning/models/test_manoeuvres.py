"""The manoeuvres graph, on trajectories that are projected here, independently of training."""

from typing import NamedTuple

import numpy as np
import pytest

pytest.importorskip("torch")

from gru_graphs import (
    GraphRunner,
    assert_exported_batch_equals_single_rows,
    load_shipped_weights,
    make_random_weights,
)

from carfluent_ros.learning.models.manoeuvre_features import MANOEUVRE_SPEC
from carfluent_ros.learning.models.manoeuvres import define_manoeuvres_graph
from carfluent_ros.vocabulary import MANOEUVRES, VIEWS, Manoeuvre, get_view

TIMES = np.arange(0, 9, 1 / 15)
MIN_INTERVAL_S = 0.15
IMAGE_SIZE = (1280, 720)
FOCAL_LENGTH = 1000
BODY_CORNERS = np.array([x + 1j * y for x in (-2.1, 2.1) for y in (-0.88, 0.88)])
SHIPPED_WEIGHTS = load_shipped_weights()
RANDOM_WEIGHTS = make_random_weights(MANOEUVRE_SPEC, np.random.default_rng(0))


class Trajectory(NamedTuple):
    positions: np.ndarray
    """On the ground, as complex numbers: 1 is ahead and 1j is to the left."""
    headings: np.ndarray


def make_trajectory(start, speed, headings=0 * TIMES):
    return Trajectory(start + np.cumsum(speed * np.exp(1j * headings)) * TIMES[1], headings)


def make_lane_change_headings(side, speed):
    return side * 3.4 / speed / 4.5 * 2 * np.sin(np.pi * np.clip((TIMES - 3) / 4.5, 0, 1)) ** 2


def make_turn_headings(side):
    return side * np.pi / 2 * np.clip((TIMES - 3) / 3.5, 0, 1)


def run_drive(ego, other, *, odometry=False, blinkers=(0, 0)):
    """Return the other car's state in each frame that shows it, and its onsets by fluent."""
    runner = GraphRunner(define_manoeuvres_graph(), SHIPPED_WEIGHTS)
    yaw_flows = np.gradient(ego.headings, TIMES) * FOCAL_LENGTH / IMAGE_SIZE[0]
    speeds = np.abs(np.gradient(ego.positions, TIMES))
    states = []
    onsets = {}
    last_stamp = None
    for stamp, ego_position, ego_heading, position, heading, yaw_flow, speed in zip(
        TIMES, *ego, *other, yaw_flows, speeds, strict=True
    ):
        corners = position + BODY_CORNERS * np.exp(1j * heading)
        corners = (corners - ego_position) * np.exp(-1j * ego_heading)
        x = IMAGE_SIZE[0] / 2 - FOCAL_LENGTH * corners.imag / corners.real
        depth = corners.real.min()
        if depth < 3 or x.min() < 0 or x.max() > IMAGE_SIZE[0]:
            continue
        if last_stamp is None or stamp - last_stamp >= MIN_INTERVAL_S:
            view = get_view(np.degrees(np.angle(ego_position - position) - heading))
            outputs = runner.step(
                elapsed=0 if last_stamp is None else stamp - last_stamp,
                box=[x.min(), 360 - 100 / depth, x.max(), 360 + 1400 / depth],
                image_size=IMAGE_SIZE,
                view_probabilities=np.eye(len(VIEWS))[VIEWS.index(view)],
                blinker_probabilities=blinkers if stamp > 2.5 else (0, 0),
                ego_motion=[yaw_flow, 0, 0, speed / 40, speed if odometry else -1, 1],
            )
            last_stamp = stamp
            for index in np.flatnonzero(outputs["fluent_active"][0]):
                onsets.setdefault(MANOEUVRES[index], stamp - outputs["fluent_ages"][0, index])
        states.append(tuple(Manoeuvre)[int(outputs["manoeuvre_state"][0])])
    return states, onsets


both_sides = pytest.mark.parametrize(("side", "name"), [(1, "left"), (-1, "right")])
with_and_without_odometry = pytest.mark.parametrize("odometry", [False, True])


@both_sides
@with_and_without_odometry
@pytest.mark.parametrize("signalled", [False, True])
def test_lane_change_ahead_is_detected(side, name, odometry, signalled):
    other = make_trajectory(20, 20, make_lane_change_headings(side, 20))
    blinkers = (signalled and side > 0, signalled and side < 0)

    states, onsets = run_drive(make_trajectory(0, 20), other, odometry=odometry, blinkers=blinkers)

    assert onsets == {f"lane_change_{name}": pytest.approx(3.2, abs=0.9)}
    assert (states[0], states[25], states[-1]) == ("unknown", "none", "none")
    assert f"lane_change_{name}" in states


@both_sides
@with_and_without_odometry
def test_turn_ahead_is_detected(side, name, odometry):
    other = make_trajectory(16, 5, make_turn_headings(side))

    _, onsets = run_drive(make_trajectory(0, 4), other, odometry=odometry)

    assert set(onsets) == {f"turn_{name}"}


@both_sides
def test_turn_of_an_oncoming_car_is_named_from_its_own_side(side, name):
    other = make_trajectory(42 + 3j, 5, np.pi + make_turn_headings(side))

    _, onsets = run_drive(make_trajectory(0, 0), other)

    assert set(onsets) == {f"turn_{name}"}


@pytest.mark.parametrize("side", [1, -1])
@with_and_without_odometry
def test_other_relative_motion_is_no_manoeuvre(side, odometry):
    def make_bend(start, delay):
        return make_trajectory(start, 15, side * np.maximum(TIMES - delay, 0) * 15 / 200)

    drives = {
        "past a parked car": (make_trajectory(0, 8), make_trajectory(55 + 3j * side, 0)),
        "into a bend": (make_bend(0, 4), make_bend(15, 3)),
        "ego lane change": (
            make_trajectory(0, 20, make_lane_change_headings(side, 20)),
            make_trajectory(20, 20),
        ),
        "ego turn towards a parked car": (
            make_trajectory(0, 4, make_turn_headings(side)),
            make_trajectory(24 + 16j * side, 0),
        ),
        "being overtaken": (make_trajectory(0, 20), make_trajectory(5 + 3.4j * side, 23)),
        "crossing traffic": (
            make_trajectory(0, 0),
            make_trajectory(22 - 25j * side, 7, 0 * TIMES + side * np.pi / 2),
        ),
    }

    onsets = {name: run_drive(*drive, odometry=odometry)[1] for name, drive in drives.items()}

    assert onsets == {name: {} for name in drives}


def test_blinker_alone_is_no_lane_change():
    assert run_drive(make_trajectory(0, 20), make_trajectory(20, 20), blinkers=(1, 0))[1] == {}


def make_steps(step_count, row_count=1):
    """Return the inputs of consecutive steps of 0.2 s, which vary around one random box."""
    rng = np.random.default_rng(1)
    corners = rng.uniform(-20, 600, (row_count, 2))
    box = np.hstack([corners, corners + 150])
    ego_motion = np.hstack([rng.normal(0, 0.1, (row_count, 5)), np.ones((row_count, 1))])
    views = rng.dirichlet(np.ones(8), row_count)
    return [
        {
            "elapsed": np.full(row_count, 0.2 * (index > 0)),
            "box": rng.normal(box, 1),
            "image_size": np.tile(IMAGE_SIZE, (row_count, 1)),
            "patch_box": rng.normal(box, 1),
            "view_probabilities": views,
            "lamp_boxes": rng.random((row_count, 4, 4)),
            "lamp_visible": rng.random((row_count, 4)) < 0.7,
            "occluded_fraction": rng.random(row_count),
            "blinker_probabilities": rng.random((row_count, 2)),
            "ego_motion": ego_motion,
        }
        for index in range(step_count)
    ]


def run_steps(steps):
    runner = GraphRunner(define_manoeuvres_graph(), RANDOM_WEIGHTS)
    return [runner.step(**inputs) for inputs in steps]


def test_exported_graph_equals_torch_and_rows_are_independent():
    steps = make_steps(14, row_count=4)

    assert_exported_batch_equals_single_rows(define_manoeuvres_graph(), RANDOM_WEIGHTS, steps)


def test_fluents_have_probabilities_from_the_second_step_and_are_observable_after_one_second():
    outputs = run_steps(make_steps(7))

    assert (outputs[0]["fluent_probabilities"] == -1).all()
    assert (outputs[1]["fluent_probabilities"] >= 0).all()
    assert [step["fluent_observable"].all() for step in outputs] == [False] * 5 + [True] * 2


def test_nothing_starts_without_known_ego_motion():
    steps = make_steps(30)
    assert any(step["fluent_active"].any() for step in run_steps(steps))
    for inputs in steps:
        inputs["ego_motion"][:, 5] = 0

    outputs = run_steps(steps)

    assert max(step["fluent_probabilities"].max() for step in outputs) > 0.9
    for name in ("fluent_active", "fluent_observable", "manoeuvre_state"):
        assert not any(step[name].any() for step in outputs), name


def test_blinker_without_a_probability_counts_as_off():
    steps = make_steps(3)

    missing = run_steps([inputs | {"blinker_probabilities": -1} for inputs in steps])[-1]
    off = run_steps([inputs | {"blinker_probabilities": 0} for inputs in steps])[-1]

    assert (missing["manoeuvre_memory"] == off["manoeuvre_memory"]).all()


def test_padding_rows_give_finite_outputs():
    assert all(np.isfinite(values).all() for values in run_steps([{}, {}])[-1].values())
