import numpy as np
import pytest
from scipy.special import softmax

pytest.importorskip("torch")

from gru_graphs import GraphRunner, assert_exported_batch_equals_single_rows, make_random_weights

from carfluent_ros.learning.models.panels.features import PANEL_SPEC
from carfluent_ros.learning.models.panels.graphs import define_panels_graph

WEIGHTS = make_random_weights(PANEL_SPEC, np.random.default_rng(0))
FLUENT_OUTPUTS = ("fluent_probabilities", "fluent_active", "panel_hidden")


def make_parses(step_count, row_count=1):
    """Return the inputs of consecutive readable parses, which vary around one random parse."""
    rng = np.random.default_rng(1)
    scores = rng.normal(0, 4, (row_count, 10, 3))
    corners = rng.uniform(-2, 28, (row_count, 10, 2, 2))
    views = softmax(rng.normal(0, 2, (row_count, 8)), axis=1)
    ones = np.ones(row_count)
    return [
        {
            "elapsed": rng.uniform(0.1, 0.3, row_count) * (index > 0),
            "box": rng.normal([100, 100, 260, 200], 2, (row_count, 4)),
            "has_parts": ones,
            "is_car": ones,
            "crop_occlusion": rng.random((row_count, 16, 16)),
            "needs_flow": rng.integers(2, size=row_count),
            "flow": rng.normal(0, 0.3, (row_count, 32, 40, 2)),
            "part_probabilities": softmax(scores, axis=2),
            "status_scores": rng.normal(scores, 1),
            "status_boxes": np.concatenate([corners, corners + 9], axis=3),
            "path_boxes": rng.uniform(0, 32, (row_count, 10, 4)),
            "view_probabilities": views,
            "car_probability": rng.random(row_count),
            "parse_count": ones + index,
        }
        for index in range(step_count)
    ]


def run_parses(parses):
    runner = GraphRunner(define_panels_graph(), WEIGHTS)
    return [runner.step(**inputs) for inputs in parses]


def test_exported_graph_equals_torch_and_rows_are_independent():
    parses = make_parses(14, row_count=4)
    parses[0]["is_photo"] = np.array([0, 0, 0, 1])
    parses[5]["is_car"] = np.array([1, 0, 1, 1])
    parses[9]["elapsed"][2] = 1.5

    assert_exported_batch_equals_single_rows(define_panels_graph(), WEIGHTS, parses)


def test_first_parse_has_no_fluent_probabilities():
    first, second = run_parses(make_parses(2))

    assert (first["fluent_probabilities"] == -1).all()
    assert (second["fluent_probabilities"] >= 0).all()


@pytest.mark.parametrize("flag", ["has_parts", "is_car"])
def test_unreadable_car_keeps_its_fluents_for_one_second_but_has_no_statuses(flag):
    parses = make_parses(9)
    for inputs in parses[6:]:
        inputs |= {flag: 0, "elapsed": 0.5}

    *_, readable, held, held_longer, expired = run_parses(parses)

    for name in FLUENT_OUTPUTS:
        assert (held[name] == readable[name]).all()
        assert (held_longer[name] == readable[name]).all()
    for name in ("part_statuses", "panel_motions", "fluent_observable"):
        assert readable[name].any()
        assert not held[name].any()
    assert (expired["fluent_probabilities"] == -1).all()
    assert not expired["fluent_active"].any()
    assert not expired["panel_hidden"].any()


def test_occluded_panel_is_not_observable_and_has_no_motion():
    parses = make_parses(6)
    for inputs in parses:
        inputs["part_probabilities"] = [0, 0, 1]

    outputs = run_parses(parses)[-1]

    assert not outputs["fluent_observable"].any()
    assert not outputs["panel_motions"].any()


def test_flow_is_ignored_where_it_was_not_computed():
    parses = [inputs | {"needs_flow": 0} for inputs in make_parses(3)]

    expected = run_parses(parses)[-1]
    outputs = run_parses([inputs | {"flow": 1e30 * inputs["flow"]} for inputs in parses])[-1]

    for name, values in expected.items():
        assert (outputs[name] == values).all(), name


def test_padding_rows_give_finite_outputs():
    runner = GraphRunner(define_panels_graph(), WEIGHTS)

    assert all(np.isfinite(values).all() for values in runner.step().values())
