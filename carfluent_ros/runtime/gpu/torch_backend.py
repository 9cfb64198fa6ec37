"""The `cuda` back end, and what TensorRT's shares with it: memory, crops and CUDA graphs."""

from collections.abc import Sequence

import numpy as np
import onnx
import torch
from numpy.typing import DTypeLike
from torch import Tensor

from carfluent_ros.arrays import Floats, Indices
from carfluent_ros.imaging.pyramid import Pyramid
from carfluent_ros.runtime.backend import (
    WEIGHTS_PREFIX,
    BackendError,
    BoundGraph,
    DeviceTensor,
    DeviceTensors,
    Graph,
    HostTensors,
    Launch,
    Shape,
    Size,
)
from carfluent_ros.runtime.gpu.images import DeviceImages
from carfluent_ros.runtime.gpu.interpreter import OnnxInterpreter
from carfluent_ros.runtime.gpu.specialization import specialize_graph

_WARM_UP_RUNS = 2
_UPLOAD_TYPES = {"u": torch.uint8, "i": torch.int64}
"""By NumPy's kind of type. Floats and booleans become float32."""


def get_current_gpu() -> torch.device:
    if not torch.cuda.is_available():
        raise BackendError(
            f"torch {torch.__version__} sees no GPU; install its build for your CUDA"
        )
    return torch.device("cuda", torch.cuda.current_device())


class TorchBackend:
    """Work is queued on the calling thread's current stream, and only `to_host` waits for it.

    On a CPU `device` the same code runs, without pinned memory or CUDA graphs.
    """

    name = "cuda"
    is_gpu = True
    compile_threads = 1

    def __init__(self, device: torch.device, *, force_fp32: bool = False) -> None:
        self._device = device
        self._is_cuda = device.type == "cuda"
        self._images = DeviceImages(device, self.to_device)
        self.precision = "f32" if force_fp32 else "f16"
        self.device = torch.cuda.get_device_name(device) if self._is_cuda else "CPU"

    def bind_graph(self, graph: Graph, tensors: DeviceTensors, batch_size: int) -> BoundGraph:
        """A gate is ignored: to read it on the host would cost a synchronisation."""
        inputs = {}
        for port in onnx.load_from_string(graph.onnx).graph.input:
            if port.name.startswith(WEIGHTS_PREFIX):
                continue
            name = graph.input_names.get(port.name, port.name)
            if name not in tensors:
                declared = port.type.tensor_type
                row_shape = [axis.dim_value for axis in declared.shape.dim[1:]]
                dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type)
                tensors[name] = self.allocate((batch_size, *row_shape), dtype)
            inputs[port.name] = tensors[name]
        return self._compile_graph(
            graph, inputs, half=self.precision == "f16" and not graph.force_fp32
        )

    def _compile_graph(self, graph: Graph, inputs: DeviceTensors, *, half: bool) -> BoundGraph:
        """`inputs` has the graph's own names."""
        shapes = {name: tuple(tensor.shape) for name, tensor in inputs.items()}
        interpreter = OnnxInterpreter(
            specialize_graph(graph, shapes, half=half).graph, self._device
        )
        outputs = {
            port.name: self.allocate(
                tuple(axis.dim_value for axis in port.type.tensor_type.shape.dim),
                onnx.helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type),
            )
            for port in interpreter.outputs
        }

        def launch() -> None:
            with torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=False):
                for name, values in interpreter.run(inputs).items():
                    outputs[name].copy_(values)

        return BoundGraph(launch, outputs)

    def capture(self, launches: Sequence[Launch]) -> Launch:
        """As a CUDA graph, the hundreds of kernels of a stage take one call to start."""

        def launch_all() -> None:
            for launch in launches:
                launch()

        if not self._is_cuda:
            return launch_all
        stream = torch.cuda.Stream(self._device)
        stream.wait_stream(torch.cuda.current_stream(self._device))
        with torch.cuda.stream(stream):
            for _ in range(
                _WARM_UP_RUNS
            ):  # A first run allocates and tunes, which can't be captured.
                launch_all()
        cuda_graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(cuda_graph, stream=stream, capture_error_mode="thread_local"):
            launch_all()

        # The CUDA graph holds only addresses, so the owners of that memory must live as long.
        def replay_graph(owners: Sequence[Launch] = launches) -> None:
            cuda_graph.replay()

        return replay_graph

    def allocate(self, shape: Shape, dtype: DTypeLike) -> Tensor:
        torch_type = torch.from_numpy(np.empty(0, dtype)).dtype
        return torch.zeros(shape, dtype=torch_type, device=self._device)

    def allocate_like(self, tensor: Tensor, row_count: int) -> Tensor:
        return tensor.new_empty((row_count, *tensor.shape[1:]))

    def to_device(self, values: DeviceTensor) -> Tensor:
        """Torch caches pinned blocks, and reuses one only after its copy has ended."""
        if isinstance(values, Tensor):
            return values
        torch_type = _UPLOAD_TYPES.get(values.dtype.kind, torch.float32)
        staged = torch.empty(values.shape, dtype=torch_type, pin_memory=self._is_cuda)
        staged.numpy()[...] = values
        return staged.to(self._device, non_blocking=True)

    def to_host(self, groups: Sequence[DeviceTensors]) -> list[HostTensors]:
        copies = [
            {name: tensor.to("cpu", non_blocking=True) for name, tensor in group.items()}
            for group in groups
        ]
        if any(copies):
            self.synchronize()
        return [{name: tensor.numpy() for name, tensor in group.items()} for group in copies]

    def synchronize(self) -> None:
        if self._is_cuda:
            torch.cuda.current_stream(self._device).synchronize()

    def gather_rows(self, source: Tensor, rows: Tensor, out: Tensor) -> None:
        torch.index_select(source, 0, rows, out=out)

    def zero_rows(self, tensor: Tensor, rows: Tensor) -> None:
        tensor.index_fill_(0, rows, 0)

    def select_top_k(
        self, scores: Tensor, deltas: Tensor, count: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        best_scores, indices = scores.permute(0, 2, 3, 1).flatten(1).topk(count, sorted=False)
        flat_deltas = deltas.permute(0, 2, 3, 1).reshape(len(scores), -1, 4)
        return indices, best_scores, flat_deltas.gather(1, indices[..., None].expand(-1, -1, 4))

    def upload_images(self, images: Sequence[Pyramid]) -> None:
        self._images.upload_images(images)

    def letterbox(
        self, images: Sequence[Pyramid], sizes: Sequence[Size], input_size: Size
    ) -> Tensor:
        return self._images.letterbox(images, sizes, input_size)

    def crop_and_resize(
        self, images: Sequence[Pyramid], image_indices: Indices, windows: Floats, size: Size
    ) -> Tensor:
        return self._images.crop_and_resize(images, image_indices, windows, size)
