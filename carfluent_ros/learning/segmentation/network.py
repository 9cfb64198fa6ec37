"""The outline network: the part network, fine-tuned on larger crops to show edges."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from carfluent_ros.io.outlines import CODES
from carfluent_ros.learning.backbone import Backbone, autocast, separable
from carfluent_ros.learning.part_model import CHANNELS, near
from carfluent_ros.segmentation.landmarks import GRID_SIZE, LABELS, OWNERS
from carfluent_ros.vocabulary import PixelLabel

FEATURES = 96
_DETAIL = 16
_SPREAD_CELLS = 0.7
_MEMBERS = torch.eye(len(PixelLabel))[LABELS.tolist()]
"""(codes, labels)"""


class _PixelHead(nn.Module):
    """Logits at twice the resolution of the cells, whose edges it takes from the crop."""

    def __init__(self) -> None:
        super().__init__()
        self.narrow = nn.Conv2d(FEATURES, _DETAIL, 1)
        self.detail = nn.Sequential(nn.Conv2d(3, _DETAIL, 4, stride=2, padding=1), nn.ReLU())
        self.merge = nn.Sequential(
            nn.Conv2d(_DETAIL, _DETAIL, 3, padding=1), nn.ReLU(), nn.Conv2d(_DETAIL, CODES, 1)
        )
        self.direct = nn.Conv2d(FEATURES, CODES, 1)

    def forward(self, cells: Tensor, images: Tensor) -> Tensor:
        narrow, direct = (
            functional.interpolate(layer(cells), scale_factor=2.0, mode="bilinear")
            for layer in (self.narrow, self.direct)
        )
        logits: Tensor = direct + self.merge(narrow + self.detail(images / 64 - 2))
        return logits


def _pixel_losses(logits: Tensor, allowed: Tensor) -> dict[str, Tensor]:
    """`allowed` (N, codes, h, w) says what each pixel may be.

    The soft IoU makes a lamp count for as much as the body.
    """
    chances = logits.float().permute(0, 2, 3, 1).softmax(-1).flatten(0, 2)
    agreeing = chances * allowed.permute(0, 2, 3, 1).flatten(0, 2)
    right = agreeing.sum(-1, keepdim=True) + 1e-8
    members = _MEMBERS.to(logits.device)
    found, wanted = chances @ members, (agreeing / right).detach() @ members
    # Where a label is only guessed at, agreeing with the guess must earn nothing.
    known = (wanted - 0.5).abs() > 0.499
    found, wanted = found * known, wanted * known
    shared = (found * wanted).sum(0)
    union = (found + wanted).sum(0) - shared
    return {"pixels": -2 * right.log().mean(), "iou": 2 - 2 * ((shared + 1) / (union + 1)).mean()}


def unpacked(allowed: Tensor) -> Tensor:
    """Outline masks (N, H, W) to (N, codes, H, W)."""
    places = torch.arange(CODES, dtype=allowed.dtype, device=allowed.device)
    return (allowed[:, None] >> places[:, None, None]) & 1 == 1


class OutlineNetwork(nn.Module):
    """Gives a crop's cells, and the logits of its pixels' codes at half its resolution."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone = backbone
        self.widen = nn.Sequential(
            nn.Conv2d(CHANNELS, FEATURES, 1, bias=False), nn.BatchNorm2d(FEATURES), nn.ReLU()
        )
        self.refine, self.pixels = separable(FEATURES), _PixelHead()

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        cells = self.widen(self.backbone(images))
        cells = cells + self.refine(cells)
        return cells, self.pixels(cells, images)


class ByLabel(nn.Module):
    """As it is exported: with each label's log chance in place of the codes' logits."""

    def __init__(self, network: OutlineNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        cells, logits = self.network(images)
        chances = functional.conv2d(logits.softmax(1), _MEMBERS.T[..., None, None])
        return cells, (chances + 1e-6).log()


class OutlineModel(nn.Module):
    """With a template for each landmark, whose score is its log odds against being absent."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.network = OutlineNetwork(backbone)
        self.templates = nn.Linear(FEATURES, len(OWNERS))
        self.templates.bias.data.fill_(-8)

    def forward(
        self, images: Tensor, allowed: Tensor, cells: Tensor, marked: Tensor
    ) -> dict[str, Tensor]:
        """`cells` (N, landmarks, 2) are NaN where absent, and count in the `marked` crops."""
        with autocast(images.device):
            features, logits = self.network(images)
        # In this order the gradient stays channels-last, as the layers want it.
        features, cells = features.float().permute(0, 2, 3, 1)[marked].flatten(1, 2), cells[marked]
        scores = self.templates(features).transpose(1, 2)
        wanted = near(cells.nan_to_num(), torch.full_like(cells, _SPREAD_CELLS), GRID_SIZE)
        found = (wanted * scores).sum(-1) * cells[..., 0].isfinite()
        losses = (functional.softplus(scores.logsumexp(-1)) - found).mean(-1)
        return {"landmarks": losses.sum() / len(images), **_pixel_losses(logits, unpacked(allowed))}
