"""Average precision of vehicle detection: the area under the precision envelope at IoU 0.5."""

import numpy as np

from carfluent_ros.arrays import Floats, Indices
from carfluent_ros.detection.detections import Detections
from carfluent_ros.evaluation.measure import Measure
from carfluent_ros.io.coco import CROWD, Street
from carfluent_ros.ops import boxes

LEAST_SCORE = 0.05
"""To ask of the detector, so that the curve is whole."""
_RESAMPLES = 200


class Outcomes:
    """All classes as one."""

    def __init__(self) -> None:
        self._rows: list[tuple[float, bool, int]] = []
        """Each detection's score, whether it is a hit, and its image."""
        self._wanted: list[int] = []

    @property
    def images(self) -> int:
        return len(self._wanted)

    def add(self, street: Street, found: Detections, *, min_height: float) -> None:
        """Crowds and vehicles under `min_height` are ignored, as are unmatched boxes under it."""
        crowd = street.classes == CROWD
        counted = ~crowd & (boxes.get_sizes(street.boxes)[:, 1] >= min_height)
        free = counted.copy()
        for index in np.argsort(-found.scores, kind="stable"):
            box, score = found.boxes[index], float(found.scores[index])
            overlap = boxes.compute_iou(box, street.boxes)
            excused = np.where(crowd, boxes.compute_ioa(box, street.boxes), overlap)[~counted]
            if (overlap * free).max(initial=0) >= 0.5:
                free[(overlap * free).argmax()] = False
                self._rows.append((score, True, self.images))
            elif excused.max(initial=0) < 0.5 and boxes.get_sizes(box)[1] >= min_height:
                self._rows.append((score, False, self.images))
        self._wanted.append(int(counted.sum()))

    def measure(self) -> Measure:
        """Its interval comes from drawing the images again."""
        counts = f"{sum(self._wanted)} vehicles in {self.images} images"
        if not any(self._wanted):
            return Measure(None, counts=counts)
        rows = np.reshape(sorted(self._rows, key=lambda row: -row[0]), (-1, 3))
        rng, evenly = np.random.default_rng(0), np.full(self.images, 1 / self.images)
        draws = (rng.multinomial(self.images, evenly) for _ in range(_RESAMPLES))
        low, high = np.percentile([self._area(rows, each) for each in draws], [2.5, 97.5])
        return Measure(self._area(rows, np.ones(self.images, int)), float(low), float(high), counts)

    def _area(self, rows: Floats, copies: Indices) -> float:
        """With so many `copies` of each image."""
        weights = copies[rows[:, 2].astype(int)]
        hits = weights * rows[:, 1]
        precision = np.cumsum(hits) / np.maximum(np.cumsum(weights), 1)
        envelope = np.maximum.accumulate(precision[::-1])[::-1]
        return float(envelope @ hits / max(copies @ self._wanted, 1))
