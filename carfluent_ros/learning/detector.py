"""The compact Faster R-CNN, made of torchvision's proposal network and RoI head."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.roi_heads import RoIHeads
from torchvision.models.detection.rpn import RegionProposalNetwork
from torchvision.ops import box_area

from carfluent_ros.io.coco import VEHICLE_CLASSES
from carfluent_ros.learning.backbone import Backbone, autocast, separable

STRIDE = 8
CHANNELS = 64
DELTA_WEIGHTS = (10.0, 10.0, 5.0, 5.0)
_ANCHOR_SIZES = (18, 32, 56, 100, 180, 320)
_ANCHOR_HEIGHT_OVER_WIDTH = (0.45, 0.9)
_ROI_SAMPLES = 6
_HIDDEN = 256


def sample_regions(features: Tensor, regions: Tensor, samples: int = _ROI_SAMPLES) -> Tensor:
    """RoIAlign with one sample a bin, as a grid sample, which TensorRT has built in.

    `features` is (1, channels, h, w) and `regions` (n, 4), as fractions of the image.
    Returns (n, channels, samples, samples).
    """
    steps = (torch.arange(samples, device=regions.device) + 0.5) / samples
    along = torch.stack(torch.meshgrid(steps, steps, indexing="xy"), dim=-1).view(1, -1, 2)
    low, high = regions[:, None, :2], regions[:, None, 2:]
    grid = (low + along * (high - low)) * 2 - 1
    pooled = functional.grid_sample(
        features, grid[None], padding_mode="border", align_corners=False
    )
    return pooled[0].transpose(0, 1).reshape(-1, int(features.shape[1]), samples, samples)


class _RegionPool(nn.Module):
    def forward(
        self, features: dict[str, Tensor], proposals: list[Tensor], sizes: list[tuple[int, int]]
    ) -> Tensor:
        each = zip(features["0"].split(1), proposals, sizes, strict=True)
        return torch.cat([sample_regions(f, p / p.new_tensor(s[::-1] * 2)) for f, p, s in each])


class _ProposalHead(nn.Module):
    def __init__(self, anchors: int) -> None:
        super().__init__()
        self.mix = separable(CHANNELS)
        self.objectness, self.deltas = (
            nn.Conv2d(CHANNELS, anchors, 1),
            nn.Conv2d(CHANNELS, 4 * anchors, 1),
        )
        for layer in (self.objectness, self.deltas):
            nn.init.normal_(layer.weight, std=0.01)

    def forward(self, features: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        mixed = self.mix(features[0])
        return [self.objectness(mixed)], [self.deltas(mixed)]


def _in_crowd(candidates: Tensor, crowd: Tensor) -> Tensor:
    low = torch.maximum(candidates[:, None, :2], crowd[:, :2])
    shared = (torch.minimum(candidates[:, None, 2:], crowd[:, 2:]) - low).clamp(min=0).prod(-1)
    inside: Tensor = (shared > 0.45 * box_area(candidates)[:, None]).any(dim=1)
    return inside


class _Proposals(RegionProposalNetwork):  # type: ignore[misc]
    """Doesn't count anchors on a crowd region as background."""

    def assign_targets_to_anchors(self, anchors: list[Tensor], targets: Any) -> Any:
        labels, matched = super().assign_targets_to_anchors(anchors, targets)
        for label, candidates, target in zip(labels, anchors, targets, strict=True):
            label[(label == 0) & _in_crowd(candidates, target["crowd"])] = -1
        return labels, matched


class FasterRcnn(nn.Module):
    def __init__(self, *, pretrained: bool) -> None:
        super().__init__()
        self.backbone = Backbone(
            stride=STRIDE, channels=CHANNELS, context=False, pretrained=pretrained
        )
        anchors = AnchorGenerator((_ANCHOR_SIZES,), (_ANCHOR_HEIGHT_OVER_WIDTH,))
        self.rpn = _Proposals(
            anchors,
            _ProposalHead(anchors.num_anchors_per_location()[0]),
            fg_iou_thresh=0.55,
            bg_iou_thresh=0.35,
            batch_size_per_image=256,
            positive_fraction=0.25,
            pre_nms_top_n={"training": 400, "testing": 768},
            post_nms_top_n={"training": 128, "testing": 64},
            nms_thresh=0.7,
        )
        self.roi_heads = RoIHeads(
            _RegionPool(),
            TwoMLPHead(CHANNELS * _ROI_SAMPLES**2, _HIDDEN),
            FastRCNNPredictor(_HIDDEN, len(VEHICLE_CLASSES) + 1),
            fg_iou_thresh=0.5,
            bg_iou_thresh=0.5,
            batch_size_per_image=64,
            positive_fraction=0.35,
            bbox_reg_weights=DELTA_WEIGHTS,
            score_thresh=0.05,
            nms_thresh=0.5,
            detections_per_img=100,
        )

    def features(self, images: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """The maps that regions are pooled from, and those that propose them: here the same one."""
        maps = [self.backbone(images)]
        return maps, maps

    def pool(self, features: Sequence[Tensor], regions: Tensor) -> Tensor:
        return sample_regions(features[0], regions)

    def vehicles(self, chances: Tensor, deltas: Tensor) -> tuple[Tensor, Tensor]:
        """Its classes are already background, car, truck and bus."""
        return chances, deltas

    def forward(self, images: Tensor, targets: list[dict[str, Tensor]]) -> dict[str, Tensor]:
        """The four losses of Faster R-CNN."""
        with autocast(images.device):
            features = {"0": self.backbone(images).float()}
        batch = ImageList(images, [tuple(images.shape[2:])] * len(images))
        proposals, proposal_losses = self.rpn(batch, features, targets)
        proposals = [p[~_in_crowd(p, t["crowd"])] for p, t in zip(proposals, targets, strict=True)]
        _, region_losses = self.roi_heads(features, proposals, batch.image_sizes, targets)
        return {**proposal_losses, **region_losses}
