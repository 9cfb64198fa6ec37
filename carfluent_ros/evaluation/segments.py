"""Scoring label maps and landmarks: IoU by label, and the paper's errors for each part."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from carfluent_ros.arrays import Floats, Image, Mask
from carfluent_ros.segmentation.landmarks import outline_of
from carfluent_ros.segmentation.segmenter import SegmentedCar
from carfluent_ros.vocabulary import OUTLINE_PIXEL_LABELS, PixelLabel


class Overlaps:
    """Of some labels, over any number of photos."""

    def __init__(self, labels: Sequence[PixelLabel]) -> None:
        self.labels = labels
        self._counts: dict[PixelLabel, list[tuple[int, int, int]]] = defaultdict(list)

    def add(self, truth: Image, found: Image) -> None:
        for label in self.labels:
            wanted, got = truth == label.value, found == label.value
            self._counts[label].append(((wanted & got).sum(), (wanted | got).sum(), wanted.sum()))

    def iou(self, label: PixelLabel) -> float:
        """Of all the photos' pixels together."""
        shared, either, _ = np.sum(self._counts[label], axis=0)
        return float(shared / max(either, 1))

    def mean_iou(self) -> float:
        return float(np.mean([self.iou(label) for label in self.labels]))

    def errors(self, label: PixelLabel) -> list[float]:
        """One less the IoU, in each photo that shows the label."""
        return [1 - shared / either for shared, either, shown in self._counts[label] if shown]


def landmark_error(region: Mask, label: PixelLabel, cars: Sequence[SegmentedCar]) -> float:
    """The mean distance from a true part's landmarks to the nearest outline's, in image widths."""
    found = [
        p
        for car in cars
        for name, p in car.landmarks.items()
        if OUTLINE_PIXEL_LABELS[name] is label
    ]
    if not found:
        return np.inf
    true = outline_of(region, len(found[0]))
    return float(np.linalg.norm(np.array(found) - true, axis=-1).mean(axis=1).min()) / len(region.T)


def cumulative(errors: Sequence[float], thresholds: Sequence[float]) -> Floats:
    """The share of `errors` that is at most each threshold."""
    return np.asarray(np.less_equal.outer(errors, thresholds).mean(axis=0))
