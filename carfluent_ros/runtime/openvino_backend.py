"""The CPU back end, on OpenVINO."""

import functools
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from carfluent_ros.arrays import Floats, Image, Indices
from carfluent_ros.imaging.pyramid import PAD_VALUE, Pyramid, crop_and_resize_all
from carfluent_ros.runtime.backend import (
    WEIGHTS_PREFIX,
    BoundGraph,
    Graph,
    HostTensors,
    Launch,
    Shape,
    Size,
)

# Importing OpenVINO sends a usage event, unless its telemetry package fails to import.
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]

import openvino  # noqa: E402
from openvino import opset13 as ops  # noqa: E402

_SAMPLE_STRIDE = 17
"""A prime, so that a sample of a map takes in every anchor."""
_TO_CHANNELS_LAST = [0, 2, 3, 1]
_TO_CHANNELS_FIRST = [0, 3, 1, 2]


class OpenVinoBackend:
    """Device tensors are NumPy arrays, which compiled graphs read and write without a copy."""

    name = "openvino"
    is_gpu = False

    def __init__(self, threads: int, *, force_fp32: bool = False) -> None:
        self._core = openvino.Core()
        self.compile_threads = threads
        native = self._core.get_property("CPU", "INFERENCE_PRECISION_HINT").get_type_name()
        self.precision = "f32" if force_fp32 else str(native)
        self.device = str(self._core.get_property("CPU", "FULL_DEVICE_NAME")).strip()
        # Pinned threads would compete for the first cores with those of any other process.
        self._config = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_CPU_PINNING": False,
        }

    def bind_graph(self, graph: Graph, tensors: HostTensors, batch_size: int) -> BoundGraph:
        model = self._read_model(graph)
        names = [graph.input_names.get(port.any_name, port.any_name) for port in model.inputs]
        for name, port in zip(names, model.inputs, strict=True):
            if name not in tensors:
                row_shape = [axis.get_length() for axis in list(port.partial_shape)[1:]]
                tensors[name] = np.zeros((batch_size, *row_shape), port.element_type.to_dtype())
        inputs = [tensors[name] for name in names]
        if graph.gate is None:
            launch, outputs = self._compile_model(model, inputs, graph.force_fp32)
            return BoundGraph(launch, outputs)
        row_inputs = [np.zeros_like(values[:1]) for values in inputs]
        launch, row_outputs = self._compile_model(model, row_inputs, graph.force_fp32)
        outputs = {name: row.repeat(batch_size, 0) for name, row in row_outputs.items()}
        input_pairs = list(zip(inputs, row_inputs, strict=True))
        output_pairs = [(outputs[name], row) for name, row in row_outputs.items()]
        gate = tensors[graph.gate]
        return BoundGraph(
            functools.partial(_run_gated, launch, gate, input_pairs, output_pairs), outputs
        )

    def compile_function(
        self, graph: Graph, shapes: Sequence[Shape]
    ) -> Callable[..., list[NDArray[Any]]]:
        """Compile `graph` as a function of host arrays with `shapes`, in the order of its inputs.

        The arrays that the function returns are valid until its next call.
        """
        model = self._read_model(graph)
        inputs = [
            np.zeros(shape, port.element_type.to_dtype())
            for shape, port in zip(shapes, model.inputs, strict=True)
        ]
        launch, outputs = self._compile_model(model, inputs, graph.force_fp32)

        def run_graph(*arguments: NDArray[Any]) -> list[NDArray[Any]]:
            for buffer, values in zip(inputs, arguments, strict=True):
                buffer[...] = values
            launch()
            return list(outputs.values())

        return run_graph

    def _read_model(self, graph: Graph) -> Any:
        model = self._core.read_model(graph.onnx)
        for parameter in model.get_parameters():
            name = parameter.output(0).any_name
            if name.startswith(WEIGHTS_PREFIX):
                constant = ops.constant(graph.weights[name.removeprefix(WEIGHTS_PREFIX)])
                parameter.output(0).replace(constant.output(0))
                model.remove_parameter(parameter)
        return model

    def _compile_model(
        self, model: Any, inputs: Sequence[NDArray[Any]], force_fp32: bool
    ) -> tuple[Launch, HostTensors]:
        """Bind `model` to `inputs`, and return its launch and its outputs by name."""
        output_names = [port.any_name for port in model.outputs]
        model.reshape({index: list(values.shape) for index, values in enumerate(inputs)})
        _normalize_before_transposing(model)
        # Convolutions keep their maps channels-last, and reordering one costs several layers.
        is_map = [not force_fp32 and len(port.shape) == 4 for port in model.outputs]
        steps = openvino.preprocess.PrePostProcessor(model)
        memory = list(inputs)
        for index, values in enumerate(inputs):
            if not values.flags.c_contiguous:
                steps.input(index).preprocess().convert_layout(_TO_CHANNELS_FIRST)
                memory[index] = values.transpose(_TO_CHANNELS_LAST)
        for index in np.flatnonzero(is_map).tolist():
            steps.output(index).postprocess().convert_layout(_TO_CHANNELS_LAST)
        precision = {"INFERENCE_PRECISION_HINT": "f32" if force_fp32 else self.precision}
        compiled = self._core.compile_model(steps.build(), "CPU", self._config | precision)
        request = compiled.create_infer_request()
        for index, values in enumerate(memory):
            request.set_input_tensor(index, openvino.Tensor(values, shared_memory=True))
        outputs = {}
        for name, tensor, transposed in zip(
            output_names, request.output_tensors, is_map, strict=True
        ):
            tensor.data[...] = 0
            outputs[name] = tensor.data.transpose(_TO_CHANNELS_FIRST) if transposed else tensor.data
        return functools.partial(_infer, request, memory), outputs

    def capture(self, launches: Sequence[Launch]) -> Launch:
        def launch_all() -> None:
            for launch in launches:
                launch()

        return launch_all

    def allocate(self, shape: Shape, dtype: DTypeLike) -> NDArray[Any]:
        return np.zeros(shape, dtype)

    def allocate_like(self, tensor: NDArray[Any], row_count: int) -> NDArray[Any]:
        shape = (row_count, *tensor.shape[1:])
        if tensor.flags.c_contiguous:
            return np.empty(shape, tensor.dtype)
        return np.empty_like(tensor, shape=shape)

    def to_device(self, values: NDArray[Any]) -> NDArray[Any]:
        return values

    def to_host(self, groups: Sequence[HostTensors]) -> list[HostTensors]:
        return list(groups)

    def gather_rows(self, source: NDArray[Any], rows: Indices, out: NDArray[Any]) -> None:
        source.take(rows, 0, out, "clip")  # The default mode copies through a buffer.

    def zero_rows(self, tensor: NDArray[Any], rows: Indices) -> None:
        tensor[rows] = 0

    def select_top_k(
        self, scores: Floats, deltas: Floats, count: int
    ) -> tuple[Indices, Floats, Floats]:
        flat_scores = scores.transpose(_TO_CHANNELS_LAST).reshape(len(scores), -1)
        flat_deltas = deltas.transpose(_TO_CHANNELS_LAST).reshape(len(scores), -1, 4)
        indices = np.array([_find_largest(row, count) for row in flat_scores])
        images = np.arange(len(scores))[:, None]
        return indices, flat_scores[images, indices], flat_deltas[images, indices]

    def upload_images(self, images: Sequence[Pyramid]) -> None:
        """The images are in the CPU's memory already."""

    def letterbox(
        self, images: Sequence[Pyramid], sizes: Sequence[Size], input_size: Size
    ) -> Image:
        batch = np.full((len(images), *input_size[::-1], 3), PAD_VALUE[0], np.uint8)
        for pixels, image, (width, height) in zip(batch, images, sizes, strict=True):
            pixels[:height, :width] = image.resize((width, height))
        return batch

    def crop_and_resize(
        self, images: Sequence[Pyramid], image_indices: Indices, windows: Floats, size: Size
    ) -> Image:
        return crop_and_resize_all(images, image_indices, windows, size)


def compile_graph(
    onnx: bytes,
    shapes: Sequence[Shape],
    threads: int = 1,
    *,
    force_fp32: bool = False,
    weights: Mapping[str, Floats] | None = None,
) -> Callable[..., list[NDArray[Any]]]:
    """Compile one graph for the CPU, outside any stage. See `OpenVinoBackend.compile_function`."""
    graph = Graph(onnx, weights=weights or {}, force_fp32=force_fp32)
    return OpenVinoBackend(threads).compile_function(graph, shapes)


def _find_largest(values: Floats, count: int) -> Indices:
    """Return the indices of the `count` largest `values`, faster than `argpartition` alone."""
    sample = values[::_SAMPLE_STRIDE]
    rank = min(2 * count // _SAMPLE_STRIDE + 1, len(sample))
    candidates = (values >= np.partition(sample, -rank)[-rank]).nonzero()[0]
    if len(candidates) < count:
        candidates = np.arange(len(values))
    return np.asarray(candidates[values[candidates].argpartition(-count)[-count:]])


def _infer(request: Any, inputs: object) -> None:
    """Run `request`. `inputs` is passed only to keep the memory that it is bound to alive."""
    # The Python subclass would spend longer on dispatching no inputs than a small graph runs.
    super(openvino.InferRequest, request).infer({}, share_outputs=True, decode_strings=False)


def _run_gated(
    launch: Launch,
    gate: Floats,
    input_pairs: Sequence[tuple[NDArray[Any], NDArray[Any]]],
    output_pairs: Sequence[tuple[NDArray[Any], NDArray[Any]]],
) -> None:
    """Run a one-row graph where `gate` is nonzero. A pair is a batch and its one-row buffer."""
    for row in gate.nonzero()[0]:
        for batch, buffer in input_pairs:
            buffer[0] = batch[row]
        launch()
        for batch, buffer in output_pairs:
            batch[row] = buffer[0]


def _normalize_before_transposing(model: Any) -> None:
    """Subtract an image's mean and scale it along whole rows of pixels, with the same result.

    As exported, the image would be reordered twice: to planes for these steps, and back.
    """
    for node in model.get_ordered_ops():
        if node.get_type_name() != "Multiply":
            continue
        chain = [node]
        while len(chain) < 5 and chain[-1].get_input_size():
            chain.append(chain[-1].input_value(0).get_node())
        type_names = [link.get_type_name() for link in chain]
        if type_names != ["Multiply", "Subtract", "Transpose", "Convert", "Parameter"]:
            continue
        constants = [link.input_value(1).get_node() for link in chain[:2]]
        if any(
            constant.get_type_name() != "Constant" or list(constant.shape) != [1, 3, 1, 1]
            for constant in constants
        ):
            continue
        shape = list(chain[-1].shape)
        rows = ops.convert(ops.reshape(chain[-1], [*shape[:2], -1], False), "f32")
        scale, mean = (np.tile(constant.data.ravel(), shape[2]) for constant in constants)
        pixels = ops.reshape(ops.multiply(ops.subtract(rows, mean), scale), shape, False)
        node.output(0).replace(ops.transpose(pixels, _TO_CHANNELS_FIRST).output(0))
