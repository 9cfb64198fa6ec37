"""The structured loss: which states of each node agree with a crop's label, and which are wrong."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from carfluent_ros.aog.crop import GRID_SIZE
from carfluent_ros.learning.ablation import Piece
from carfluent_ros.learning.models.aog.structure import TERMINAL_COUNT, TERMINAL_STATUS
from carfluent_ros.learning.svm.terms import Assignment
from carfluent_ros.learning.targets import Targets
from carfluent_ros.vocabulary import OCCLUDED, PARSED_TYPES, PARTS, VIEWS

LOSS = 3.0
"""The paper's loss of 1, in the units of the graph's scores, which are logits."""

_MIN_TRUE_IOU = 0.6
_MIN_TRUE_BODY_IOU = 0.8
_MAX_WRONG_IOU = 0.45
_MIN_PART_SIZE = 4.5
"""In cells. Box regression corrects a small part that is placed one cell off."""
_BODY_SIZE = torch.tensor([20.0, 20.0])
_MIN_VIEW_PROBABILITY = 0.15
_CHILD_STATUS = torch.cat([TERMINAL_STATUS, torch.tensor([OCCLUDED])])


@dataclass(frozen=True)
class StateMasks:
    """A subset of each node's states."""

    views: Tensor
    """(V,)"""
    types: Tensor
    """(T,)"""
    bodies: Tensor
    """(H, W)"""
    terminals: Tensor
    """(P, K + 1, H, W). The last child is being occluded, which is the same at every cell."""

    def contains_bodies(self, cells: Tensor) -> Tensor:
        """Return whether each of the body's `cells` (..., 2) is in the subset."""
        x, y = cells.long().unbind(-1)
        return self.bodies[y, x]

    def contains_parts(self, terminals: Tensor, cells: Tensor) -> Tensor:
        """Return whether each state, `terminals` (P, ...) at `cells` (P, ..., 2), is in it."""
        x, y = cells.long().unbind(-1)
        parts = torch.arange(len(PARTS)).reshape(-1, *[1] * (x.ndim - 1))
        return self.terminals[parts, terminals, y, x]

    def contains_nodes(self, parse: Assignment) -> Tensor:
        """Return whether the view, the type, the body and each part of `parse` is in it."""
        root = [
            self.views[parse.view],
            self.types[parse.type],
            self.contains_bodies(parse.body_cell),
        ]
        return torch.cat([torch.stack(root), self.contains_parts(parse.terminals, parse.cells)])


@dataclass(frozen=True)
class StructuredLoss:
    true: StateMasks
    """Latent relabelling chooses among these states."""
    wrong: StateMasks
    """Any one of these gives a parse the loss. States in neither set are tolerated."""

    @classmethod
    def from_target(
        cls, target: Targets, aspect_thresholds: Tensor, without: frozenset[Piece]
    ) -> "StructuredLoss":
        """`target` is that of one crop, without the axis N."""
        views = target.views > _MIN_VIEW_PROBABILITY
        if not target.views.any():
            views = torch.ones(len(VIEWS), dtype=torch.bool)
        types = (torch.arange(len(PARSED_TYPES)) == target.types) | (target.types < 0)
        body_ious = _compute_iou_maps(target.body, _BODY_SIZE)
        part_ious = _compute_iou_maps(target.centres, target.sizes.clamp(min=_MIN_PART_SIZE))
        has_status = target.allowed[:, _CHILD_STATUS]
        has_shape = target.match_terminal_shapes(aspect_thresholds) | ~target.located[:, None]
        is_true_child = has_status & functional.pad(has_shape, (0, 1), value=True)
        has_view_loss = Piece.VIEW_LOSS not in without
        has_status_loss = Piece.STATUS_LOSS not in without
        true = StateMasks(
            views,
            types,
            body_ious >= _MIN_TRUE_BODY_IOU,
            is_true_child[..., None, None] & _mask_positions(part_ious >= _MIN_TRUE_IOU, target),
        )
        wrong = StateMasks(
            ~views & has_view_loss,
            ~types & has_view_loss,
            body_ious < _MAX_WRONG_IOU,
            (~has_status & has_status_loss)[..., None, None]
            | ~_mask_positions(part_ious >= _MAX_WRONG_IOU, target),
        )
        return cls(true, wrong)

    def evaluate(self, parse: Assignment) -> float:
        return LOSS * bool(self.wrong.contains_nodes(parse).any())


def _mask_positions(overlaps_label: Tensor, target: Targets) -> Tensor:
    """Return the acceptable positions (P, K + 1, H, W), given `overlaps_label` (P, H, W).

    A part without a box may be anywhere or occluded. A part with a box may not be occluded.
    """
    has_no_box = ~target.located[:, None, None]
    visible = overlaps_label | has_no_box
    return torch.stack([*[visible] * TERMINAL_COUNT, has_no_box.expand_as(visible)], dim=1)


def _compute_iou_maps(centres: Tensor, sizes: Tensor) -> Tensor:
    """Return (..., H, W): the IoU of each box with a box of its size centred on each cell."""
    x, y = (
        (
            1 - (torch.arange(length) - centres[..., axis, None]).abs() / sizes[..., axis, None]
        ).relu()
        for axis, length in enumerate(GRID_SIZE)
    )
    intersection = y[..., :, None] * x[..., None, :]
    return intersection / (2 - intersection)
