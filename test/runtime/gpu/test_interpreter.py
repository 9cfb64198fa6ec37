"""The `cuda` back end's ONNX interpreter against `onnx.reference`."""

import numpy as np
import pytest

torch = pytest.importorskip("torch")

import onnx
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from carfluent_ros.runtime.backend import BackendError
from carfluent_ros.runtime.gpu.interpreter import OnnxInterpreter

CPU = torch.device("cpu")
RNG = np.random.default_rng(0)


def make_floats(*shape):
    return RNG.normal(size=shape).astype(np.float32)


MAPS = make_floats(2, 4, 7, 6)
MATRIX = make_floats(3, 5)
TIES = np.array([[1, 3, 3, 0, 3, 1], [2, 2, 2, 2, 2, 2]], np.float32)
GRID = make_floats(2, 3, 5, 2)
WINDOW = {"kernel_shape": [3, 2], "strides": [2, 1], "pads": [1, 0, 1, 0]}
NEAREST = {
    "mode": "nearest",
    "coordinate_transformation_mode": "asymmetric",
    "nearest_mode": "floor",
}
LINEAR = {"mode": "linear", "coordinate_transformation_mode": "half_pixel"}
CASES = [
    ("ArgMax", [TIES], {"axis": 1, "keepdims": 0, "select_last_index": 0}),
    ("ArgMax", [TIES], {}),
    ("AveragePool", [MAPS], WINDOW | {"count_include_pad": 0}),
    ("AveragePool", [MAPS], WINDOW | {"count_include_pad": 1}),
    ("BatchNormalization", [MAPS, *make_floats(3, 4), make_floats(4) ** 2], {"epsilon": 0.01}),
    ("Cast", [MATRIX * 3], {"to": TensorProto.INT64}),
    ("Cast", [np.abs(MATRIX) * 50], {"to": TensorProto.UINT8}),
    ("Cast", [TIES], {"to": TensorProto.BOOL}),
    ("Clip", [MATRIX, np.float32(-0.5)], {}),
    ("Clip", [MATRIX, None, np.float32(0.5)], {}),
    ("Concat", [MATRIX, make_floats(3, 2)], {"axis": -1}),
    (
        "Conv",
        [MAPS, make_floats(6, 2, 3, 2), make_floats(6)],
        WINDOW | {"dilations": [1, 2], "group": 2},
    ),
    ("Div", [np.array([7, -7, 6]), np.int64(2)], {}),
    ("Div", [MATRIX, np.float32(3)], {}),
    ("Expand", [make_floats(3, 1), [2, 1, 4]], {}),
    ("Flatten", [MAPS], {"axis": 0}),
    ("Flatten", [MAPS], {"axis": -2}),
    ("Gather", [MAPS, np.int64(-1)], {"axis": 2}),
    ("Gather", [MAPS, [[0, 5], [2, 2]]], {"axis": -1}),
    ("Gather", [MATRIX, np.array([2, 0], np.int32)], {}),
    ("Gather", [MATRIX, [-1, 0]], {"axis": 1}),
    ("GatherElements", [MATRIX, [[4, 0], [1, 1], [2, 3]]], {"axis": 1}),
    ("Gemm", [MATRIX, make_floats(4, 5), make_floats(4)], {"alpha": 2.0, "beta": 0.5, "transB": 1}),
    ("Gemm", [MATRIX, make_floats(5, 4), make_floats(4)], {}),
    ("GlobalAveragePool", [MAPS], {}),
    ("GridSample", [MAPS, GRID], {"mode": "bilinear", "padding_mode": "zeros", "align_corners": 0}),
    (
        "GridSample",
        [MAPS, GRID],
        {"mode": "bilinear", "padding_mode": "border", "align_corners": 1},
    ),
    ("HardSigmoid", [MATRIX * 4], {"alpha": 1 / 6}),
    ("HardSigmoid", [MATRIX * 4], {}),
    ("HardSwish", [MATRIX * 4], {}),
    ("MaxPool", [MAPS], WINDOW | {"dilations": [1, 1], "ceil_mode": 0}),
    ("Pad", [MAPS, [0, 1, 2, 0, 0, 0, 1, 3], np.float32(7)], {"mode": "constant"}),
    ("Pad", [MAPS, [0, 0, 2, 0, 0, 0, 1, 3]], {"mode": "edge"}),
    ("Pad", [MAPS, [0, 0, 2, 0, 0, 0, 1, 3]], {"mode": "reflect"}),
    ("ReduceMax", [MAPS], {"axes": [1, -1], "keepdims": 0}),
    ("ReduceMean", [MAPS], {"axes": [2, 3]}),
    ("ReduceMin", [MAPS], {"axes": [0]}),
    ("ReduceProd", [MATRIX], {"axes": [1], "keepdims": 0}),
    ("ReduceSum", [MAPS, [1, 3]], {"keepdims": 0}),
    ("Reshape", [MAPS, [0, -1, 3]], {"allowzero": 0}),
    ("Resize", [MAPS, None, np.array([1, 1, 2, 2], np.float32)], NEAREST),
    ("Resize", [MAPS, None, None, [2, 4, 13, 11]], NEAREST),
    ("Resize", [MAPS, None, None, [2, 4, 13, 4]], LINEAR),
    ("Round", [np.array([-1.5, 0.5, 1.5, 2.5, 2.6], np.float32)], {}),
    ("Slice", [MAPS, [1, -4], [2**63 - 1, -1], [2, -1], [2, 1]], {}),
    ("Slice", [MAPS, [1], [3], [1]], {}),
    ("Softmax", [MAPS], {"axis": 1}),
    ("Split", [MATRIX, [1, 4]], {"axis": 1}),
    ("Squeeze", [make_floats(1, 3, 1, 1), [0, -1]], {}),
    ("TopK", [TIES, [4]], {"axis": 1}),
    ("TopK", [TIES, [2]], {"largest": 0}),
    ("Transpose", [MAPS], {"perm": [0, 2, 3, 1]}),
    ("Unsqueeze", [MATRIX, [2, 0]], {}),
    ("Unsqueeze", [MATRIX, [-1]], {}),
    ("Unsqueeze", [MATRIX, [-1, -2]], {}),
    ("Where", [MATRIX > 0, MATRIX, np.float32(2)], {}),
]
"""Operator, inputs and attributes. Inputs after the first are constants, and None is omitted."""


def build_graph(operator, inputs, attributes):
    constants = {
        f"constant{index}": np.asarray(values)
        for index, values in enumerate(inputs[1:])
        if values is not None
    }
    names = [
        "" if values is None else f"constant{index}" for index, values in enumerate(inputs[1:])
    ]
    output_names = ["y", "z"] if operator in ("Split", "TopK") else ["y"]
    return helper.make_graph(
        [helper.make_node(operator, ["x", *names], output_names, **attributes)],
        operator,
        [helper.make_empty_tensor_value_info("x")],
        [helper.make_empty_tensor_value_info(name) for name in output_names],
        [numpy_helper.from_array(values, name) for name, values in constants.items()],
    )


def run_reference(graph, values):
    graph = onnx.GraphProto.FromString(graph.SerializeToString())
    (node,) = graph.node
    opset = 17
    if node.op_type == "GridSample":  # The reference has only opset 20's, which renames this mode.
        opset = 20
        next(item for item in node.attribute if item.name == "mode").s = b"linear"
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])
    return ReferenceEvaluator(model).run(None, {"x": values})


@pytest.mark.parametrize(
    ("operator", "inputs", "attributes"), CASES, ids=[case[0] for case in CASES]
)
def test_an_operator_agrees_with_the_onnx_reference(operator, inputs, attributes):
    graph = build_graph(operator, inputs, attributes)

    outputs = OnnxInterpreter(graph, CPU).run({"x": torch.tensor(inputs[0])})

    for values, expected in zip(outputs.values(), run_reference(graph, inputs[0]), strict=True):
        assert (values.shape, values.numpy().dtype) == (expected.shape, expected.dtype)
        assert np.allclose(values.numpy(), expected, atol=1e-5)


def test_an_unknown_operator_is_named():
    with pytest.raises(BackendError, match="Erf"):
        OnnxInterpreter(build_graph("Erf", [MATRIX], {}), CPU)


def test_asymmetric_padding_is_an_error():
    graph = build_graph("AveragePool", [MAPS], WINDOW | {"pads": [0, 0, 1, 1]})

    with pytest.raises(BackendError, match=r"asymmetric padding \[0, 0, 1, 1\]"):
        OnnxInterpreter(graph, CPU).run({"x": torch.tensor(MAPS)})
