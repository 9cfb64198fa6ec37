"""Means of dense maps over the box of each open panel, as matrix products."""

import torch
from torch import Tensor

from carfluent_ros.aog.crop import GRID_SIZE
from carfluent_ros.ops.coverage import COVERAGE_CELLS

_WIDTH, _HEIGHT = GRID_SIZE
_BODY_ROWS = slice(11, 27, 2)
_BODY_COLUMNS = slice(12, 28, 2)
"""With `_BODY_ROWS`, the cells that lie on the car's body in every view."""
_UNBOUNDED = 1e4


def _build_body_motion_matrices() -> tuple[Tensor, Tensor]:
    """Return the least-squares fit (2 * h * w, 6) of an affine flow, and its evaluation."""
    y, x = torch.meshgrid(torch.arange(_HEIGHT), torch.arange(_WIDTH), indexing="ij")
    cells = torch.stack([x, y, torch.ones_like(x)], dim=-1).double()
    body_cells = torch.zeros_like(cells)
    body_cells[_BODY_ROWS, _BODY_COLUMNS] = cells[_BODY_ROWS, _BODY_COLUMNS]
    fit = torch.linalg.pinv(body_cells.flatten(0, 1)).T.contiguous()
    evaluation = cells.flatten(0, 1).T.contiguous()
    return torch.kron(fit, torch.eye(2)).float(), torch.kron(evaluation, torch.eye(2)).float()


def _build_occlusion_edges(length: int) -> tuple[Tensor, Tensor]:
    """Return the lower and upper edges of the occlusion cells; the outer cells are unbounded."""
    edges = torch.linspace(0, length, COVERAGE_CELLS + 1)
    edges[0] = -_UNBOUNDED
    edges[-1] = _UNBOUNDED
    return edges[:-1].clone(), edges[1:].clone()


_BODY_FIT, _BODY_EVALUATION = _build_body_motion_matrices()
_LAST_CELL = torch.tensor([_WIDTH - 1.0, _HEIGHT - 1.0] * 2)
_ROW_INDICES = torch.arange(_HEIGHT).float()
# One row of the flow map holds x², y² of each cell, then x, y of each cell.
_COLUMN_INDICES = torch.arange(_WIDTH).float().repeat_interleave(2).repeat(2)
_SUM_BY_CHANNEL = torch.cat(
    [torch.tensor([[1.0, 0, 0]]).repeat(2 * _WIDTH, 1), torch.eye(3)[1:].repeat(_WIDTH, 1)]
)
_IS_SPEED = torch.tensor([True, False, False])
_OCCLUSION_X_EDGES = _build_occlusion_edges(_WIDTH)
_OCCLUSION_Y_EDGES = _build_occlusion_edges(_HEIGHT)


def compute_local_flow(flow: Tensor, boxes: Tensor) -> Tensor:
    """Return the speed, x and y (N, B, 3) of each box, relative to the body's affine motion.

    The speed is a root mean square, because often only the edge of a panel has texture.

    Args:
        flow: (N, h, w, 2) in cells.
        boxes: (N, B, 4) in cells. Every cell that a box touches has the same weight.
    """
    flat_flow = flow.reshape(-1, _HEIGHT * _WIDTH * 2)
    residual = flat_flow - flat_flow @ _BODY_FIT @ _BODY_EVALUATION
    residual = residual.reshape(-1, _HEIGHT, _WIDTH * 2)
    x1, y1, x2, y2 = torch.minimum(boxes.relu(), _LAST_CELL).floor().split([1] * 4, dim=2)
    row_weights = _get_uniform_weights(_ROW_INDICES, y1, y2)
    column_weights = _get_uniform_weights(_COLUMN_INDICES, x1, x2)
    column_means = row_weights @ torch.cat([residual * residual, residual], dim=2)
    means = (column_means * column_weights) @ _SUM_BY_CHANNEL
    return torch.where(_IS_SPEED, means.relu().sqrt(), means)


def compute_occluded_fractions(crop_occlusion: Tensor, boxes: Tensor) -> Tensor:
    """Return the mean (N, B, 1) of `crop_occlusion` (N, 16, 16) over `boxes` (N, B, 4) in cells.

    Outside the crop, the nearest border value applies.
    """
    x1, y1, x2, y2 = boxes.split([1] * 4, dim=2)
    row_weights = _get_overlap_weights(_OCCLUSION_Y_EDGES, y1, y2)
    column_weights = _get_overlap_weights(_OCCLUSION_X_EDGES, x1, x2)
    return (row_weights @ crop_occlusion * column_weights).sum(dim=2, keepdim=True)


def _get_uniform_weights(indices: Tensor, first: Tensor, last: Tensor) -> Tensor:
    inside = (torch.minimum(indices - first, last - indices) + 1).clamp(0, 1)
    return inside / ((last - first).relu() + 1)


def _get_overlap_weights(edges: tuple[Tensor, Tensor], low: Tensor, high: Tensor) -> Tensor:
    overlap = torch.minimum(high, edges[1]) - torch.maximum(low, edges[0])
    return overlap.relu() / (high - low).clamp(min=1e-6)
