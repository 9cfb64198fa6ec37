"""Max-product belief propagation between a frame's parse tree and the previous frame's.

body ────── previous body
 │               │            one loop per part, all through the same two bodies
part ────── previous part
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from carfluent_ros.learning.models.aog.scoring import sample_cells
from carfluent_ros.learning.models.aog.structure import PROPOSAL_VISIBLE
from carfluent_ros.learning.models.aog.weights import AogWeights

BP_ROUND_COUNT = 10
"""On real clips the beliefs converge within six rounds. A round is three small operations."""

_BOTH_VISIBLE = (PROPOSAL_VISIBLE[:, None] & PROPOSAL_VISIBLE).float()
# Occlusion must neither avoid the motion cost nor be penalised by it.
_OCCLUDED_FRACTION_OF_CAP = (1 - _BOTH_VISIBLE) * torch.where(
    PROPOSAL_VISIBLE[:, None] | PROPOSAL_VISIBLE, 0.5, 0.1
)


@dataclass(frozen=True)
class ParseTree:
    """The states of one frame's nodes and their scores."""

    views: Tensor
    """(N, B) indices, best parse first."""
    body_cells: Tensor
    """(N, B, 2)"""
    body_scores: Tensor
    """(N, B), under the best type and with the view's prior."""
    cells: Tensor
    """(N, P, M, 2). The occluded proposal's cell is a placeholder."""
    part_scores: Tensor
    """(N, P, B, M): the score of each part proposal under each body proposal."""

    def __getitem__(self, rows: slice | list[int]) -> "ParseTree":
        return ParseTree(*(column[rows] for column in vars(self).values()))


@dataclass(frozen=True)
class Potentials:
    """The scores of the temporal edges, with this frame's states before the previous frame's."""

    body: Tensor
    """(N, B, B)"""
    parts: Tensor
    """(N, P, M, M)"""


@dataclass(frozen=True)
class Beliefs:
    """Each state's max-marginal score minus that of its node's best state."""

    body: Tensor
    """(N, B)"""
    parts: Tensor
    """(N, P, M)"""


def compute_temporal_potentials(
    weights: AogWeights, tree: ParseTree, previous_tree: ParseTree, flow: Tensor
) -> Potentials:
    """Score the temporal edges. `flow` (N, H, W, 2) leads from this crop to the previous one."""
    body_costs = _compute_motion_costs(
        weights, tree.body_cells, previous_tree.body_cells, sample_cells(flow, tree.body_cells)
    )
    part_flow = sample_cells(flow, tree.cells)
    part_costs = _compute_motion_costs(weights, tree.cells, previous_tree.cells, part_flow)
    view_costs = weights.view_change[tree.views[:, :, None], previous_tree.views[:, None]]
    return Potentials(
        body=-body_costs - view_costs,
        parts=part_costs * -_BOTH_VISIBLE - weights.motion[1:] * _OCCLUDED_FRACTION_OF_CAP,
    )


def _compute_motion_costs(
    weights: AogWeights, cells: Tensor, previous_cells: Tensor, cell_flow: Tensor
) -> Tensor:
    """Return the capped cost (..., J, J) of |l + F(l) - l'|². The arguments are (..., J, 2)."""
    x, y = (cells + cell_flow).split([1, 1], dim=-1)
    previous_x, previous_y = previous_cells.transpose(-1, -2).split([1, 1], dim=-2)
    squared_residuals = (x - previous_x).square() + (y - previous_y).square()
    return torch.minimum(weights.motion[:1] * squared_residuals, weights.motion[1:])


def compute_tree_beliefs(tree: ParseTree) -> Beliefs:
    """Return the exact beliefs within one frame."""
    upward = tree.part_scores.amax(3, keepdim=True)
    body = normalize_scores(tree.body_scores + upward.sum(1).flatten(1))
    return Beliefs(body, (tree.part_scores - upward + body[:, None, :, None]).amax(2))


def run_loopy_bp(
    tree: ParseTree,
    previous_tree: ParseTree,
    potentials: Potentials,
    round_count: int = BP_ROUND_COUNT,
) -> Beliefs:
    """Return the beliefs in `tree` after `round_count` rounds, an even number.

    A round solves one frame's tree exactly and sends messages to the other frame, starting with the
    previous frame. The part nodes are maximised out beforehand, which turns each loop, and the edge
    between the bodies, into one (B, B) factor between the two bodies.
    """
    to_parts = _multiply_max_plus(previous_tree.part_scores, potentials.parts.transpose(2, 3))
    part_factors = _multiply_max_plus(to_parts, tree.part_scores.transpose(2, 3))
    body_factor = (
        previous_tree.body_scores[:, :, None]
        + potentials.body.transpose(1, 2)
        + tree.body_scores[:, None]
    )
    factors = torch.cat([body_factor[:, None], part_factors], dim=1)
    factors_by_round = (factors, factors.transpose(2, 3))
    factor_count, body_count = int(factors.shape[1]), int(factors.shape[2])
    # Sums the other factors' messages, and subtracts the mean to keep the sums bounded.
    sum_others = torch.kron(1 - torch.eye(factor_count), torch.eye(body_count) - 1 / body_count)

    def collect_context(messages: Tensor) -> Tensor:
        return (messages.flatten(1) @ sum_others).reshape(-1, factor_count, body_count, 1)

    messages = torch.cat(
        [previous_tree.body_scores[:, None], previous_tree.part_scores.amax(3)], dim=1
    )
    for round_index in range(round_count - 1):
        previous_context = collect_context(messages)
        messages = (previous_context + factors_by_round[round_index % 2]).amax(2)
    from_body = (collect_context(messages)[:, 1:] + tree.part_scores).amax(2)
    from_previous = (previous_context[:, 1:] + to_parts).amax(2)
    return Beliefs(normalize_scores(messages.sum(1)), normalize_scores(from_body + from_previous))


def normalize_scores(scores: Tensor) -> Tensor:
    """Subtract the maximum along the last axis."""
    return scores - scores.amax(-1, keepdim=True)


def _multiply_max_plus(left: Tensor, right: Tensor) -> Tensor:
    """Return `max_j left[..., i, j] + right[..., j, k]`."""
    return (left.unsqueeze(-1) + right.unsqueeze(-3)).amax(-2)
