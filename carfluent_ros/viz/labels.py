"""A label map in colour over its photo, with the landmarks."""

from collections.abc import Iterable

import cv2
import numpy as np

from carfluent_ros.arrays import Floats, Image
from carfluent_ros.vocabulary import PixelLabel

_COLOURS = {
    PixelLabel.BODY: (180, 114, 0),
    PixelLabel.WHEEL: (115, 200, 0),
    PixelLabel.LIGHT: (40, 230, 255),
    PixelLabel.WINDOW: (0, 110, 235),
    PixelLabel.PLATE: (170, 60, 255),
}
_PALETTE = np.array([_COLOURS.get(label, (0, 0, 0)) for label in PixelLabel], np.uint8)


def draw_labels(photo: Image, labels: Image, outlines: Iterable[Floats]) -> Image:
    tinted = cv2.addWeighted(photo, 0.45, _PALETTE.take(labels, axis=0), 0.55, 0)
    canvas = cv2.copyTo(tinted, labels, photo.copy())
    radius = max(round(max(labels.shape) / 500), 1)
    for points in outlines:
        for x, y in points.astype(int).tolist():
            cv2.circle(canvas, (x, y), radius, (255, 255, 255), cv2.FILLED, cv2.LINE_AA)
    return canvas
