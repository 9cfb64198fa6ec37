"""Labels of a batch of crops, as the tensors that the graph's loss takes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from carfluent_ros.aog.crop import GRID_SIZE, get_nominal_centre
from carfluent_ros.arrays import Floats
from carfluent_ros.io.labels import CarLabel, PartLabel
from carfluent_ros.learning.car_samples import Sample
from carfluent_ros.learning.models.aog.weights import AogWeights
from carfluent_ros.ops import boxes
from carfluent_ros.vocabulary import (
    ACTIVE,
    INACTIVE,
    OCCLUDED,
    PARSED_TYPES,
    PARTS,
    VIEWS,
    Status,
    View,
)

_VIEW_BLUR_DEG = 11.0
"""A car near the border of two views gets some probability in both."""
_CHILD_OF_STATUS = {
    Status.CLOSED: INACTIVE,
    Status.OFF: INACTIVE,
    Status.OPEN: ACTIVE,
    Status.ON: ACTIVE,
    Status.OCCLUDED: OCCLUDED,
}


@dataclass(frozen=True)
class Targets:
    """N crops, V views, P parts. Positions and sizes are in cells."""

    is_car: Tensor
    """(N,)"""
    rendered: Tensor
    """(N,)"""
    views: Tensor
    """(N, V) probabilities; all zero where the view is not known."""
    types: Tensor
    """(N,) indices into `PARSED_TYPES`, or -1."""
    body: Tensor
    """(N, 2)"""
    allowed: Tensor
    """(N, P, 3): the children of each part's Or-node that agree with its label."""
    located: Tensor
    """(N, P): whether the part has a box."""
    centres: Tensor
    """(N, P, 2)"""
    sizes: Tensor
    """(N, P, 2)"""

    def __getitem__(self, index: Any) -> "Targets":
        """Index the axis N of every field."""
        return Targets(*(column[index] for column in vars(self).values()))

    def match_terminal_shapes(self, aspect_thresholds: Tensor) -> Tensor:
        """Return (N, P, K): whether each terminal's aspect cluster contains the part's box."""
        is_wide = self.sizes[..., 0] > aspect_thresholds * self.sizes[..., 1]
        return torch.stack([torch.ones_like(is_wide), ~is_wide, is_wide], dim=-1)


def get_aspect_thresholds(weights: AogWeights) -> Tensor:
    """Return (P,): the width-to-height ratio between an open part's tall and wide terminals."""
    log_aspects = weights.box_bias[:, 1:, 2] - weights.box_bias[:, 1:, 3]
    return log_aspects.mean(1).exp()


def _compute_view_probabilities(car: CarLabel | None) -> Floats:
    if car is None or (car.azimuth is None and car.view is View.UNKNOWN):
        return np.zeros(len(VIEWS))
    azimuth = 45 * VIEWS.index(car.view) if car.azimuth is None else car.azimuth
    angle_differences = (45 * np.arange(len(VIEWS)) - azimuth + 180) % 360 - 180
    weights = np.exp(-0.5 * (angle_differences / _VIEW_BLUR_DEG) ** 2)
    return np.asarray(weights / weights.sum())


def _list_allowed_children(label: PartLabel) -> list[bool]:
    if label.status is Status.UNKNOWN:
        return [True, True, label.box is None]
    child = _CHILD_OF_STATUS[label.status]
    # Closed, with no box to show that it is visible, only means that it is not open.
    return [
        child == INACTIVE,
        child == ACTIVE,
        child == OCCLUDED or (child == INACTIVE and not label.box),
    ]


def _build_row(sample: Sample) -> tuple[object, ...]:
    car = sample.car
    unlabelled = PartLabel()
    labels = [car.parts.get(part, unlabelled) if car else unlabelled for part in PARTS]
    part_boxes = np.array([label.box or (0, 0, 1, 1) for label in labels])
    return (
        car is not None,
        sample.rendered,
        _compute_view_probabilities(car),
        PARSED_TYPES.index(car.type) if car and car.type in PARSED_TYPES else -1,
        boxes.get_centres(np.array(car.box)) * GRID_SIZE - 0.5 if car else get_nominal_centre(),
        [_list_allowed_children(label) for label in labels],
        [label.box is not None and label.status is not Status.OCCLUDED for label in labels],
        boxes.get_centres(part_boxes) * GRID_SIZE - 0.5,
        np.maximum(boxes.get_sizes(part_boxes) * GRID_SIZE, 0.5),
    )


def build_targets(samples: list[Sample], device: torch.device | None = None) -> Targets:
    rows = map(_build_row, samples)
    columns = [torch.tensor(np.array(column), device=device) for column in zip(*rows, strict=True)]
    return Targets(
        *(column.float() if column.is_floating_point() else column for column in columns)
    )
