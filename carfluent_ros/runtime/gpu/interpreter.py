"""Execution of a specialised ONNX graph with torch's operators."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import onnx
import torch
from torch import Tensor

from carfluent_ros.runtime.backend import BackendError
from carfluent_ros.runtime.gpu.operators import HOST_ARGUMENT_OPERATORS, OPERATORS


@dataclass(frozen=True)
class _Instruction:
    operator: Callable[..., Any]
    inputs: list[str]
    outputs: list[str]
    released: list[str] = field(default_factory=list)
    """The tensors that no later instruction reads."""


class OnnxInterpreter:
    def __init__(self, graph: onnx.GraphProto, device: torch.device) -> None:
        if unknown := {node.op_type for node in graph.node} - OPERATORS.keys():
            raise BackendError(f"the cuda back end has no operator {min(unknown)}; use another")
        self.outputs = list(graph.output)
        arrays = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
        self._constants: dict[str, Any] = {"": None}
        self._instructions = []
        for node in graph.node:
            inputs = list(node.input)
            for index, name in enumerate(node.input):
                if name not in arrays:
                    continue
                is_scalar_index = node.op_type == "Gather" and arrays[name].ndim == 0
                if index > 0 and (node.op_type in HOST_ARGUMENT_OPERATORS or is_scalar_index):
                    inputs[index] = f"{name}.host"
                    self._constants[inputs[index]] = arrays[name].tolist()
                elif name not in self._constants:
                    self._constants[name] = torch.tensor(arrays[name]).to(device)
            attributes = _get_attributes(node)
            if node.op_type == "Gather" and node.input[1] in arrays:
                attributes["has_negative_indices"] = bool((arrays[node.input[1]] < 0).any())
            operator = functools.partial(OPERATORS[node.op_type], **attributes)
            self._instructions.append(_Instruction(operator, inputs, list(node.output)))
        last_readers = {name: step for step in self._instructions for name in step.inputs}
        for name in last_readers.keys() - {port.name for port in self.outputs}:
            last_readers[name].released.append(name)

    def run(self, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        values = self._constants | dict(inputs)
        for instruction in self._instructions:
            results = instruction.operator(*(values[name] for name in instruction.inputs))
            results = results if isinstance(results, tuple) else (results,)
            values.update(zip(instruction.outputs, results, strict=True))
            for name in instruction.released:
                del values[name]
        return {port.name: values[port.name] for port in self.outputs}


def _get_attributes(node: onnx.NodeProto) -> dict[str, Any]:
    values = {item.name: onnx.helper.get_attribute_value(item) for item in node.attribute}
    return {
        name: value.decode() if isinstance(value, bytes) else value
        for name, value in values.items()
    }
