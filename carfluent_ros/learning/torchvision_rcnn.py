"""Any of torchvision's Faster R-CNNs, in the shape that the exporter takes."""

import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import safetensors
import torch
import torchvision
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models.detection import FasterRCNN

from carfluent_ros.errors import InputError
from carfluent_ros.learning.detector import sample_regions

COCO_CLASSES = (3, 8, 6)
"""Car, truck and bus among the outputs of torchvision's COCO weights."""
_PROBE_PX = 256


class TorchvisionRcnn(nn.Module):
    """`classes` are the model's outputs for car, truck and bus; 0 for one that it lacks."""

    def __init__(self, model: FasterRCNN, classes: Sequence[int] = COCO_CLASSES) -> None:
        super().__init__()
        self.backbone, self.rpn, self.roi_heads = model.eval().backbone, model.rpn, model.roi_heads
        self._colours = model.transform.image_mean, model.transform.image_std
        count = self.roi_heads.box_predictor.cls_score.out_features
        if not any(classes) or not all(0 <= index < count for index in classes):
            raise InputError(f"the model's classes are 1 to {count - 1}; name its own with --car")
        if self.roi_heads.box_roi_pool.sampling_ratio <= 0:
            raise InputError("adaptive RoI sampling has no fixed shape; set a sampling_ratio")
        self._classes = [0, *classes]
        with torch.no_grad():
            pooled_from, _ = self.features(torch.zeros(1, 3, _PROBE_PX, _PROBE_PX))
        self._strides = [_PROBE_PX // maps.shape[-1] for maps in pooled_from]

    def features(self, images: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """The maps that regions are pooled from, and those that propose them."""
        mean, deviation = (images.new_tensor(each).view(1, 3, 1, 1) for each in self._colours)
        maps = self.backbone((images[:, [2, 1, 0]] / 255 - mean) / deviation)
        maps = {"0": maps} if isinstance(maps, Tensor) else maps
        wanted = self.roi_heads.box_roi_pool.featmap_names
        return [each for name, each in maps.items() if name in wanted], list(maps.values())

    def pool(self, features: Sequence[Tensor], regions: Tensor) -> Tensor:
        """`MultiScaleRoIAlign` with fixed shapes: every level is sampled, and one is kept."""
        own, strides = self.roi_heads.box_roi_pool, self._strides
        sizes = [torch._shape_as_tensor(maps)[[3, 2]].float() for maps in features]
        corner, extent = regions[:, :2], regions[:, 2:] - regions[:, :2]
        side = (extent * sizes[0] * strides[0]).prod(dim=1).sqrt()
        wanted = (own.canonical_level + (side / own.canonical_scale).log2() + 1e-6).floor()
        first, last = (stride.bit_length() - 1 for stride in (strides[0], strides[-1]))
        level = wanted.clamp(first, last) - first
        pooled = []
        for index, (maps, size) in enumerate(zip(features, sizes, strict=True)):
            # Its RoIAlign is the unaligned kind: half a cell off, and never under a cell wide.
            low = corner + 0.5 / size
            area = torch.cat([low, low + torch.maximum(extent, 1 / size)], dim=1)
            samples = sample_regions(maps, area, own.output_size[0] * own.sampling_ratio)
            chosen = (level == index).float().view(-1, 1, 1, 1)
            pooled.append(functional.avg_pool2d(samples, own.sampling_ratio) * chosen)
        return torch.stack(pooled).sum(dim=0)

    def vehicles(self, chances: Tensor, deltas: Tensor) -> tuple[Tensor, Tensor]:
        """From all classes to background, car, truck and bus."""
        present = chances.new_tensor([index > 0 for index in self._classes[1:]])
        own = chances[:, self._classes[1:]] * present
        return torch.cat([1 - own.sum(1, keepdim=True), own], dim=1), deltas[:, self._classes]


def build(name: str, weights: Path | None) -> FasterRCNN:
    """One of torchvision's models, with a file's weights or else its own for COCO."""
    names = torchvision.models.list_models(include="fasterrcnn*")
    if name not in names:
        raise InputError(f"torchvision has no {name}; choose one of {', '.join(names)}")
    if weights is None:
        try:
            return torchvision.models.get_model(name, weights="DEFAULT")
        except OSError as error:
            raise InputError(
                f"can't download its weights ({error}); give a file as --weights"
            ) from error
    state = _read_weights(weights)
    try:
        classes = len(state["roi_heads.box_predictor.cls_score.bias"])
        model = torchvision.models.get_model(name, weights_backbone=None, num_classes=classes)
        model.load_state_dict(state)
    except (KeyError, TypeError, RuntimeError) as error:
        raise InputError(
            f"{weights} is not a state dict of {name}; check the model's name"
        ) from error
    return model


def _read_weights(path: Path) -> Any:
    try:
        if path.suffix.lower() == ".safetensors":
            return load_file(path)
        return torch.load(path, map_location="cpu", weights_only=True)
    except OSError as error:
        raise InputError(f"can't read {path} ({error}); check the path") from error
    except (pickle.UnpicklingError, EOFError, RuntimeError, safetensors.SafetensorError) as error:
        raise InputError(f"{path} holds no plain weights; save the model's state_dict()") from error
