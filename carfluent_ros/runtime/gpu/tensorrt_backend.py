"""Graphs as TensorRT engines, for versions 10.3 to 11."""

import functools
import hashlib
from typing import Any

import torch

from carfluent_ros.runtime.backend import BackendError, BoundGraph, DeviceTensors, Graph, Shape
from carfluent_ros.runtime.gpu.engines import EngineCache, build_plan
from carfluent_ros.runtime.gpu.specialization import REVISION, specialize_graph
from carfluent_ros.runtime.gpu.torch_backend import TorchBackend

_MIN_VERSION = (10, 3)


@functools.cache
def get_logger(trt: Any) -> Any:
    """TensorRT keeps the first logger that it is given, for the life of the process."""
    return trt.Logger(trt.Logger.WARNING)


class TensorRtBackend(TorchBackend):
    name = "tensorrt"

    def __init__(
        self, trt: Any, device: torch.device, cache: EngineCache, *, force_fp32: bool = False
    ) -> None:
        """`trt` is the `tensorrt` module."""
        if tuple(map(int, trt.__version__.split(".")[:2])) < _MIN_VERSION:
            raise BackendError(f"TensorRT {trt.__version__} is too old; install 10.3 or later")
        super().__init__(device, force_fp32=force_fp32)
        self.cache = cache
        self._trt = trt
        self._runtime = trt.Runtime(get_logger(trt))

    def _compile_graph(self, graph: Graph, inputs: DeviceTensors, *, half: bool) -> BoundGraph:
        shapes = {name: tuple(tensor.shape) for name, tensor in inputs.items()}
        engine = self._load_engine(graph, shapes, half=half)
        context = engine.create_execution_context()
        if context is None:
            raise BackendError("TensorRT can't make a context; free some of the GPU's memory")
        outputs = {}
        for name in map(engine.get_tensor_name, range(engine.num_io_tensors)):
            if name not in inputs:
                dtype = self._trt.nptype(engine.get_tensor_dtype(name))
                outputs[name] = self.allocate(tuple(engine.get_tensor_shape(name)), dtype)
            if not context.set_tensor_address(name, (inputs | outputs)[name].data_ptr()):
                raise BackendError(f"TensorRT refuses the tensor {name}; its own messages say why")

        # A context must not outlive its engine, nor the engine its runtime.
        def launch(owners: Any = (engine, self._runtime, inputs)) -> None:
            stream = torch.cuda.current_stream(self._device).cuda_stream if self._is_cuda else 0
            if not context.execute_async_v3(stream):
                raise BackendError("TensorRT can't run an engine; its own messages say why")

        return BoundGraph(launch, outputs)

    def _load_engine(self, graph: Graph, shapes: dict[str, Shape], *, half: bool) -> Any:
        trt = self._trt
        digest = hashlib.sha256(graph.onnx)
        for key in sorted(graph.weights):
            digest.update(graph.weights[key].tobytes())
        capability = torch.cuda.get_device_capability(self._device) if self._is_cuda else None
        key_parts = digest.hexdigest(), shapes, REVISION, trt.__version__, self.device, capability
        return self.cache.load_engine(
            repr((*key_parts, half)),
            lambda: build_plan(trt, get_logger(trt), specialize_graph(graph, shapes, half=half)),
            self._runtime.deserialize_cuda_engine,
        )
