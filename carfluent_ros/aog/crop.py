"""The crop that the part network reads: a car's box with margins for open panels."""

import numpy as np

from carfluent_ros.arrays import Floats

CROP_SIZE = (160, 128)
"""Width and height in pixels. The window is stretched to this size, whatever its aspect ratio."""
CELL_PX = 4
GRID_SIZE = (CROP_SIZE[0] // CELL_PX, CROP_SIZE[1] // CELL_PX)

CROP_MARGINS = (-0.6, -0.28, 0.6, 0.06)
"""Offsets of x1, y1, x2 and y2 in car heights, since a door protrudes about as far in every view.
An open door that the crop truncates looks like a neighbouring car."""


def get_crop_window(boxes: Floats, margins: tuple[float, ...] = CROP_MARGINS) -> Floats:
    """Return the image region (..., 4) to crop for each car in `boxes` (..., 4)."""
    return np.asarray(boxes + np.array(margins) * (boxes[..., 3:] - boxes[..., 1:2]))


def get_nominal_centre() -> Floats:
    """Return the cell (x, y) on which `get_crop_window` puts the centre of the box."""
    _, top, _, bottom = CROP_MARGINS
    y = (0.5 - top) / (1 - top + bottom)
    return np.asarray(np.array([0.5, y]) * GRID_SIZE - 0.5)
