"""The ego mask: the image region that shows our own vehicle, where nothing may be detected."""

from pathlib import Path

import cv2
import numpy as np

from carfluent_ros.arrays import Floats, Image, Mask
from carfluent_ros.errors import InputError
from carfluent_ros.imaging.images import read_image
from carfluent_ros.imaging.pyramid import PAD_VALUE

_GRID_SIZE = 48
"""Cells per side of the grid on which the mask is converted to boxes."""


class BodyMask:
    def __init__(self, hidden: Mask) -> None:
        """`hidden` (height, width) is True on the ego vehicle. It is resized to each image."""
        if hidden.all():
            raise InputError("the mask hides every pixel; make it white outside the ego vehicle")
        self._mask = hidden.astype(np.uint8) * 255
        grid = cv2.resize(self._mask, (_GRID_SIZE, _GRID_SIZE), interpolation=cv2.INTER_AREA) > 127
        edges = np.diff(grid.T.astype(np.int8), prepend=0, append=0)
        columns, tops = np.nonzero(edges > 0)
        bottoms = np.nonzero(edges < 0)[1]
        self._normalized_boxes = np.column_stack([columns, tops, columns + 1, bottoms]) / _GRID_SIZE
        self._resized_mask: Image = self._mask
        self._fill_image = np.empty((0, 0, 3), np.uint8)

    @classmethod
    def read(cls, path: Path) -> "BodyMask":
        """Read an image file that is black on the ego vehicle and white elsewhere."""
        return cls(np.asarray(read_image(path).max(axis=2) < 128))

    def to_boxes(self, size: tuple[int, int]) -> Floats:
        """Return disjoint boxes (n, 4) that cover the mask at image `size` (width, height)."""
        return np.asarray(self._normalized_boxes * (size * 2))

    def apply_mask(self, image: Image) -> Image:
        """Return a copy of `image` whose masked pixels are `PAD_VALUE`."""
        if self._fill_image.shape != image.shape:
            self._fill_image = np.full(image.shape, PAD_VALUE[0], np.uint8)
            size = image.shape[1::-1]
            self._resized_mask = cv2.resize(self._mask, size, interpolation=cv2.INTER_NEAREST)
        return cv2.copyTo(self._fill_image, self._resized_mask, image.copy())
