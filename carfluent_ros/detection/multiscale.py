"""Two-scale detection, for photos in which a car may be larger than any anchor."""

import numpy as np

from carfluent_ros.detection.detections import Detections
from carfluent_ros.detection.detector import Detector
from carfluent_ros.imaging.pyramid import Pyramid
from carfluent_ros.ops import boxes

_SECOND_SCALE = 0.55
_LARGE_CAR_PX = 330
"""A car with a longer side than this in the network's input is found better at the second scale."""
_FRAGMENT_IOA = 0.7
_FRAGMENT_AREA_RATIO = 0.2
"""A box with this IoA in a large car's box, and this fraction of its area, is the same car."""


def detect_multiscale(detector: Detector, image: Pyramid, min_score: float) -> Detections:
    """Take the large cars from the second scale, and the others from the first."""
    first = detector.detect(image, min_score)
    second = detector.detect(image, min_score, _SECOND_SCALE)
    factor, _ = detector.fit_input(image.size)
    sides = boxes.get_sizes(second.boxes).max(axis=1) * factor
    large = second[np.flatnonzero(sides > _LARGE_CAR_PX * detector.spec.zoom)]
    inside = boxes.compute_ioa(first.boxes[:, None], large.boxes) > _FRAGMENT_IOA
    area_ratios = boxes.compute_areas(first.boxes)[:, None] / boxes.compute_areas(large.boxes)
    others = first[np.flatnonzero(~(inside & (area_ratios > _FRAGMENT_AREA_RATIO)).any(axis=1))]
    return Detections(
        np.concatenate([large.boxes, others.boxes]),
        np.concatenate([large.scores, others.scores]),
        np.concatenate([large.class_probabilities, others.class_probabilities]),
    )
