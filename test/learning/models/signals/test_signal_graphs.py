"""The exported graphs against their torch functions, with random weights and inputs."""

import functools

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from carfluent_ros.learning.models.signals import graphs
from carfluent_ros.learning.models.signals.feature_spec import SIGNAL_SPEC
from carfluent_ros.learning.models.tracing import export_graph
from carfluent_ros.runtime.backend import STATE_PREFIX, WEIGHTS_PREFIX, Graph
from carfluent_ros.runtime.openvino_backend import OpenVinoBackend
from carfluent_ros.runtime.stage import Stage

ROW_COUNT = 3
DEFINITIONS = (
    graphs.define_reference_patch_graph(),
    graphs.define_brake_gate_graph(),
    graphs.define_signals_graph(),
)


@functools.cache
def make_weights():
    rng = np.random.default_rng(0)
    shapes = SIGNAL_SPEC.get_weight_shapes()
    return {key: rng.normal(0, 0.15, shape).astype(np.float32) for key, shape in shapes.items()}


def make_frames():
    """Return the inputs of 25 runs. Every row has a flashing left lamp; row 2 has no lamp boxes."""
    rng = np.random.default_rng(1)
    background = rng.integers(40, 90, (ROW_COUNT, 64, 64, 3), np.uint8)
    lamp_boxes = np.tile([[0.05, 0.4, 0.25, 0.55], [0.75, 0.4, 0.95, 0.55]], (ROW_COUNT, 2, 1))
    frames = []
    for index in range(25):
        patches = background + rng.integers(0, 5, background.shape, np.uint8)
        if index % 8 < 4:
            patches[:, 28:34, 11:19] = (30, 175, 255)
        values = {
            "elapsed": rng.uniform(0.045, 0.13, ROW_COUNT) * (index > 0),
            "box": [[0, 0, 80, 60], [5, 5, 40, 30], [9, 9, 99, 99]],
            "view_probabilities": rng.dirichlet([1, 1, 1, 1, 50, 1, 1, 1], ROW_COUNT),
            "lamp_boxes": lamp_boxes + rng.normal(0, 0.01, lamp_boxes.shape),
            "lamp_visible": [[0, 0, 1, 1], [1, 1, 1, 0], [0, 0, 0, 0]],
            "patch_occlusion": rng.uniform(0, 0.6, (ROW_COUNT, 16, 16)),
            "patch_background": rng.random((ROW_COUNT, 16, 16)) < 0.3,
            "maps": rng.normal(-3, 4, (ROW_COUNT, 5, 16, 16)),
            "whole": rng.normal(-3, 2, (ROW_COUNT, 3)),
            "braking": rng.normal(0, 4, (ROW_COUNT, 1)),
        }
        frame = {name: np.array(value, np.float32) for name, value in values.items()}
        frames.append(frame | {"patch": patches})
    return frames


def run_in_torch(frames):
    """Return the outputs of all three graph functions for each of `frames`."""
    weights = {WEIGHTS_PREFIX + key: torch.tensor(value) for key, value in make_weights().items()}
    state = {
        name: example.new_zeros(len(frames[0]["patch"]), *example.shape[1:])
        for definition in DEFINITIONS
        for name, example in definition.inputs.items()
        if name.startswith(STATE_PREFIX)
    }
    results = []
    for frame in frames:
        inputs = weights | state | {name: torch.tensor(value) for name, value in frame.items()}
        outputs = {}
        for definition in DEFINITIONS:
            outputs |= definition.function(inputs | outputs)
        state = {name: (inputs | outputs)[name.removeprefix(STATE_PREFIX)] for name in state}
        results.append({name: value.numpy() for name, value in outputs.items()})
    return results


def assert_outputs_close(actual, expected):
    for name, values in expected.items():
        np.testing.assert_allclose(actual[name], values, atol=2e-4, equal_nan=False, err_msg=name)


def test_the_exported_graphs_equal_the_torch_functions():
    frames = make_frames()
    exported = [
        Graph(export_graph(definition), weights=make_weights(), force_fp32=True)
        for definition in DEFINITIONS
    ]
    stage = Stage(OpenVinoBackend(1), exported, (ROW_COUNT,))
    state = stage.allocate_state(ROW_COUNT)

    for frame, expected in zip(frames, run_in_torch(frames), strict=True):
        result = stage.run(frame, list(expected), state, np.arange(ROW_COUNT))
        state = result.state

        assert_outputs_close(result.outputs, expected)


@pytest.mark.parametrize("row", range(ROW_COUNT))
def test_rows_are_independent(row):
    frames = make_frames()

    alone = run_in_torch([{name: value[[row]] for name, value in f.items()} for f in frames])

    for batched, expected in zip(run_in_torch(frames), alone, strict=True):
        assert_outputs_close({name: value[[row]] for name, value in batched.items()}, expected)


def test_an_all_zero_padding_row_gives_finite_outputs_and_unknown_states():
    padding = {name: np.zeros_like(value) for name, value in make_frames()[0].items()}

    outputs = run_in_torch([padding] * 2)[-1]

    assert all(np.isfinite(values).all() for values in outputs.values())
    assert not outputs["blinker_state"].any()
    assert not outputs["brake_state"].any()
