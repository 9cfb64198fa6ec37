"""Door zones as points, for planners that take obstacles as a point cloud."""

import math

import cv2
import numpy as np

from carfluent_ros.arrays import Floats
from carfluent_ros.scene import DOOR_HEIGHTS_M, Zone

_SPACING_M = 0.1
_MAX_POINTS = 2000
"""Of one zone at one height. A larger zone's points are farther apart."""


def sample_zone_points(zones: tuple[Zone, ...]) -> Floats:
    """Return (n, 3): points that fill `zones` at each of `DOOR_HEIGHTS_M`."""
    clouds = [np.empty((0, 3))]
    for zone in zones:
        points = _fill_outline(np.array(zone.outline))
        clouds += [np.insert(points, 2, zone.ground + height, axis=1) for height in DOOR_HEIGHTS_M]
    return np.concatenate(clouds)


def _fill_outline(outline: Floats) -> Floats:
    """Return the corners of the convex `outline` (n, 2), and the grid points inside it."""
    area = cv2.contourArea(outline.astype(np.float32))
    spacing = max(_SPACING_M, math.sqrt(area / _MAX_POINTS))
    origin = np.floor(outline.min(axis=0) / spacing)
    cells = outline / spacing - origin
    grid = np.zeros(np.ceil(cells.max(axis=0))[::-1].astype(int) + 1, np.uint8)
    cv2.fillConvexPoly(grid, np.round(cells * 16).astype(np.int32), (1,), shift=4)
    return np.concatenate([outline, (np.argwhere(grid)[:, ::-1] + origin) * spacing])
