"""A fake TensorRT runtime. Import it only after `pytest.importorskip("tensorrt_rtx")`.

It runs a graph on the CPU, through the addresses that it was given. It has the I/O tensors of the
network that TensorRT-RTX parsed, and accepts only the calls that the real bindings have.
"""

import ctypes
import functools
import re
from dataclasses import dataclass

import numpy as np
import onnx
import tensorrt_rtx as rtx
import torch

from carfluent_ros.runtime.gpu.interpreter import OnnxInterpreter
from carfluent_ros.runtime.gpu.tensorrt_backend import get_logger

LOGGER = get_logger(rtx)


def check_signature(real_class):
    """Make a method accept only the arguments that its binding in `real_class` declares."""

    def decorate(method):
        docstring = getattr(real_class, method.__name__).__doc__
        overloads = re.findall(r"\w+\(self: [\w.]+(.*?)\) ->", docstring)

        @functools.wraps(method)
        def call_checked(self, *arguments):
            assert any(matches_overload(arguments, overload) for overload in overloads), overloads
            return method(self, *arguments)

        return call_checked

    return decorate


def matches_overload(arguments, overload):
    required_types = [name for name in re.findall(r", \w+: ([^,]+)", overload) if "=" not in name]
    type_names = {str: "str", int: "int", bytes: "buffer"}
    return len(required_types) == len(arguments) and all(
        type_names[type(argument)] in name.lower()
        for argument, name in zip(arguments, required_types, strict=True)
    )


def parse_io_tensors(model):
    """Return the shape and type of each input and output as TensorRT parses it, by name."""
    builder = rtx.Builder(LOGGER)
    network = builder.create_network(1 << int(rtx.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = rtx.OnnxParser(network, LOGGER)
    assert parser.parse(model.SerializeToString()), parser.get_error(0).desc()
    tensors = [
        *map(network.get_input, range(network.num_inputs)),
        *map(network.get_output, range(network.num_outputs)),
    ]
    return {tensor.name: (tuple(tensor.shape), tensor.dtype) for tensor in tensors}


class FakeEngine:
    """Both the engine and its execution context. Its plan is the ONNX graph."""

    def __init__(self, plan):
        model = onnx.load_from_string(plan)
        self._input_names = [port.name for port in model.graph.input]
        self._tensors = parse_io_tensors(model)
        self._interpreter = OnnxInterpreter(model.graph, torch.device("cpu"))
        self._addresses = {}

    @property
    def num_io_tensors(self):
        assert isinstance(rtx.ICudaEngine.num_io_tensors, property)
        return len(self._tensors)

    @check_signature(rtx.ICudaEngine)
    def create_execution_context(self):
        return self

    @check_signature(rtx.ICudaEngine)
    def get_tensor_name(self, index):
        return sorted(self._tensors)[index]  # TensorRT documents no order.

    @check_signature(rtx.ICudaEngine)
    def get_tensor_shape(self, name):
        return rtx.Dims(self._tensors[name][0])

    @check_signature(rtx.ICudaEngine)
    def get_tensor_dtype(self, name):
        return self._tensors[name][1]

    @check_signature(rtx.IExecutionContext)
    def set_tensor_address(self, name, address):
        self._addresses[name] = address
        return name in self._tensors

    @check_signature(rtx.IExecutionContext)
    def execute_async_v3(self, stream):
        inputs = {name: self._view_memory(name) for name in self._input_names}
        for name, values in self._interpreter.run(inputs).items():
            output = self._view_memory(name)
            assert (output.shape, output.dtype) == (values.shape, values.dtype), name
            output.copy_(values)
        return True

    def _view_memory(self, name):
        shape, dtype = self._tensors[name]
        element_type = np.ctypeslib.as_ctypes_type(rtx.nptype(dtype))
        pointer = ctypes.cast(self._addresses[name], ctypes.POINTER(element_type))
        return torch.from_numpy(np.ctypeslib.as_array(pointer, shape))


class FakeRuntime:
    rejected_plans = ()

    def __init__(self, logger):
        assert isinstance(logger, rtx.ILogger)

    @check_signature(rtx.Runtime)
    def deserialize_cuda_engine(self, plan):
        return None if plan in self.rejected_plans else FakeEngine(plan)


@dataclass(frozen=True)
class FakeTensorRt:
    __version__: str
    Runtime = FakeRuntime
    Logger = rtx.Logger
    nptype = staticmethod(rtx.nptype)
