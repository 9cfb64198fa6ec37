"""The scores of the graph's nodes within one frame. Inference and training both use these.

`features` is always channels-last: (N, H, W, C).
"""

import torch
from torch import Tensor

from carfluent_ros.aog.crop import GRID_SIZE, get_nominal_centre
from carfluent_ros.learning.models.aog.structure import (
    BODY_CELLS,
    BODY_ORIGIN,
    BODY_RANGE,
)
from carfluent_ros.learning.models.aog.weights import AogWeights

NOMINAL_CENTRE = torch.tensor(get_nominal_centre(), dtype=torch.float32)
"""The body's anchor."""
_LOG_BOX_SIZE_RANGE = (-2.0, 4.0)
_CXCYWH_TO_XYXY = torch.tensor([[1, 0, 1, 0], [0, 1, 0, 1], [-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5]])


def compute_axis_cost(offsets: Tensor, linear: Tensor, quadratic: Tensor) -> Tensor:
    """Return the deformation cost of `offsets` along one axis. The arguments broadcast."""
    return offsets * (linear + quadratic * offsets)


def compute_deformation_cost(offsets: Tensor, deformation: Tensor) -> Tensor:
    """Return the cost (...) of `offsets` (..., 2) under the weights `deformation` (..., 4)."""
    return compute_axis_cost(offsets, deformation[..., 0::2], deformation[..., 1::2]).sum(-1)


def select_rows(values: Tensor, indices: Tensor) -> Tensor:
    """Return `values[n, indices[n, j]]` as (N, J, D), for `values` (N, I, D) and `indices` (N, J).

    It copies whole vectors, which is several times faster than an element-wise gather.
    """
    row_starts = torch.arange(values.shape[0], device=values.device)[:, None] * values.shape[1]
    return values.flatten(0, 1)[indices + row_starts]


def sample_cells(maps: Tensor, cells: Tensor) -> Tensor:
    """Return the vectors (N, ..., D) of `maps` (N, H, W, D) at the whole `cells` (N, ..., 2)."""
    indices = cells @ torch.tensor([[1.0], [GRID_SIZE[0]]], device=cells.device)
    vectors = select_rows(maps.flatten(1, 2), indices.flatten(1).long())
    return vectors.reshape(*cells.shape[:-1], maps.shape[3])


def score_bodies(weights: AogWeights, cell_features: Tensor, cells: Tensor) -> Tensor:
    """Return the body's score (N, V, T, J) under each view and type at J cells.

    `cell_features` is (N, J, C), and `cells` is (J, 2).
    """
    templates = (weights.view_templates[:, None] + weights.type_templates).flatten(0, 1)
    offsets = cells - NOMINAL_CENTRE.to(cells.device)
    costs = compute_deformation_cost(offsets, weights.body_deformation)
    scores = templates @ cell_features.transpose(1, 2) + (weights.body_bias.reshape(-1, 1) - costs)
    return scores.reshape(-1, *weights.body_bias.shape, scores.shape[2])


def score_body_range(weights: AogWeights, features: Tensor) -> Tensor:
    """Return the body's score (N, V, T, R) at each of `BODY_CELLS`."""
    left, top = BODY_ORIGIN
    width, height = BODY_RANGE
    window = features[:, top : top + height, left : left + width]
    return score_bodies(weights, window.flatten(1, 2), BODY_CELLS)


def compute_responses(weights: AogWeights, features: Tensor, views: Tensor) -> Tensor:
    """Return the response (H, W, N * S * P * K) of the part templates of `views` (N, S)."""
    templates = weights.part_templates[views].flatten(1, 3)
    responses = features.flatten(1, 2) @ templates.transpose(1, 2)
    return responses.transpose(0, 1).reshape(*GRID_SIZE[::-1], -1)


def score_terminals(
    weights: AogWeights, views: Tensor, body_cells: Tensor, cells: Tensor, cell_features: Tensor
) -> Tensor:
    """Return appearance plus bias minus deformation, (N, B, P, K, J), for J cells per terminal.

    The B bodies have `views` (N, B) and `body_cells` (N, B, 2). `cells` is (N, B, P, K, J, 2) and
    `cell_features` is (N, B, P, K, J, C); their second axis may be 1 instead of B.
    """
    appearance = (weights.part_templates[views].unsqueeze(4) * cell_features).sum(-1)
    anchors = weights.anchors.unsqueeze(3)[views] + body_cells.reshape(*views.shape, 1, 1, 1, 2)
    costs = compute_deformation_cost(cells - anchors, weights.deformation.unsqueeze(3)[views])
    return appearance + weights.part_bias.unsqueeze(3)[views] - costs


def regress_boxes(weights: AogWeights, cell_features: Tensor) -> Tensor:
    """Return each box's offset and log size (N, P, K, J, 4) from features (N, P, K, J, C)."""
    return cell_features @ weights.box_weights.transpose(2, 3) + weights.box_bias.unsqueeze(2)


def decode_boxes(regression: Tensor, cells: Tensor) -> Tensor:
    """Return boxes (..., 4) in cells from `regress_boxes`' output at `cells` (..., 2)."""
    offsets, log_sizes = regression.split([2, 2], dim=-1)
    sizes = log_sizes.clamp(*_LOG_BOX_SIZE_RANGE).exp()
    return torch.cat([cells + 0.5 + offsets, sizes], dim=-1) @ _CXCYWH_TO_XYXY


def compute_car_logits(weights: AogWeights, root_scores: Tensor) -> Tensor:
    """Return the logit that a crop shows a car, from the score of its best parse."""
    return weights.root_calibration[:1] * root_scores + weights.root_calibration[1:]
