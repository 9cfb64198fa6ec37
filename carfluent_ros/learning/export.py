"""Export of trained networks as ONNX graphs, and restoration of their weights from those graphs.

The graphs hold no RoiAlign, NMS or data-dependent shape. Their weights keep torch's names and are
not folded together, so that a bundle can be fine-tuned; back ends fold them on loading.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn

from carfluent_ros.aog.crop import CROP_SIZE
from carfluent_ros.errors import InputError
from carfluent_ros.imaging.patches import PATCH_PX, PATCH_SIZE
from carfluent_ros.learning.detector import FasterRcnn
from carfluent_ros.learning.models.tracing import trace_module
from carfluent_ros.learning.torchvision_rcnn import TorchvisionRcnn
from carfluent_ros.runtime import bundle

_MIN_FLOAT16_WEIGHT_COUNT = 1024
_FLOAT16_MAX = np.finfo(np.float16).max
_FLOAT16_SUFFIX = ".half"
_EXAMPLE_IMAGE_SIZE = (384, 256)


class _ModelFunction(nn.Module):
    """Runs `function`, which uses `model`. Initializers are named `model.<parameter name>`."""

    def __init__(self, model: nn.Module, function: Callable[..., Any]) -> None:
        super().__init__()
        self.model = model
        self._function = function

    def forward(self, *inputs: Tensor) -> Any:
        return self._function(*inputs)


def _to_channels_first(images: Tensor) -> Tensor:
    """Convert uint8 BGR `images` (N, H, W, 3) to float32 (N, 3, H, W)."""
    return images.float().permute(0, 3, 1, 2)


def _make_example_image(size: tuple[int, int]) -> Tensor:
    """Return uint8 zeros (1, height, width, 3) for `size` (width, height)."""
    return torch.zeros(1, *size[::-1], 3, dtype=torch.uint8)


def export_features(
    network: nn.Module, size: tuple[int, int] = CROP_SIZE, outputs: Sequence[str] = ("features",)
) -> bytes:
    """Return the graph of `network` from `crop`, of `size` (width, height), to `outputs`."""
    module = _ModelFunction(network, lambda crop: network(_to_channels_first(crop)))
    return _to_onnx(module, {"crop": _make_example_image(size)}, outputs)


def export_lamps(network: Any) -> bytes:
    """Return the graph of a `LampModel` from the patches `now` and `before` to `maps` and `whole`.

    Logarithms of pixel values come from a lookup table, which is faster and exact.
    """
    table = network.logarithm(torch.arange(256.0))

    def compare_patches(*patches: Tensor) -> Any:
        # TensorRT can only cast uint8 to float. OpenVINO would reorder the pixels before each
        # operation, unless they are flattened.
        now, before = (table[patch.float().flatten(1).int()] for patch in patches)
        images = (flat.view(-1, PATCH_PX, PATCH_PX, 3) for flat in (now, now - before))
        return network.from_logarithms(*(image.permute(0, 3, 1, 2) for image in images))

    patches = {name: _make_example_image(PATCH_SIZE) for name in ("now", "before")}
    return _to_onnx(_ModelFunction(network, compare_patches), patches, ["maps", "whole"])


def export_brakes(network: nn.Module) -> bytes:
    """Return the graph of `network` from `patch` to the logit `braking` (N, 1)."""
    module = _ModelFunction(network, lambda patch: network(_to_channels_first(patch)))
    return _to_onnx(module, {"patch": _make_example_image(PATCH_SIZE)}, ["braking"])


def export_detector(
    model: FasterRcnn | TorchvisionRcnn,
) -> tuple[bundle.DetectorSpec, dict[str, bytes]]:
    """Return the decoding parameters of `model`, and its two graphs by bundle file name."""
    heads = model.eval().roi_heads

    def run_rpn(image: Tensor) -> list[Tensor]:
        roi_maps, rpn_maps = model.features(_to_channels_first(image))
        objectness, deltas = model.rpn.head(rpn_maps)
        return [*roi_maps, *objectness, *deltas]

    def run_roi_head(*inputs: Tensor) -> tuple[Tensor, Tensor]:
        *roi_maps, regions = inputs
        logits, deltas = heads.box_predictor(heads.box_head(model.pool(roi_maps, regions)))
        return model.vehicles(logits.softmax(-1), deltas.unflatten(1, (-1, 4)))

    image = _make_example_image(_EXAMPLE_IMAGE_SIZE)
    with torch.no_grad():
        roi_maps, rpn_maps = model.features(_to_channels_first(image))
    features = {f"features{level}": maps for level, maps in enumerate(roi_maps)}
    rpn_names = [
        f"{name}{level}" for name in ("objectness", "deltas") for level in range(len(rpn_maps))
    ]
    networks = {
        bundle.PROPOSALS: _to_onnx(
            _ModelFunction(model, run_rpn),
            {"image": image},
            [*features, *rpn_names],
            dynamic_axes={"image": [0, 1, 2]},
        ),
        bundle.REGIONS: _to_onnx(
            _ModelFunction(model, run_roi_head),
            features | {"regions": torch.zeros(5, 4)},
            ["probabilities", "deltas"],
            dynamic_axes={name: [2, 3] for name in features} | {"regions": [0]},
        ),
    }
    spec = bundle.DetectorSpec(
        anchors=[level.tolist() for level in model.rpn.anchor_generator.cell_anchors],
        delta_weights=heads.box_coder.weights,
    )
    return spec, networks


def _to_onnx(
    module: nn.Module,
    inputs: Mapping[str, Tensor],
    output_names: Sequence[str],
    dynamic_axes: Mapping[str, Sequence[int]] | None = None,
) -> bytes:
    """Trace `module` on the example `inputs`. By default, axis 0 of each input is dynamic."""
    model = trace_module(
        module, inputs, output_names, dynamic_axes or {name: [0] for name in inputs}
    )
    _store_weights_as_float16(model.graph)
    return bytes(model.SerializeToString())


def _store_weights_as_float16(graph: onnx.GraphProto) -> None:
    """Replace each large initializer with float16 values and a `Cast` back to float32."""
    for initializer in graph.initializer:
        name = initializer.name
        values = numpy_helper.to_array(initializer)
        is_large = values.ndim > 1 and values.size >= _MIN_FLOAT16_WEIGHT_COUNT
        if values.dtype == np.float32 and is_large and np.abs(values).max() < _FLOAT16_MAX:
            stored_name = name + _FLOAT16_SUFFIX
            initializer.CopyFrom(numpy_helper.from_array(values.astype(np.float16), stored_name))
            cast = helper.make_node("Cast", [stored_name], [name], to=onnx.TensorProto.FLOAT)
            graph.node.insert(0, cast)


def restore(model: nn.Module, *networks: bytes) -> None:
    """Load the weights of `model` from `networks`, exported from the same architecture.

    Raises `InputError` if a weight is missing or has another shape.
    """
    initializers: dict[str, onnx.TensorProto] = {}
    for graph in (onnx.load_from_string(network).graph for network in networks):
        stored = {tensor.name.removesuffix(_FLOAT16_SUFFIX): tensor for tensor in graph.initializer}
        for node in graph.node:  # The exporter stores equal weights once.
            if node.op_type == "Identity" and node.input[0] in stored:
                stored[node.output[0]] = stored[node.input[0]]
        initializers |= {name.removeprefix("model."): tensor for name, tensor in stored.items()}
    for name, weights in model.state_dict().items():
        if not weights.is_floating_point():
            continue
        if name not in initializers or tuple(initializers[name].dims) != weights.shape:
            raise InputError(
                "--from has a network that can't be fine-tuned (converted or HOG): it has no "
                f"{name} of shape {tuple(weights.shape)}; "
                "keep it with --detector-steps 0 or --part-steps 0"
            )
        weights.copy_(torch.tensor(numpy_helper.to_array(initializers[name])))
