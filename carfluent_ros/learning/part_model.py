"""The part network and the And-Or graph, trained together on the graph's own scores."""

from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from carfluent_ros.aog.crop import CELL_PX, GRID_SIZE
from carfluent_ros.learning.backbone import Backbone, autocast
from carfluent_ros.learning.graph_weights import AogParameters
from carfluent_ros.learning.models.aog.placement import compute_placement_costs, find_peaks
from carfluent_ros.learning.models.aog.scoring import (
    NOMINAL_CENTRE,
    compute_car_logits,
    compute_responses,
    regress_boxes,
    sample_cells,
    score_bodies,
    score_terminals,
)
from carfluent_ros.learning.models.aog.structure import TERMINAL_COUNT, list_cells
from carfluent_ros.learning.models.aog.weights import AogWeights
from carfluent_ros.learning.targets import Targets
from carfluent_ros.vocabulary import ACTIVE, DOORS, PANELS, PARTS, VIEWS

CHANNELS = 80

# Photos are nearly all of closed cars, so "a photo means closed" would fit them, and the network
# would miss real open doors. Adding that prior to the logits leaves nothing to gain by learning
# it: only a photo that looks clearly open is still penalised. Hoods and trunks get no prior: real
# open ones are easy to find, and many things in a street resemble one.
_OPEN_IN_PHOTO_LOGITS = [-1.5 if part in DOORS else 0.0 for part in PANELS]
_MASKED_LOGIT = -1e4
_TERMINALS = (len(PARTS), TERMINAL_COUNT)
_GRID_CELLS = list_cells((0, 0), GRID_SIZE)


def near(centres: Tensor, std: Tensor, grid: tuple[int, int] = GRID_SIZE) -> Tensor:
    """Return a normalised Gaussian over the cells, (..., H * W), for each of `centres` (..., 2)."""

    def compute_marginal(axis: int) -> Tensor:
        offsets = torch.arange(grid[axis], device=centres.device) - centres[..., axis, None]
        return (-0.5 * (offsets / std[..., axis, None]) ** 2).softmax(-1)

    return (compute_marginal(1)[..., :, None] * compute_marginal(0)[..., None, :]).flatten(-2)


def part_network(*, pretrained: bool) -> Backbone:
    return Backbone(stride=CELL_PX, channels=CHANNELS, context=True, pretrained=pretrained)


class PartModel(nn.Module):
    def __init__(self, backbone: nn.Module) -> None:
        """`backbone` maps crops to features (N, `CHANNELS`, H, W)."""
        super().__init__()
        self.backbone = backbone
        self.graph = AogParameters(CHANNELS)

    def forward(
        self, images: Tensor | tuple[Tensor, Tensor], targets: Targets
    ) -> dict[str, Tensor]:
        """Return each Or-node's cross-entropy, given the labelled body cell, and the box error."""
        with autocast(targets.body.device):
            features = self.backbone(images).float().permute(0, 2, 3, 1)
        weights = self.graph.build_weights()
        terminals = self.graph.match_terminals(targets)
        body_cells = _round_to_cells(targets.body)[:, None]
        # All views share their part templates here, so the responses of one view serve all.
        responses = compute_responses(weights, features, torch.zeros_like(targets.types)[:, None])
        status_scores = score_statuses(weights, features, responses, body_cells)
        # Crops without a car have their body at the anchor, so its offset must not count here.
        anchor = NOMINAL_CENTRE.to(features.device)[None]
        body_scores = score_bodies(weights, sample_cells(features, body_cells), anchor)
        return {
            **_compute_root_losses(weights, body_scores[..., 0], status_scores, targets),
            "body": 0.3 * _compute_body_loss(weights, features, targets),
            "status": 8 * _compute_status_loss(status_scores, targets),
            "place": _compute_position_loss(weights, responses, body_cells, terminals, targets),
            "box": 4 * _compute_box_loss(weights, features, terminals, targets),
        }


def score_statuses(
    weights: AogWeights, features: Tensor, responses: Tensor, body_cells: Tensor
) -> Tensor:
    """Return the score (N, V, P, 3) of each status at its best cell, for `body_cells` (N, 1, 2).

    `responses` (H, W, N * P * K) is that of the part templates, which all views must share.
    """
    views = torch.arange(len(VIEWS), device=features.device).expand(len(features), -1)
    body_cells = body_cells.expand(-1, len(VIEWS), -1)
    with torch.no_grad():
        column_costs, row_costs = compute_placement_costs(
            weights, views.T, body_cells.transpose(0, 1)
        )
        peaks = [
            find_peaks(responses - view_column_costs - view_row_costs, 1).view(
                -1, *_TERMINALS, 1, 2
            )
            for view_column_costs, view_row_costs in zip(column_costs, row_costs, strict=True)
        ]
    cells = torch.stack(peaks, dim=1)
    scores = score_terminals(weights, views, body_cells, cells, sample_cells(features, cells))
    inactive = scores[..., 0, 0]
    active = scores[..., 1:, 0].amax(-1)
    return torch.stack([inactive, active, weights.occluded_bias[views]], dim=-1)


def _round_to_cells(positions: Tensor) -> Tensor:
    return positions.round().clamp(min=0).minimum(positions.new_tensor(GRID_SIZE) - 1)


def _compute_masked_mean(losses: Tensor, mask: Tensor) -> Tensor:
    return (losses * mask).sum() / mask.sum().clamp(min=1)


def _get_view_weights(view_scores: Tensor, targets: Targets) -> Tensor:
    """Return the labelled view probabilities (N, V), or else the softmax of `view_scores`."""
    is_labelled = targets.views.sum(-1, keepdim=True) > 0
    return targets.views.where(is_labelled, view_scores.detach().softmax(-1))


def _compute_root_losses(
    weights: AogWeights, body_scores: Tensor, status_scores: Tensor, targets: Targets
) -> dict[str, Tensor]:
    """The view is learned twice: by the whole parse, and by the body, which prunes views."""
    by_body = body_scores.amax(-1)
    by_parse = by_body + status_scores.amax(-1).sum(-1)
    view_losses = -(targets.views * (by_body.log_softmax(-1) + by_parse.log_softmax(-1))).sum(-1)
    type_scores = torch.einsum("nv,nvt->nt", _get_view_weights(by_body, targets), body_scores)
    type_losses = functional.cross_entropy(
        type_scores, targets.types.clamp(min=0), reduction="none"
    )
    car_logits = compute_car_logits(weights, by_parse.amax(-1))
    return {
        "view": 0.5 * _compute_masked_mean(view_losses, targets.views.sum(-1) > 0),
        "type": 0.3 * _compute_masked_mean(type_losses, targets.types >= 0),
        "car": functional.binary_cross_entropy_with_logits(car_logits, targets.is_car.float()),
    }


def _compute_body_loss(weights: AogWeights, features: Tensor, targets: Targets) -> Tensor:
    """The cross-entropy of the body's cell. The biases are left to the view and type losses."""
    unbiased = replace(weights, body_bias=torch.zeros_like(weights.body_bias))
    scores = score_bodies(unbiased, features.flatten(1, 2), _GRID_CELLS.to(features.device))
    expected = near(targets.body, torch.ones_like(targets.body))
    losses = -(expected * scores.amax((1, 2)).log_softmax(-1)).sum(-1)
    return _compute_masked_mean(losses, targets.is_car)


def _compute_status_loss(status_scores: Tensor, targets: Targets) -> Tensor:
    prior = torch.zeros_like(targets.allowed, dtype=status_scores.dtype)
    prior[~targets.rendered, : len(PANELS), ACTIVE] = prior.new_tensor(_OPEN_IN_PHOTO_LOGITS)
    log_probabilities = (status_scores + prior[:, None]).log_softmax(-1)
    losses = -log_probabilities.masked_fill(~targets.allowed[:, None], _MASKED_LOGIT).logsumexp(-1)
    view_weights = _get_view_weights(status_scores.amax(-1).sum(-1), targets)
    return torch.einsum("nv,nvp->np", view_weights, losses).mean()


def _compute_position_loss(
    weights: AogWeights, responses: Tensor, body_cells: Tensor, terminals: Tensor, targets: Targets
) -> Tensor:
    """The cross-entropy of each part's cell. Without a labelled view, only appearance counts."""
    views = targets.views.argmax(-1)
    column_costs, row_costs = compute_placement_costs(
        weights, views[None], body_cells.transpose(0, 1)
    )
    has_view = targets.views.sum(-1).repeat_interleave(len(PARTS) * TERMINAL_COUNT)
    prior = weights.part_bias[views].flatten() - column_costs[0] - row_costs[0]
    maps = (responses + prior * has_view).flatten(0, 1).T
    scores = maps.reshape(len(views), *_TERMINALS, -1)[targets.located]
    matching = scores.masked_fill(~terminals[targets.located][..., None], _MASKED_LOGIT)
    expected = near(targets.centres, (0.07 * targets.sizes).clamp(min=0.5))[targets.located]
    losses = scores.flatten(1).logsumexp(-1) - (expected * matching.logsumexp(1)).sum(-1)
    return losses.sum() / max(len(losses), 1)


def _compute_box_loss(
    weights: AogWeights, features: Tensor, terminals: Tensor, targets: Targets
) -> Tensor:
    """A box is regressed from a cell near its centre, since a parse seldom finds the exact one."""
    jitter = torch.randn_like(targets.centres) * (0.1 * targets.sizes).clamp(min=0.5)
    cells = _round_to_cells(targets.centres + jitter)
    regression = regress_boxes(weights, sample_cells(features, cells[:, :, None, None]))[..., 0, :]
    sizes = targets.sizes[:, :, None]
    offset_errors = regression[..., :2] - (targets.centres - cells)[:, :, None]
    errors = torch.cat([offset_errors / sizes.clamp(min=2), regression[..., 2:] - sizes.log()], -1)
    return _compute_masked_mean(errors.abs().sum(-1) / 2, terminals)
