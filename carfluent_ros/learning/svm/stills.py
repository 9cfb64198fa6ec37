"""Latent relabelling and loss-augmented inference in one frame, by dynamic programming."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from carfluent_ros.aog.crop import GRID_SIZE
from carfluent_ros.learning.models.aog.placement import compute_placement_costs, find_peaks
from carfluent_ros.learning.models.aog.proposals import TOP_VIEW_COUNT, score_terminal_maps
from carfluent_ros.learning.models.aog.scoring import compute_responses, score_body_range
from carfluent_ros.learning.models.aog.structure import BODY_CELLS, IMPOSSIBLE, TERMINAL_COUNT
from carfluent_ros.learning.models.aog.weights import AogWeights
from carfluent_ros.learning.svm.loss import LOSS, StateMasks, StructuredLoss
from carfluent_ros.learning.svm.terms import Assignment, get_background_score, score_assignments
from carfluent_ros.vocabulary import PARTS

_MAX_NEGATIVE_COUNT = 4
_CACHE_MARGIN = 0.5
"""A negative that satisfies its constraint by less than this may violate it later, and is kept."""
_PART_INDICES = torch.arange(len(PARTS))


@dataclass(frozen=True)
class _PartMaps:
    """The score maps of all parts under one view, with some of their states possibly excluded."""

    view: int
    responses: Tensor
    """(H, W, P * K)"""
    child_scores: Tensor
    """(P, K + 1, R)"""
    _backtracked: dict[int, tuple[Tensor, Tensor]] = field(default_factory=dict)
    """By body index. Most negatives share their body cell."""

    @functools.cached_property
    def scores(self) -> Tensor:
        """(P, R)"""
        return self.child_scores.amax(1)

    def backtrack(self, weights: AogWeights, body_index: int) -> tuple[Tensor, Tensor]:
        """Return each part's best child (P,) and cell (P, 2) for `BODY_CELLS[body_index]`."""
        if body_index not in self._backtracked:
            terminals = self.child_scores[..., body_index].argmax(1)
            column_costs, row_costs = compute_placement_costs(
                weights, torch.tensor([[self.view]]), BODY_CELLS[None, None, body_index]
            )
            peaks = find_peaks(self.responses - column_costs[0] - row_costs[0], 1)
            indices = _PART_INDICES * TERMINAL_COUNT + terminals.clamp(max=TERMINAL_COUNT - 1)
            self._backtracked[body_index] = terminals, peaks[indices, 0]
        return self._backtracked[body_index]


@dataclass(frozen=True)
class _ParseSet:
    """The parses under one view that share a restriction."""

    scores: Tensor
    """(T, R): the best one's score for each type and body cell."""
    parts: _PartMaps
    min_loss: float = 0.0
    override: tuple[int, _PartMaps] | None = None
    """The index of one part, and the maps that replace `parts` for it."""

    @functools.cached_property
    def best_score(self) -> float:
        """Includes `min_loss`."""
        return float(self.scores.max()) + self.min_loss

    def find_best(self, weights: AogWeights) -> Assignment:
        car_type, body_index = divmod(int(self.scores.argmax()), len(BODY_CELLS))
        terminals, cells = self.parts.backtrack(weights, body_index)
        if self.override is not None:
            part, maps = self.override
            other_terminals, other_cells = maps.backtrack(weights, body_index)
            is_overridden = _PART_INDICES.eq(part)
            terminals = other_terminals.where(is_overridden, terminals)
            cells = other_cells.where(is_overridden[:, None], cells)
        return Assignment(self.parts.view, car_type, BODY_CELLS[body_index], terminals, cells)


@dataclass(frozen=True)
class StillConstraints:
    """A parse of `None` is the hypothesis that the crop shows no car."""

    true: Assignment | None
    negatives: list[Assignment | None]
    """The parses that do not trail `true` by their loss, the most violating car parse first."""
    losses: list[float]

    def score_parses(self, weights: AogWeights, features: Tensor) -> Tensor:
        """Return the scores of `true` and then of each negative."""
        parses = [self.true, *self.negatives]
        cars = [parse for parse in parses if parse is not None]
        car_scores = iter(score_assignments(weights, features, cars) if cars else ())
        background = get_background_score(weights)
        return torch.stack([background if parse is None else next(car_scores) for parse in parses])


def find_still_constraints(
    weights: AogWeights, features: Tensor, loss: StructuredLoss | None
) -> StillConstraints | None:
    """Search a crop's `features` (H, W, C). A `loss` of `None` means that it shows no car.

    Returns `None` if the label puts the body outside its range.
    """
    body_maps = score_body_range(weights, features[None])[0]
    ranked_views = body_maps.amax((1, 2)).argsort(descending=True).tolist()
    true_views = [view for view in ranked_views if loss and loss.true.views[view]][:TOP_VIEW_COUNT]
    views = sorted({*ranked_views[:TOP_VIEW_COUNT], *true_views})
    restrictions: dict[tuple[str, int], StateMasks | None] = {("all", view): None for view in views}
    if loss is not None:
        restrictions |= {("true", view): loss.true for view in true_views}
        restrictions |= {
            ("wrong", view): loss.wrong for view in views if not loss.wrong.views[view]
        }
    part_maps = _compute_part_maps(
        weights, features, [view for _, view in restrictions], list(restrictions.values())
    )
    parts = dict(zip(restrictions, part_maps, strict=True))

    true = None
    true_score = background_score = float(get_background_score(weights))
    if loss is not None:
        allowed = loss.true.types[:, None] & loss.true.contains_bodies(BODY_CELLS)
        true_sets = [
            _ParseSet((body_maps[view] + maps.scores.sum(0)).where(allowed, IMPOSSIBLE), maps)
            for view in true_views
            for maps in [parts["true", view]]
        ]
        best_set = max(true_sets, key=lambda parse_set: parse_set.best_score)
        if best_set.best_score < IMPOSSIBLE / 2:
            return None
        true = best_set.find_best(weights)
        true_score = best_set.best_score

    negative_sets = [
        parse_set
        for view in views
        for parse_set in _list_negative_sets(
            body_maps[view], parts["all", view], parts.get(("wrong", view)), loss
        )
    ]
    negative_sets.sort(key=lambda parse_set: -parse_set.best_score)
    min_score = true_score - _CACHE_MARGIN
    negatives = [
        parse_set.find_best(weights)
        for parse_set in negative_sets[:_MAX_NEGATIVE_COUNT]
        if parse_set.best_score > min_score
    ]
    losses = [LOSS if loss is None else loss.evaluate(parse) for parse in negatives]
    if loss is not None and background_score + LOSS > min_score:
        return StillConstraints(true, [*negatives, None], [*losses, LOSS])
    return StillConstraints(true, [*negatives], losses)


def _compute_part_maps(
    weights: AogWeights,
    features: Tensor,
    views: Sequence[int],
    allowed_states: Sequence[StateMasks | None],
) -> list[_PartMaps]:
    """Return the maps under each of `views`, restricted to the matching `allowed_states`."""
    view_indices = torch.tensor([views])
    responses = compute_responses(weights, features[None], view_indices)
    by_view = responses.view(*GRID_SIZE[::-1], len(views), -1)
    occluded_scores = weights.occluded_bias[view_indices[0]]
    for index, allowed in enumerate(allowed_states):
        if allowed is not None:
            excluded = ~allowed.terminals
            by_view[:, :, index].masked_fill_(
                excluded[:, :-1].flatten(0, 1).permute(1, 2, 0), IMPOSSIBLE
            )
            occluded_scores[index].masked_fill_(excluded[:, -1, 0, 0], IMPOSSIBLE)
    terminal_maps = score_terminal_maps(weights, responses, view_indices)[0]
    occluded_maps = occluded_scores[..., None, None].expand_as(terminal_maps[:, :, :1])
    child_scores = torch.cat([terminal_maps, occluded_maps], dim=2)
    return [
        _PartMaps(view, by_view[:, :, index], child_scores[index])
        for index, view in enumerate(views)
    ]


def _list_negative_sets(
    body_map: Tensor, parts: _PartMaps, wrong_parts: _PartMaps | None, loss: StructuredLoss | None
) -> Iterator[_ParseSet]:
    """A wrong parse has a wrong node, so one of these sets holds the view's worst violator.

    `wrong_parts` is `None` where the view itself is wrong.
    """
    scores = body_map + parts.scores.sum(0)
    if loss is None or wrong_parts is None:
        yield _ParseSet(scores, parts, LOSS)
        return
    yield _ParseSet(scores, parts)
    is_wrong_root = loss.wrong.types[:, None] | loss.wrong.contains_bodies(BODY_CELLS)
    yield _ParseSet(scores.where(is_wrong_root, IMPOSSIBLE), parts, LOSS)
    for part, score_drop in enumerate(parts.scores - wrong_parts.scores):
        yield _ParseSet(scores - score_drop, parts, LOSS, (part, wrong_parts))
