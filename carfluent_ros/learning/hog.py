"""The paper's other features: histograms of oriented gradients, as a network with no weights.

Each cell of the crop gets the histograms of a grid of cells around it, at two scales, so that a
template is a filter over that neighbourhood, as in a deformable part model.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from carfluent_ros.aog.crop import CELL_PX

_ORIENTATION_COUNT = 9
_LEVELS = ((2, 5), (6, 5))
"""The side of a histogram's cell, in the graph's cells, and how many of them a template spans."""
_CLIP_VALUE = 0.4
"""Clipping after normalising keeps one strong edge from dominating the histogram."""


class Hog(nn.Module):
    """Maps BGR images (N, 3, height, width), from 0 to 255, to features (N, 450, H, W)."""

    def forward(self, images: Tensor) -> Tensor:
        grey = functional.pad(images.mean(1, keepdim=True) / 255, (1, 1, 1, 1), mode="replicate")
        dx, dy = (
            grey[..., 1:-1, 2:] - grey[..., 1:-1, :-2],
            grey[..., 2:, 1:-1] - grey[..., :-2, 1:-1],
        )
        magnitude = (dx * dx + dy * dy + 1e-8).sqrt()
        angles = (
            torch.arange(_ORIENTATION_COUNT, device=images.device).view(1, -1, 1, 1)
            * math.pi
            / _ORIENTATION_COUNT
        )
        alignment = (dx * angles.cos() + dy * angles.sin()).abs() / magnitude
        # A gradient votes for the bins within one step of its direction.
        min_alignment = math.cos(math.pi / _ORIENTATION_COUNT)
        votes = magnitude * (alignment - min_alignment).relu() / (1 - min_alignment)
        cells = functional.avg_pool2d(votes, CELL_PX)
        return torch.cat([_stack_neighbourhood(cells, *level) for level in _LEVELS], dim=1)


def _average_locally(maps: Tensor, side: int) -> Tensor:
    return functional.avg_pool2d(maps, side + 1, stride=1, padding=side // 2)


def _stack_neighbourhood(cells: Tensor, side: int, span: int) -> Tensor:
    histograms = _average_locally(cells, side)
    energy = _average_locally(histograms.square().sum(1, keepdim=True), 2 * side)
    normalised = (histograms / (2 * (energy + 1e-4).sqrt())).clamp(max=_CLIP_VALUE) * 2
    extent = side * (span - 1)
    padded = functional.pad(normalised, (extent // 2,) * 4)
    spans = [slice(start, start - extent or None) for start in range(0, extent + 1, side)]
    return torch.cat([padded[..., rows, columns] for rows in spans for columns in spans], dim=1)
