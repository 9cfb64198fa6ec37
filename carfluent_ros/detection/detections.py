"""The vehicles that a detector reports in one image."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from carfluent_ros.arrays import Floats, Indices
from carfluent_ros.errors import InputError
from carfluent_ros.ops import boxes
from carfluent_ros.scene import Box, Detection
from carfluent_ros.vocabulary import CarType

MIN_SIDE_PX = 4
_CLASS_INDICES = {CarType.TRUCK: 1, CarType.BUS: 2}


@dataclass(frozen=True)
class Detections:
    boxes: Floats
    """(n, 4) in the image's pixels."""
    scores: Floats
    """(n,): the probability of any vehicle."""
    class_probabilities: Floats
    """(n, 3): car, truck and bus, given a vehicle."""
    source_ids: tuple[str, ...] | None = None
    """The ids of external detections, which may be empty strings. None for our own detector."""

    @classmethod
    def from_boxes(cls, car_boxes: Sequence[Box]) -> "Detections":
        corners = np.array(car_boxes, float).reshape(-1, 4)
        if not (np.isfinite(corners).all() and (boxes.get_sizes(corners) > 0).all()):
            raise InputError("a car's box is empty; give x1, y1, x2, y2 with x1 < x2 and y1 < y2")
        return cls(corners, np.ones(len(corners)), np.eye(1, 3).repeat(len(corners), axis=0))

    @classmethod
    def from_external(cls, external: Sequence[Detection], size: tuple[int, int]) -> "Detections":
        """Clip another detector's boxes to an image of `size`, and drop the tiny ones."""
        values = np.array([(*item.box, item.score) for item in external], float).reshape(-1, 5)
        if not np.isfinite(values).all():
            raise InputError("a detection's box or score isn't finite; check the detector")
        corners = boxes.clip_to_image(values[:, :4], size)
        detections = cls(
            corners,
            values[:, 4].clip(0, 1),
            np.eye(3)[[_CLASS_INDICES.get(item.type, 0) for item in external]],
            tuple(item.id for item in external),
        )
        return detections[np.flatnonzero(boxes.get_sizes(corners).min(axis=1) >= MIN_SIDE_PX)]

    @property
    def is_external(self) -> bool:
        return self.source_ids is not None

    def __getitem__(self, indices: Indices) -> "Detections":
        source_ids = self.source_ids and tuple(self.source_ids[index] for index in indices)
        return Detections(
            self.boxes[indices], self.scores[indices], self.class_probabilities[indices], source_ids
        )
