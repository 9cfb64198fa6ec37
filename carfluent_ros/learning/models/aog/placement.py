"""Dynamic programming over part positions: distance transforms and peak search.

Maps have their spatial axes first. The terminals come last, as one axis L, so that every
operation vectorises across them.
"""

import torch
from torch import Tensor

from carfluent_ros.aog.crop import GRID_SIZE
from carfluent_ros.learning.models.aog.scoring import compute_axis_cost
from carfluent_ros.learning.models.aog.structure import (
    BODY_CELLS,
    BODY_ORIGIN,
    BODY_RANGE,
    IMPOSSIBLE,
)
from carfluent_ros.learning.models.aog.weights import AogWeights

PEAK_SUPPRESSION_RADIUS = 2

_RANGE_CENTRE = BODY_CELLS.mean(0).reshape(1, 1, 2)


def compute_placement_costs(
    weights: AogWeights, views: Tensor, body_cells: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the deformation costs of every column (G, 1, W, L) and every row (G, H, 1, L).

    The G groups of J bodies have `views` (G, J) and `body_cells` (G, J, 2). L is J * P * K.
    """
    by_axis = (2, views.shape[0], 1, -1)

    def select_views(values: Tensor) -> Tensor:
        return values.flatten(1, 2).permute(2, 0, 1)[:, views]

    anchors = select_views(weights.anchors) + body_cells.permute(2, 0, 1)[..., None]
    linear = select_views(weights.deformation[..., 0::2]).reshape(by_axis)
    quadratic = select_views(weights.deformation[..., 1::2]).reshape(by_axis)
    positions = torch.arange(max(GRID_SIZE), dtype=torch.float32, device=views.device)
    costs = compute_axis_cost(positions[:, None] - anchors.reshape(by_axis), linear, quadratic)
    return costs[0, :, None, : GRID_SIZE[0]], costs[1, :, : GRID_SIZE[1], None]


def compute_distance_transform(weights: AogWeights, responses: Tensor, views: Tensor) -> Tensor:
    """Return each terminal's best response minus deformation (R, L) at each of `BODY_CELLS`.

    `responses` is (H, W, L), with the P * K terminals of each of `views` (J,) along L.

    The cost is separable, so there is one pass per axis. It is also quadratic, so moving the body
    away from the centre of its range changes it by a linear function of the part's position.
    """
    column_costs, row_costs = compute_placement_costs(weights, views[None], _RANGE_CENTRE)
    x_slopes, x_intercepts = _linearize_body_shift(weights, views, axis=0)
    y_slopes, y_intercepts = _linearize_body_shift(weights, views, axis=1)
    by_column = _maximize_linear(responses - column_costs[0] - row_costs[0], GRID_SIZE[1], y_slopes)
    best = _maximize_linear(by_column, GRID_SIZE[0], x_slopes)
    return (best + x_intercepts + y_intercepts[:, None]).flatten(0, 1)


def _linearize_body_shift(weights: AogWeights, views: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """Return the slopes and intercepts (body positions along `axis`, L) of the change in score."""
    body_positions = torch.arange(BODY_RANGE[axis])[:, None, None] + BODY_ORIGIN[axis]
    centre = BODY_ORIGIN[axis] + (BODY_RANGE[axis] - 1) / 2
    anchors = weights.anchors[..., axis].flatten(1)
    linear = weights.deformation[..., 2 * axis].flatten(1)
    quadratic = weights.deformation[..., 2 * axis + 1].flatten(1)
    shifts = body_positions.float() - centre
    slopes = 2 * quadratic * shifts
    intercepts = shifts * (linear - quadratic * (2 * (anchors + centre) + shifts))
    return slopes.index_select(1, views).flatten(1), intercepts.index_select(1, views).flatten(1)


def _maximize_linear(scores: Tensor, length: int, slopes: Tensor) -> Tensor:
    """Return `max_i scores[i, j] + i * slopes[k]` as (J, K, L), from (`length`, J, L) and (K, L).

    This is Horner's scheme in the max-plus algebra. It is unrolled, so that back ends fuse it and
    never store the (`length`, J, K, L) broadcast.
    """
    *slices, best = torch.split(scores.unsqueeze(2), [1] * length)
    for score_slice in reversed(slices):
        best = torch.maximum(best + slopes, score_slice)
    return best.flatten(0, 1)


def find_peaks(scores: Tensor, peak_count: int) -> Tensor:
    """Return the best cells (L, `peak_count`, 2) of the maps `scores` (H, W, L), best first.

    No peak is within `PEAK_SUPPRESSION_RADIUS` cells of a better one on both axes.
    """
    columns, rows = _list_positions(scores.device)
    coordinates = []
    for rank in range(peak_count):
        column_indices = scores.amax(0, keepdim=True).argmax(1, keepdim=True)
        column_scores = scores.gather(1, column_indices.expand(GRID_SIZE[1], -1, -1))
        x = column_indices.float()
        y = column_scores.argmax(0, keepdim=True).float()
        coordinates += [x, y]
        if rank + 1 < peak_count:
            near_x = ((columns - x).abs() <= PEAK_SUPPRESSION_RADIUS).float()
            near_y = ((rows - y).abs() <= PEAK_SUPPRESSION_RADIUS).float()
            scores = scores + near_x * (near_y * IMPOSSIBLE)
    return torch.cat(coordinates).flatten(1).T.reshape(-1, peak_count, 2)


def _list_positions(device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the x of every column (1, W, 1) and the y of every row (H, 1, 1)."""
    columns = torch.arange(GRID_SIZE[0], dtype=torch.float32, device=device)
    rows = torch.arange(GRID_SIZE[1], dtype=torch.float32, device=device)
    return columns.reshape(1, -1, 1), rows.reshape(-1, 1, 1)
