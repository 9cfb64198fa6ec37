"""The online HMMs: the best path through each part's proposals, and through the views."""

import torch
from torch import Tensor

from carfluent_ros.learning.models.aog.propagation import normalize_scores
from carfluent_ros.learning.models.aog.structure import (
    PROPOSAL_STATUS,
    PROPOSAL_VISIBLE,
    STATUS_MASKS,
    VIEW_DISTANCES,
)
from carfluent_ros.learning.models.aog.weights import AogWeights

MAX_JUMP_COST = 1.5
"""A path may jump to a distant proposal more cheaply than it may change status."""
MAX_EVIDENCE = 4.0
"""The bound on one parse's scores, because the network is sometimes confident and wrong."""
DECORRELATION_TIME_S = 0.1
"""Parses closer in time than this repeat each other's errors, and get a lower weight."""

_TURN_COSTS = 6.0 * VIEW_DISTANCES
_SAME_VISIBLE_STATUS = ((PROPOSAL_STATUS[:, None] == PROPOSAL_STATUS) & PROPOSAL_VISIBLE).float()
_STATUS_PAIRS = 3 * PROPOSAL_STATUS[:, None] + PROPOSAL_STATUS
_MIN_AREA = 1e-6
"""In squared cells. Only the all-zero state of a new row is smaller."""


def score_transitions(weights: AogWeights, previous_boxes: Tensor, boxes: Tensor) -> Tensor:
    """Return the score (..., M, M) of moving from each previous proposal to each current one.

    Both sets of boxes are (..., M, 4), in cells relative to their frame's body.
    """
    old_x1, old_y1, old_x2, old_y2 = previous_boxes.split([1] * 4, dim=-1)
    x1, y1, x2, y2 = boxes.transpose(-1, -2).split([1] * 4, dim=-2)
    old_area = ((old_x2 - old_x1) * (old_y2 - old_y1)).clamp(min=_MIN_AREA)
    area = (x2 - x1) * (y2 - y1)
    overlap_width = (torch.minimum(old_x2, x2) - torch.maximum(old_x1, x1)).relu()
    overlap_height = (torch.minimum(old_y2, y2) - torch.maximum(old_y1, y1)).relu()
    intersection = overlap_width * overlap_height
    differences = (
        0.5 * ((x1 + x2) - (old_x1 + old_x2)),
        0.5 * ((y1 + y2) - (old_y1 + old_y2)),
        0.5 * (area.log() - old_area.log()),
    )
    path_weights = weights.path_weights.split([1] * 7)
    jump_costs: Tensor = path_weights[6] * (1 - intersection / (old_area + area - intersection))
    for index, difference in enumerate(differences):
        linear, quadratic = path_weights[2 * index : 2 * index + 2]
        jump_costs = jump_costs + difference * (linear + quadratic * difference)
    status_costs = weights.status_change.flatten()[_STATUS_PAIRS]
    return -status_costs - jump_costs.clamp(max=MAX_JUMP_COST) * _SAME_VISIBLE_STATUS


def run_viterbi_step(scores: Tensor, transitions: Tensor, evidence: Tensor) -> Tensor:
    """Return the best path's score (..., M) into each state, zero for the best state.

    `scores` (..., M) is the previous result, `transitions` is (..., M, M) and `evidence` (..., M).
    """
    return normalize_scores((scores.unsqueeze(-1) + transitions).amax(-2) + evidence)


def compute_view_prior(view_path_scores: Tensor) -> Tensor:
    """Return the score (N, V) of the best path of views into each view in the next parse.

    A flashing lamp can make a back look like a front, which would swap left and right. A car cannot
    turn round between two parses, so that change needs the evidence of many.
    """
    return (normalize_scores(view_path_scores)[..., None] - _TURN_COSTS).amax(1)


def bound_evidence(normalized_scores: Tensor) -> Tensor:
    """Squash scores of at most zero to about `-MAX_EVIDENCE`, which preserves their order."""
    return MAX_EVIDENCE * (normalized_scores / MAX_EVIDENCE).tanh() + 1e-3 * normalized_scores


def compute_evidence_weight(elapsed: Tensor) -> Tensor:
    """Return the weight of a parse that follows the previous one by `elapsed` seconds."""
    return (elapsed / DECORRELATION_TIME_S).clamp(max=1.0)


def compute_status_scores(proposal_scores: Tensor) -> Tensor:
    """Return the best score (..., 3) of each status, from the proposals' scores (..., M)."""
    return (proposal_scores.unsqueeze(-1) + STATUS_MASKS.T).amax(-2)


def center_boxes_on_body(boxes: Tensor, body_cells: Tensor) -> Tensor:
    """Return `boxes` (N, P, M, 4) relative to `body_cells` (N, 2), as the part HMM needs them."""
    return boxes - torch.cat([body_cells, body_cells], dim=1)[:, None, None]
