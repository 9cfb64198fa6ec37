"""One frame's inference: the best parses of a crop, and the part proposals that they contain."""

import functools
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from carfluent_ros.aog.crop import GRID_SIZE
from carfluent_ros.learning.models.aog.placement import (
    compute_distance_transform,
    compute_placement_costs,
    find_peaks,
)
from carfluent_ros.learning.models.aog.propagation import ParseTree
from carfluent_ros.learning.models.aog.scoring import (
    compute_responses,
    decode_boxes,
    regress_boxes,
    sample_cells,
    score_body_range,
    score_terminals,
    select_rows,
)
from carfluent_ros.learning.models.aog.structure import (
    BODY_CELLS,
    BODY_PROPOSAL_COUNT,
    IMPOSSIBLE,
    PEAKS_PER_TERMINAL,
    TERMINAL_COUNT,
)
from carfluent_ros.learning.models.aog.weights import AogWeights
from carfluent_ros.vocabulary import PARTS

TOP_VIEW_COUNT = 3
"""The cascade places parts only under this many views, those with the best body scores."""
VIEW_SCORE_MARGIN = 7.0
"""A view whose body score is further than this below the best one yields no proposal."""
BODY_SUPPRESSION_RADIUS = 1

_ROOT_SLOTS = torch.arange(TOP_VIEW_COUNT).repeat_interleave(len(BODY_CELLS))
"""(S * R,): for each root state, the index of its view among the S top views."""
_ROOT_CELLS = BODY_CELLS.repeat(TOP_VIEW_COUNT, 1)
_ROOT_COORDINATES = torch.cat(
    [_ROOT_CELLS, (BODY_SUPPRESSION_RADIUS + 1.0) * _ROOT_SLOTS[:, None]], dim=1
)
"""(S * R, 3). The third coordinate puts different views beyond each other's suppression radius."""


@dataclass(frozen=True)
class Proposals:
    """One frame's parse tree, and the per-state results that belief propagation does not need."""

    tree: ParseTree
    view_scores: Tensor
    """(N, V): the body's best score under each view, without the prior."""
    type_scores: Tensor
    """(N, B, T)"""
    boxes: Tensor
    """(N, P, M, 4) in cells from the crop's corner. The occluded proposal's is a placeholder."""


def compute_proposals(
    weights: AogWeights, features: Tensor, view_prior: Tensor | None = None
) -> Proposals:
    """Score the graph bottom up on `features` (N, H, W, C) and read the best parses top down.

    `view_prior` (N, V) is added to the score of every parse under each view.
    """
    scores_by_type = score_body_range(weights, features)
    body_maps = scores_by_type.amax(2)
    view_scores = body_maps.amax(2)
    if view_prior is None:
        view_prior = torch.zeros_like(view_scores)
    top_scores, top_views = (view_scores + view_prior).topk(TOP_VIEW_COUNT)
    top_body_maps = select_rows(body_maps + view_prior[..., None], top_views)

    responses = compute_responses(weights, features, top_views)
    visible_maps = score_terminal_maps(weights, responses, top_views).amax(3)
    part_maps = torch.maximum(visible_maps, weights.occluded_bias[..., None][top_views])
    root_maps = top_body_maps + part_maps.sum(2)
    is_plausible = top_scores >= top_scores[:, :1] - VIEW_SCORE_MARGIN
    root_scores, roots = select_roots(root_maps, is_plausible)

    slots = _ROOT_SLOTS[roots]
    views = top_views.gather(1, slots)
    body_cells = _ROOT_CELLS[roots]
    root_parts = select_rows(part_maps.transpose(2, 3).flatten(1, 2), roots)
    context_scores = root_scores[..., None] - root_parts
    cells = _locate_terminals(weights, responses, slots, views, body_cells, context_scores)

    cell_features = sample_cells(features, cells)
    terminal_scores = score_terminals(
        weights, views, body_cells, cells[:, None], cell_features[:, None]
    )
    part_scores = torch.cat(
        [terminal_scores.flatten(3), weights.occluded_bias[..., None][views]], dim=3
    )
    boxes = decode_boxes(regress_boxes(weights, cell_features), cells)
    body_states = (
        views * len(BODY_CELLS) + torch.arange(len(BODY_CELLS)).repeat(TOP_VIEW_COUNT)[roots]
    )
    tree = ParseTree(
        views=views,
        body_cells=body_cells,
        body_scores=top_body_maps.flatten(1).gather(1, roots),
        cells=_append_occluded(cells.flatten(2, 3), 0.0),
        part_scores=part_scores.transpose(1, 2),
    )
    return Proposals(
        tree=tree,
        view_scores=view_scores,
        type_scores=select_rows(scores_by_type.transpose(2, 3).flatten(1, 2), body_states),
        boxes=_append_occluded(boxes.flatten(2, 3), 1.0),
    )


def select_roots(root_maps: Tensor, is_plausible: Tensor) -> tuple[Tensor, Tensor]:
    """Return the scores (N, B) and flat indices (N, B) of the chosen roots, best first.

    `root_maps` is (N, S, R). Each view that `is_plausible` (N, S) contributes its best cell. The
    remaining proposals are the next best in those views, after non-maximum suppression.
    """
    plausible = is_plausible.float()
    remaining = (root_maps + (1 - plausible[..., None]) * IMPOSSIBLE).flatten(1)
    selected = []
    for rank in range(BODY_PROPOSAL_COUNT):
        candidates = remaining
        if rank < TOP_VIEW_COUNT:
            other_views = (rank != _ROOT_SLOTS) * IMPOSSIBLE
            candidates = remaining + plausible[:, rank : rank + 1] * other_views
        root = candidates.argmax(1, keepdim=True)
        selected.append(root)
        if rank + 1 < BODY_PROPOSAL_COUNT:
            offsets = _ROOT_COORDINATES.T - _ROOT_COORDINATES[root].transpose(1, 2)
            is_near = offsets.abs().amax(1) <= BODY_SUPPRESSION_RADIUS
            remaining = remaining + is_near.float() * IMPOSSIBLE
    roots = torch.cat(selected, dim=1)
    scores, order = root_maps.flatten(1).gather(1, roots).topk(BODY_PROPOSAL_COUNT)
    return scores, roots.gather(1, order)


def score_terminal_maps(weights: AogWeights, responses: Tensor, views: Tensor) -> Tensor:
    """Return each terminal's best score (N, S, P, K, R), bias included, at each body cell.

    `responses` is what `compute_responses` returns for `views` (N, S).
    """
    placed = compute_distance_transform(weights, responses, views.flatten())
    maps = placed.T.reshape(*views.shape, len(PARTS), TERMINAL_COUNT, len(BODY_CELLS))
    return maps + weights.part_bias[..., None][views]


def _locate_terminals(
    weights: AogWeights,
    responses: Tensor,
    slots: Tensor,
    views: Tensor,
    body_cells: Tensor,
    context_scores: Tensor,
) -> Tensor:
    """Return each terminal's best cells (N, P, K, `PEAKS_PER_TERMINAL`, 2) over all B parses.

    `slots` (N, B) gives the index of each parse's view among the top views, and `context_scores`
    (N, B, P) is the score of each parse without the part.
    """
    view_responses = responses.reshape(*GRID_SIZE[::-1], -1, len(PARTS) * TERMINAL_COUNT)
    response_indices = slots + torch.arange(slots.shape[0])[:, None] * TOP_VIEW_COUNT
    base_scores = context_scores[..., None] + weights.part_bias[views]
    column_costs, row_costs = compute_placement_costs(weights, views.T, body_cells.transpose(0, 1))
    row_scores = base_scores.transpose(0, 1).reshape(BODY_PROPOSAL_COUNT, 1, 1, -1) - row_costs
    parse_maps = [
        view_responses.index_select(2, indices).flatten(2) - column_cost + row_score
        for indices, column_cost, row_score in zip(
            response_indices.T.unbind(), column_costs.unbind(), row_scores.unbind(), strict=True
        )
    ]
    peaks = find_peaks(functools.reduce(torch.maximum, parse_maps), PEAKS_PER_TERMINAL)
    return peaks.reshape(-1, len(PARTS), TERMINAL_COUNT, PEAKS_PER_TERMINAL, 2)


def _append_occluded(values: Tensor, placeholder: float) -> Tensor:
    """Extend `values` (N, P, M - 1, D) by the occluded proposal's entry."""
    return functional.pad(values, (0, 0, 0, 1), value=placeholder)
