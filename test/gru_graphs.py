"""Runs a graph definition that holds a GRU step by step, in torch or exported to OpenVINO."""

import numpy as np
import onnx
import pytest
import torch
from safetensors.numpy import load_file

from carfluent_ros.learning.models.tracing import export_graph
from carfluent_ros.resources import shipped_bundle
from carfluent_ros.runtime.backend import WEIGHTS_PREFIX
from carfluent_ros.runtime.bundle import READERS
from carfluent_ros.runtime.openvino_backend import compile_graph


def load_shipped_weights():
    return load_file(shipped_bundle() / READERS)


def make_random_weights(spec, rng):
    """Return weights with which the outputs of the GRU cross all thresholds."""
    return {
        key: rng.normal(0, 3 if key.endswith(".output") else 0.3, shape).astype(np.float32)
        for key, shape in spec.get_weight_shapes().items()
    }


class GraphRunner:
    """Feeds each output back as `previous.<name>`. Inputs that are not given are zeros."""

    def __init__(self, definition, weights, row_count=1, *, exported=False):
        self._definition = definition
        self._weights = weights
        self._defaults = {
            name: np.zeros((row_count, *example.shape[1:]), np.float32)
            for name, example in definition.inputs.items()
            if not name.startswith(WEIGHTS_PREFIX)
        }
        self._run = self._compile() if exported else self._run_in_torch

    def step(self, **inputs):
        """Return the outputs by name. Each input is broadcast to all rows."""
        assert inputs.keys() <= self._defaults.keys()
        arrays = self._defaults | {
            name: np.broadcast_to(values, self._defaults[name].shape).astype(np.float32)
            for name, values in inputs.items()
        }
        outputs = self._run(arrays)
        for name, values in outputs.items():
            if f"previous.{name}" in self._defaults:
                self._defaults[f"previous.{name}"] = values
        return outputs

    def _run_in_torch(self, arrays):
        weights = {WEIGHTS_PREFIX + key: values for key, values in self._weights.items()}
        tensors = {name: torch.from_numpy(values) for name, values in (arrays | weights).items()}
        return {name: values.numpy() for name, values in self._definition.function(tensors).items()}

    def _compile(self):
        data = export_graph(self._definition)
        graph = onnx.load_from_string(data).graph
        input_names = [tensor.name for tensor in graph.input if tensor.name in self._defaults]
        shapes = [self._defaults[name].shape for name in input_names]
        run_graph = compile_graph(data, shapes, force_fp32=True, weights=self._weights)

        def run_exported(arrays):
            outputs = run_graph(*(arrays[name] for name in input_names))
            named = zip(graph.output, outputs, strict=True)
            return {tensor.name: values.copy() for tensor, values in named}

        return run_exported


def assert_exported_batch_equals_single_rows(definition, weights, steps):
    """Compare the exported graph on all rows of `steps` with torch on each row alone."""
    row_count = len(steps[0]["elapsed"])
    exported = GraphRunner(definition, weights, row_count, exported=True)
    references = [GraphRunner(definition, weights) for _ in range(row_count)]
    active_count = 0
    for index, inputs in enumerate(steps):
        outputs = exported.step(**inputs)
        active_count += outputs["fluent_active"].sum()
        for row, reference in enumerate(references):
            expected = reference.step(**{name: values[row] for name, values in inputs.items()})
            assert outputs.keys() == expected.keys()
            for name, values in expected.items():
                assert outputs[name][row] == pytest.approx(values[0], abs=2e-3), (index, row, name)
    assert active_count > 0, "no fluent became active, so the trigger was not compared"
