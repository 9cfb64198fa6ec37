"""A graph as a GPU runs it: fixed shapes, folded weights and constants, and explicit precision."""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnx_ir import serde
from onnx_ir.passes.common import (
    CommonSubexpressionEliminationPass,
    DeduplicateInitializersPass,
    LiftConstantsToInitializersPass,
    RemoveUnusedNodesPass,
)
from onnxscript import optimizer, rewriter
from onnxscript.rewriter.rules.common import fuse_batchnorm_into_conv_rule

from carfluent_ros.runtime.backend import WEIGHTS_PREFIX, Graph, Shape

REVISION = 2
"""Part of every cached engine's key. Increase it when `specialize_graph` gives other graphs."""
_UNLIMITED_SIZE = 2**31
_STARTS_HALF = {"Conv", "Gemm"}
_CONTINUES_HALF = {
    *("Add", "Mul", "Concat", "Relu", "HardSwish", "HardSigmoid", "Resize", "Reshape"),
    *("MaxPool", "AveragePool", "GlobalAveragePool", "ReduceMean", "ReduceMax"),
}
_SINGLE_OPERAND = {"Resize", "Reshape"}
"""Their other inputs are scales and shapes."""


def specialize_graph(graph: Graph, shapes: Mapping[str, Shape], *, half: bool) -> onnx.ModelProto:
    """Fix each input at its entry in `shapes`, and the `weights.<key>` inputs as constants.

    With `half`, the layers run in float16. The inputs, their scaling and the outputs do not.
    """
    model = onnx.load_from_string(graph.onnx)
    for port in list(model.graph.input):
        if port.name.startswith(WEIGHTS_PREFIX):
            weights = graph.weights[port.name.removeprefix(WEIGHTS_PREFIX)]
            model.graph.initializer.append(numpy_helper.from_array(weights, port.name))
            model.graph.input.remove(port)
            continue
        for axis, length in zip(port.type.tensor_type.shape.dim, shapes[port.name], strict=True):
            axis.dim_value = length
    for port in model.graph.output:
        port.type.tensor_type.ClearField("shape")
    # Folding gives more tensors a known shape, which lets their `Shape` nodes fold in turn.
    node_count = None
    while node_count != len(model.graph.node):
        node_count = len(model.graph.node)
        model = fold_constants(onnx.shape_inference.infer_shapes(model, data_prop=True))
        if all(node.op_type != "Shape" for node in model.graph.node):
            break
    _route_constant_outputs(model.graph)
    if half:
        _convert_to_half(model.graph)
    return onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)


def fold_constants(proto: onnx.ModelProto) -> onnx.ModelProto:
    """It avoids `optimizer.optimize`, which removes an addition of 1e-8 as a no-op."""
    model = serde.deserialize_model(proto)
    optimizer.fold_constants_ir(
        model,
        onnx_shape_inference=True,
        input_size_limit=_UNLIMITED_SIZE,
        output_size_limit=_UNLIMITED_SIZE,
        should_fold=lambda node: len(node.outputs) == 1,  # It would warn about the others.
    )
    rewriter.rewrite(model, [fuse_batchnorm_into_conv_rule])
    LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    DeduplicateInitializersPass()(model)
    CommonSubexpressionEliminationPass()(model)
    RemoveUnusedNodesPass()(model)
    return serde.serialize_model(model)


def _route_constant_outputs(graph: onnx.GraphProto) -> None:
    """Give each output that was folded to an initializer a node, which both back ends require."""
    output_names = {port.name for port in graph.output}
    for tensor in graph.initializer:
        if (name := tensor.name) in output_names:
            tensor.name = f"{name}.constant"
            graph.node.insert(0, helper.make_node("Identity", [tensor.name], [name]))


def _convert_to_half(graph: onnx.GraphProto) -> None:
    """A tensor keeps its name in float32, and gets the suffix `.f16` in float16."""
    weights = {tensor.name: tensor for tensor in graph.initializer}
    nodes: list[onnx.NodeProto] = []
    has_half: set[str] = set()
    only_half: set[str] = set()

    def cast_to_half(name: str) -> str:
        if name in weights and name not in has_half:
            values = numpy_helper.to_array(weights[name]).astype(np.float16)
            weights[f"{name}.f16"] = numpy_helper.from_array(values, f"{name}.f16")
        elif name not in has_half:
            nodes.append(helper.make_node("Cast", [name], [f"{name}.f16"], to=TensorProto.FLOAT16))
        has_half.add(name)
        return f"{name}.f16"

    def cast_to_float(names: Sequence[str]) -> None:
        for name in sorted(only_half.intersection(names)):
            nodes.append(helper.make_node("Cast", [f"{name}.f16"], [name], to=TensorProto.FLOAT))
            only_half.remove(name)

    computed_in_half: set[str] = set()
    for node in graph.node:
        continues = node.op_type in _CONTINUES_HALF and computed_in_half.intersection(node.input)
        if node.op_type in _STARTS_HALF or continues:
            operand_count = 1 if node.op_type in _SINGLE_OPERAND else len(node.input)
            node.input[:operand_count] = [cast_to_half(name) for name in node.input[:operand_count]]
            for names in (computed_in_half, has_half, only_half):
                names.add(node.output[0])
            node.output[0] += ".f16"
        else:
            cast_to_float(node.input)
        nodes.append(node)
    cast_to_float([port.name for port in graph.output])
    used = weights.keys() & {name for node in nodes for name in node.input}
    initializers = [weights[name] for name in sorted(used)]
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, initializers))
