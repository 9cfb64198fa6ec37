"""Export of torch functions as ONNX graphs, and packing of small tensors into one."""

import io
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import onnx
import torch
from torch import Tensor, nn

from carfluent_ros.runtime.backend import WEIGHTS_PREFIX
from carfluent_ros.runtime.gpu.specialization import fold_constants

_OPSET = 17
GraphFunction = Callable[[Mapping[str, Tensor]], dict[str, Tensor]]


@dataclass(frozen=True)
class GraphDefinition:
    """A torch function from named tensors to named tensors, with an example of each input."""

    function: GraphFunction
    inputs: Mapping[str, Tensor]
    """Axis 0 is the row axis, except in `weights.<key>` inputs. Use two or more rows."""
    dynamic_axes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """By input name, the axes other than the row axis whose size depends on the bundle."""


class TensorLayout:
    """Packs named per-row tensors into one (N, `size`) tensor, which is cheaper to store."""

    def __init__(self, shapes: Mapping[str, Sequence[int]]) -> None:
        """`shapes` gives each tensor's shape without the row axis."""
        self._shapes = shapes
        self._sizes = [math.prod(shape) for shape in shapes.values()]
        self.size = sum(self._sizes)

    def pack(self, tensors: Mapping[str, Tensor]) -> Tensor:
        columns = zip(self._shapes, self._sizes, strict=True)
        return torch.cat([tensors[name].float().reshape(-1, size) for name, size in columns], 1)

    def unpack(self, packed: Tensor) -> dict[str, Tensor]:
        columns = zip(self._shapes.items(), packed.split(self._sizes, 1), strict=True)
        return {name: column.reshape(-1, *shape) for (name, shape), column in columns}


class _FunctionModule(nn.Module):
    def __init__(self, definition: GraphDefinition) -> None:
        super().__init__()
        self._definition = definition

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        named = dict(zip(self._definition.inputs, inputs, strict=True))
        return tuple(self._definition.function(named).values())


def export_graph(definition: GraphDefinition) -> bytes:
    """Return the ONNX graph of `definition`. Inputs that the function ignores are left out."""
    dynamic_axes = {
        name: {axis: f"{name}_axis_{axis}" for axis in definition.dynamic_axes.get(name, ())}
        | ({} if name.startswith(WEIGHTS_PREFIX) else {0: "rows"})
        for name in definition.inputs
    }
    with torch.no_grad():
        output_names = list(definition.function(definition.inputs))
    model = trace_module(_FunctionModule(definition), definition.inputs, output_names, dynamic_axes)
    model = fold_constants(model)
    _shorten_names(model.graph)
    return bytes(model.SerializeToString())


def trace_module(
    module: nn.Module,
    inputs: Mapping[str, Tensor],
    output_names: Sequence[str],
    dynamic_axes: Mapping[str, Mapping[int, str]] | Mapping[str, Sequence[int]],
) -> onnx.ModelProto:
    """Trace `module` on the example `inputs`. Parameters keep their names and are not folded."""
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The tracer warns about every shape check in a library.
        torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            file,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=list(output_names),
            dynamic_axes=dynamic_axes,
            opset_version=_OPSET,
            do_constant_folding=False,
            dynamo=False,
        )
    return onnx.load_from_string(file.getvalue())


def _shorten_names(graph: onnx.GraphProto) -> None:
    """Number the intermediate tensors, whose generated names are most of a weight-free file."""
    public = {tensor.name for tensor in (*graph.input, *graph.output, *graph.initializer)} | {""}
    short_names: dict[str, str] = {}
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [
                name if name in public else short_names.setdefault(name, f"t{len(short_names)}")
                for name in names
            ]
        node.ClearField("name")
    graph.ClearField("value_info")
