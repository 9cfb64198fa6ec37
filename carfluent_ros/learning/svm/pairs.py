"""Latent relabelling and loss-augmented inference in two frames, by belief propagation.

Row 0 of every tensor is the later frame, and row 1 the earlier one.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from carfluent_ros.learning.models.aog.propagation import (
    Beliefs,
    ParseTree,
    Potentials,
    compute_temporal_potentials,
    run_loopy_bp,
)
from carfluent_ros.learning.models.aog.proposals import compute_proposals
from carfluent_ros.learning.models.aog.structure import IMPOSSIBLE, PROPOSAL_TERMINAL
from carfluent_ros.learning.models.aog.weights import AogWeights
from carfluent_ros.learning.svm.loss import LOSS, StateMasks, StructuredLoss
from carfluent_ros.learning.svm.terms import Assignment, score_assignments
from carfluent_ros.vocabulary import PARTS

EXCLUSION_PENALTY = 1e3
"""Too large for a state to be chosen, and small enough to keep float32 sums accurate."""
_PART_INDICES = torch.arange(len(PARTS))


@dataclass(frozen=True)
class ProposalMasks:
    """A subset of the proposals of N frames."""

    bodies: Tensor
    """(N, B)"""
    parts: Tensor
    """(N, P, M)"""


def label_proposals(
    tree: ParseTree, losses: Sequence[StructuredLoss]
) -> tuple[ProposalMasks, ProposalMasks]:
    """Return the true and the wrong proposals. A part with no true proposal is unlabelled."""

    def look_up(masks: Sequence[StateMasks]) -> list[Tensor]:
        rows = [
            (
                mask.views[tree.views[row]],
                mask.contains_bodies(tree.body_cells[row]),
                mask.contains_parts(PROPOSAL_TERMINAL, tree.cells[row]),
            )
            for row, mask in enumerate(masks)
        ]
        return [torch.stack(column) for column in zip(*rows, strict=True)]

    true_views, true_bodies, true_parts = look_up([loss.true for loss in losses])
    wrong_views, wrong_bodies, wrong_parts = look_up([loss.wrong for loss in losses])
    is_missed = ~true_parts.any(2, keepdim=True)
    return (
        ProposalMasks(true_views & true_bodies, true_parts | is_missed),
        ProposalMasks(wrong_views | wrong_bodies, wrong_parts & ~is_missed),
    )


@dataclass(frozen=True)
class PairConstraints:
    """J pairs of parses among two frames' proposals: the true pair, and then the negatives."""

    tree: ParseTree
    types: Tensor
    """(2, B): the type of each body proposal."""
    bodies: Tensor
    """(J, 2) indices of body proposals."""
    parts: Tensor
    """(J, 2, P) indices of part proposals."""
    losses: list[float]
    """Of the J - 1 negatives."""

    def score_parses(self, weights: AogWeights, features: Tensor, flow: Tensor) -> Tensor:
        """Return each pair's score (J,), summed over both frames and the temporal edges."""
        potentials = compute_temporal_potentials(weights, self.tree[:1], self.tree[1:], flow)
        scores = potentials.body[0, self.bodies[:, 0], self.bodies[:, 1]]
        edges = potentials.parts[0, _PART_INDICES, self.parts[:, 0], self.parts[:, 1]]
        scores = scores + edges.sum(1)
        for row in range(2):
            assignments = [
                Assignment(
                    view=int(self.tree.views[row, body]),
                    type=int(self.types[row, body]),
                    body_cell=self.tree.body_cells[row, body],
                    terminals=PROPOSAL_TERMINAL[parts],
                    cells=self.tree.cells[row, _PART_INDICES, parts],
                )
                for body, parts in zip(self.bodies[:, row], self.parts[:, row], strict=True)
            ]
            scores = scores + score_assignments(weights, features[row], assignments)
        return scores


def find_pair_constraints(
    weights: AogWeights, features: Tensor, losses: Sequence[StructuredLoss], flow: Tensor
) -> PairConstraints | None:
    """Search two frames' `features` (2, H, W, C), joined by `flow` (1, H, W, 2).

    Returns `None` if a frame has no true body proposal. Scores and losses are summed over the
    frames, which ranks parses as their means do.
    """
    proposals = compute_proposals(weights, features)
    true, wrong = label_proposals(proposals.tree, losses)
    if not true.bodies.any(1).all():
        return None
    true_types = torch.stack([loss.true.types for loss in losses])[:, None]
    body_scores, types = proposals.type_scores.where(true_types, IMPOSSIBLE).max(2)
    tree = replace(proposals.tree, body_scores=body_scores)
    forward = compute_temporal_potentials(weights, tree[:1], tree[1:], flow)
    potentials = Potentials(
        torch.cat([forward.body, forward.body.mT]), torch.cat([forward.parts, forward.parts.mT])
    )

    def compute_beliefs(allowed: ProposalMasks) -> Beliefs:
        restricted = replace(
            tree,
            body_scores=tree.body_scores - EXCLUSION_PENALTY * ~allowed.bodies,
            part_scores=tree.part_scores - EXCLUSION_PENALTY * ~allowed.parts[:, :, None],
        )
        return run_loopy_bp(restricted, restricted[[1, 0]], potentials)

    unrestricted = compute_beliefs(_allow_all(wrong))
    beliefs = [compute_beliefs(true), unrestricted] + [
        compute_beliefs(_force_errors(unrestricted, wrong, rows)) for rows in ([0], [1], [0, 1])
    ]
    bodies = torch.stack([belief.body.argmax(1) for belief in beliefs])
    parts = torch.stack([belief.parts.argmax(2) for belief in beliefs])
    rows = torch.arange(2)
    is_wrong = wrong.bodies[rows, bodies] | wrong.parts[rows[:, None], _PART_INDICES, parts].any(2)
    return PairConstraints(tree, types, bodies, parts, (LOSS * is_wrong[1:].sum(1)).tolist())


def _force_errors(beliefs: Beliefs, wrong: ProposalMasks, rows: list[int]) -> ProposalMasks:
    """Allow every proposal, except that in each of `rows` the cheapest error is forced."""
    allowed = _allow_all(wrong)
    for row in rows:
        body_error = beliefs.body[row].where(wrong.bodies[row], IMPOSSIBLE).max()
        part_error, part = beliefs.parts[row].where(wrong.parts[row], IMPOSSIBLE).amax(1).max(0)
        if body_error > part_error:
            allowed.bodies[row] = wrong.bodies[row]
        elif wrong.parts[row].any():
            allowed.parts[row, part] = wrong.parts[row, part]
    return allowed


def _allow_all(masks: ProposalMasks) -> ProposalMasks:
    return ProposalMasks(torch.ones_like(masks.bodies), torch.ones_like(masks.parts))
