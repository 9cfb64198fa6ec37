"""Rasterisation of boxes into a coarse grid."""

import math

import numpy as np

from carfluent_ros.arrays import Floats, Mask
from carfluent_ros.ops.jit import njit_cached

COVERAGE_CELLS = 16


@njit_cached("f4[:, :, ::1](f8[:, :], f8[:, :], b1[:, :])")
def rasterize_boxes(windows: Floats, boxes: Floats, selected: Mask) -> Floats:
    """Return (n, 16, 16): the covered fraction of each cell of each of `windows` (n, 4).

    `selected` (n, m) chooses the `boxes` (m, 4) that count for each window. Overlapping boxes
    add up, to at most 1.
    """
    coverage = np.zeros((len(windows), COVERAGE_CELLS, COVERAGE_CELLS), np.float32)
    for row, index in np.ndindex(selected.shape):
        if not selected[row, index]:
            continue
        left, top = windows[row, 0], windows[row, 1]
        x_scale = COVERAGE_CELLS / (windows[row, 2] - left)
        y_scale = COVERAGE_CELLS / (windows[row, 3] - top)
        x1 = max((boxes[index, 0] - left) * x_scale, 0)
        y1 = max((boxes[index, 1] - top) * y_scale, 0)
        x2 = min((boxes[index, 2] - left) * x_scale, COVERAGE_CELLS)
        y2 = min((boxes[index, 3] - top) * y_scale, COVERAGE_CELLS)
        if not (x1 < x2 and y1 < y2):
            continue
        for y in range(int(y1), math.ceil(y2)):
            height = min(y + 1, y2) - max(y, y1)
            for x in range(int(x1), math.ceil(x2)):
                area = height * (min(x + 1, x2) - max(x, x1))
                coverage[row, y, x] = min(coverage[row, y, x] + area, 1)
    return coverage
