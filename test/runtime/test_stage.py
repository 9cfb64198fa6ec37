"""Wiring, state, gates and batching, on small graphs and on both back ends."""

import numpy as np
import onnx.parser
import pytest

from carfluent_ros.runtime.backend import Graph
from carfluent_ros.runtime.openvino_backend import OpenVinoBackend
from carfluent_ros.runtime.stage import Stage


def parse_graph(text, **options):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> {text}')
    return Graph(model.SerializeToString(), force_fp32=True, **options)


ACCUMULATE = parse_graph(
    """graph (float[N] x, float[N] "previous.total", float[1] "weights.gain")
    => (float[N] total, float[N] is_positive) {
        scaled = Mul(x, "weights.gain")
        total = Add("previous.total", scaled)
        is_positive = Relu(total)
    }""",
    weights={"gain": np.array([10], np.float32)},
)
NEGATE = parse_graph(
    "graph (float[N] value) => (float[N] negated) { negated = Neg(value) }",
    input_names={"value": "total"},
    gate="is_positive",
)


@pytest.fixture(params=["openvino", "torch"])
def backend(request):
    if request.param == "openvino":
        return OpenVinoBackend(threads=1)
    torch = pytest.importorskip("torch")
    from carfluent_ros.runtime.gpu.torch_backend import TorchBackend

    return TorchBackend(torch.device("cpu"))


@pytest.mark.parametrize("row_count", [1, 3, 4, 11])
def test_rows_continue_from_their_own_state_in_any_number_of_batches(backend, row_count):
    stage = Stage(backend, [ACCUMULATE, NEGATE], (1, 4))
    state = stage.allocate_state(20)
    state["total"][:] = backend.to_device(np.arange(20.0))
    rows = np.random.default_rng(0).permutation(20)[:row_count]
    x = np.arange(row_count) * (-1.0) ** np.arange(row_count)

    result = stage.run({"x": x, "unused": x}, ["total", "negated"], state, rows)

    outputs, next_state, old_state = backend.to_host([result.outputs, result.state, state])
    expected = rows + 10 * x
    assert outputs["total"].tolist() == next_state["total"].tolist() == expected.tolist()
    assert outputs["negated"][expected > 0].tolist() == (-expected[expected > 0]).tolist()
    assert old_state["total"].tolist() == list(range(20))


def test_the_cpu_skips_a_gated_graph_on_the_other_rows():
    stage = Stage(OpenVinoBackend(threads=1), [ACCUMULATE, NEGATE], (3,))

    result = stage.run(
        {"x": np.array([1, -2, 3])}, ["negated"], stage.allocate_state(3), np.arange(3)
    )

    assert result.outputs["negated"].tolist() == [-10, 0, -30]
