"""From a car's landmarks to the labels of its pixels."""

from dataclasses import dataclass

import cv2
import numpy as np

from carfluent_ros.arrays import Floats, Image
from carfluent_ros.ops import boxes
from carfluent_ros.ops.jit import njit_cached
from carfluent_ros.vocabulary import OUTLINE_PIXEL_LABELS, Outline, PixelLabel

POLYGON_LOG_ODDS = 1.0
"""What it is worth to a label, against the network's logits, that the polygons give it."""
_MOST_PIXELS = (576, 384)
"""Twice the crop. A larger window is painted at this size and enlarged."""


def polygon_labels(outlines: dict[Outline, Floats], size: tuple[int, int]) -> Image:
    """The paper's masks. `outlines` are in fractions of the map."""
    labels = np.zeros(size[::-1], np.uint8)
    for outline, points in outlines.items():
        ring = np.round((points * size - 0.5) * 16).astype(np.int32)
        cv2.fillPoly(labels, [ring], (OUTLINE_PIXEL_LABELS[outline].value,), shift=4)
    return labels


@dataclass(frozen=True)
class Canvas:
    """One car's labels, over the box `window` of its photo."""

    window: Floats
    outlines: dict[Outline, Floats]
    """In fractions of the window."""
    logits: Floats | None
    """(h, w, labels): what the network makes of each pixel. HOG gives none."""

    def paint(self, labels: Image) -> None:
        """Onto a photo's label map, over whatever is behind the car."""
        x1, y1, x2, y2 = self.window.astype(int).tolist()
        width, height = x2 - x1, y2 - y1
        own = self._labels((min(width, _MOST_PIXELS[0]), min(height, _MOST_PIXELS[1])))
        own = cv2.resize(own, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
        size = labels.shape[1], labels.shape[0]
        left, top, right, bottom = boxes.clip_to_image(self.window, size).astype(int).tolist()
        own = own[top - y1 : bottom - y1, left - x1 : right - x1]
        np.copyto(labels[top:bottom, left:right], own, where=own > 0)

    def _labels(self, size: tuple[int, int]) -> Image:
        """A polygon can't show a pillar between two panes, or a post before the car. Pixels can."""
        if self.logits is None:
            return polygon_labels(self.outlines, size)
        polygons = polygon_labels(self.outlines, (self.logits.shape[1], self.logits.shape[0]))
        favour = POLYGON_LOG_ODDS * np.eye(len(PixelLabel), dtype=np.float32)
        return _likeliest(cv2.resize(self.logits + favour.take(polygons, axis=0), size))


@njit_cached()
def _likeliest(logits: Image) -> Image:
    """NumPy's argmax over so short an axis takes five times as long."""
    labels = np.zeros(logits.shape[:2], np.uint8)
    for y, x in np.ndindex(labels.shape):
        for label in range(1, logits.shape[2]):
            if logits[y, x, label] > logits[y, x, labels[y, x]]:
                labels[y, x] = label
    return labels
