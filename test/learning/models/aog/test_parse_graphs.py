"""The two graphs of the parse stage, run in sequence with their state."""

import functools
from dataclasses import replace

import numpy as np
import pytest

torch = pytest.importorskip("torch")

import onnx
from graph_builders import make_random_features, make_random_weights, to_tensor
from safetensors.torch import load

from carfluent_ros.aog.crop import GRID_SIZE
from carfluent_ros.learning.models.aog.graphs import (
    define_part_proposals_graph,
    define_temporal_parse_graph,
)
from carfluent_ros.learning.models.aog.hmm import compute_status_scores
from carfluent_ros.learning.models.aog.propagation import compute_tree_beliefs
from carfluent_ros.learning.models.aog.proposals import compute_proposals
from carfluent_ros.learning.models.tracing import export_graph
from carfluent_ros.runtime.backend import WEIGHTS_PREFIX
from carfluent_ros.runtime.openvino_backend import compile_graph
from carfluent_ros.vocabulary import VIEWS, View

DEFINITIONS = (define_part_proposals_graph(), define_temporal_parse_graph())
STATE_INPUTS = ("previous.parse_tree", "previous.parse_state")


def bind_torch_functions(weights):
    constants = {WEIGHTS_PREFIX + key: tensor for key, tensor in load(weights.to_bytes()).items()}

    def run_function(function, tensors):
        return function(tensors | constants)

    return [functools.partial(run_function, definition.function) for definition in DEFINITIONS]


def bind_exported_graph(definition, weights):
    data = export_graph(definition)
    graph = onnx.load_from_string(data).graph
    names = [port.name for port in graph.input if not port.name.startswith(WEIGHTS_PREFIX)]
    arrays = {key: tensor.numpy() for key, tensor in load(weights.to_bytes()).items()}

    @functools.cache
    def compile_for_shapes(shapes):
        return compile_graph(data, shapes, force_fp32=True, weights=arrays)

    def run_graph(tensors):
        inputs = [tensors[name].numpy() for name in names]
        outputs = compile_for_shapes(tuple(values.shape for values in inputs))(*inputs)
        return {port.name: torch.tensor(v) for port, v in zip(graph.output, outputs, strict=True)}

    return run_graph


def run_sequence(functions, frames):
    """Return every tensor of each run. `frames` holds each run's features and other inputs."""
    row_count = len(frames[0]["features"])
    defaults = {
        "has_parts": torch.ones(row_count),
        "flow": torch.zeros(row_count, *GRID_SIZE[::-1], 2),
        "elapsed": torch.zeros(row_count),
    }
    state = {
        name: torch.zeros(row_count, DEFINITIONS[1].inputs[name].shape[1]) for name in STATE_INPUTS
    }
    results = []
    for frame in frames:
        tensors = defaults | state | frame | {"features": frame["features"].permute(0, 3, 1, 2)}
        for function in functions:
            tensors |= function(tensors)
        state = {name: tensors[name.removeprefix("previous.")] for name in STATE_INPUTS}
        defaults["elapsed"] = torch.full((row_count,), 0.2)
        results.append(tensors)
    return results


def make_random_frames(rng, row_count):
    return [
        {
            "features": make_random_features(rng, row_count),
            "flow": to_tensor(rng.normal(0, 2, (row_count, *GRID_SIZE[::-1], 2))),
            "elapsed": to_tensor(rng.uniform(0.03, 0.3, row_count) * (index > 0)),
        }
        for index in range(4)
    ]


def assert_results_close(results, expected_results, rows=slice(None)):
    for tensors, expected in zip(results, expected_results, strict=True):
        for name, tensor in tensors.items():
            assert torch.allclose(tensor, expected[name][rows], atol=2e-3), name


def test_the_exported_graphs_equal_the_torch_functions_at_any_row_and_channel_count():
    rng = np.random.default_rng(0)
    weights = make_random_weights(rng)
    frames = make_random_frames(rng, 3)

    graphs = [bind_exported_graph(definition, weights) for definition in DEFINITIONS]

    expected = run_sequence(bind_torch_functions(weights), frames)
    assert_results_close(run_sequence(graphs, frames), expected)


def test_rows_are_independent():
    rng = np.random.default_rng(1)
    functions = bind_torch_functions(make_random_weights(rng))
    frames = make_random_frames(rng, 3)

    together = run_sequence(functions, frames)

    for row in range(3):
        row_frames = [{name: values[[row]] for name, values in frame.items()} for frame in frames]
        assert_results_close(run_sequence(functions, row_frames), together, [row])


def test_all_zero_rows_give_finite_outputs():
    functions = bind_torch_functions(make_random_weights(np.random.default_rng(2)))
    frame = {"features": torch.zeros(1, *GRID_SIZE[::-1], 6), "elapsed": torch.zeros(1)}

    for tensors in run_sequence(functions, [frame] * 3):
        assert all(tensor.isfinite().all() for tensor in tensors.values())


def test_a_first_run_reports_the_beliefs_of_its_frame_alone():
    rng = np.random.default_rng(3)
    weights = make_random_weights(rng)
    frame = make_random_frames(rng, 2)[0]

    (tensors,) = run_sequence(bind_torch_functions(weights), [frame])

    beliefs = compute_tree_beliefs(compute_proposals(weights, frame["features"]).tree)
    expected = compute_status_scores(beliefs.parts).softmax(2)
    assert torch.allclose(tensors["part_probabilities"], expected, atol=1e-4)
    assert tensors["parse_count"].tolist() == [1, 1]


def make_constant_features(channel, channel_count):
    return torch.eye(channel_count)[channel].expand(1, *GRID_SIZE[::-1], -1)


@pytest.fixture
def door_weights():
    """Channel 0 closes every part, and channel 1 opens it."""
    weights = make_random_weights(np.random.default_rng(0), channel_count=2)
    templates = torch.tensor([[8.0, 0], [0, 8], [0, 8]]).expand_as(weights.part_templates)
    return replace(weights, part_templates=templates, occluded_bias=weights.occluded_bias * 0)


def test_flow_is_needed_while_a_panel_may_be_open_and_for_one_more_parse(door_weights):
    frames = [{"features": make_constant_features(channel, 2)} for channel in (1, 0, 0, 1, 0, 0)]
    no_car = replace(door_weights, root_calibration=torch.tensor([0.0, -2.0]))

    def list_gates(weights, frames):
        results = run_sequence(bind_torch_functions(weights), frames)
        return [tensors["needs_flow"].item() for tensors in results]

    assert list_gates(door_weights, frames) == [0, 1, 0, 1, 1, 0]
    assert not any(list_gates(no_car, frames))
    assert not any(list_gates(door_weights, [f | {"has_parts": torch.zeros(1)} for f in frames]))


def test_flow_is_ignored_in_rows_that_do_not_need_it():
    rng = np.random.default_rng(4)
    functions = bind_torch_functions(make_random_weights(rng))
    frame = {"features": make_random_features(rng).repeat(2, 1, 1, 1), "has_parts": torch.eye(2)[0]}
    flow = torch.full((2, *GRID_SIZE[::-1], 2), 3.0)

    with_flow = run_sequence(functions, [frame, frame | {"flow": flow}])[1]
    without_flow = run_sequence(functions, [frame, frame])[1]

    differences = (with_flow["status_scores"] - without_flow["status_scores"]).abs().amax((1, 2))
    assert (differences > 0).tolist() == [True, False]


def test_a_track_takes_many_parses_to_reverse_its_view():
    weights = make_random_weights(np.random.default_rng(0), channel_count=len(VIEWS))
    zeroed = {
        name: getattr(weights, name) * 0
        for name in ("type_templates", "part_templates", "body_bias", "part_bias", "occluded_bias")
    }
    weights = replace(weights, view_templates=8 * torch.eye(len(VIEWS)), **zeroed)
    alternating = [View.FRONT, View.FRONT, View.BACK, View.BACK] * 5
    frames = [
        {"features": make_constant_features(VIEWS.index(view), len(VIEWS))}
        for view in [View.BACK] * 10 + alternating + [View.FRONT] * 15
    ]

    results = run_sequence(bind_torch_functions(weights), frames)

    views = [VIEWS[tensors["view_probabilities"].argmax()] for tensors in results]
    assert set(views[:30]) == {View.BACK}
    assert views[-1] is View.FRONT
