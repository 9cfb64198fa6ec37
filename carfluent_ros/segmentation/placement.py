"""Placement of landmarks that trade their appearance against a quadratic cost on their offset."""

import numpy as np

from carfluent_ros.arrays import Floats, Indices
from carfluent_ros.ops.jit import njit_cached

_IMPOSSIBLE = np.float32(-1e9)


@njit_cached(fastmath=True, inline="always")
def _maximum(a: np.float32, b: np.float32) -> np.float32:
    return a if a > b else b  # Unlike `max`, which handles NaN, this is one vector instruction.


@njit_cached(fastmath=True)
def compute_distance_transform(
    scores: Floats, anchors: Floats, stiffness: Floats, size: tuple[int, int]
) -> Floats:
    """Return each landmark's best score (n, height, width) with its anchor shifted by (x, y).

    `scores` is (n, h, w), and `size` is the result's (width, height). `anchors` (n, 2) is in
    cells, and `stiffness` (n, 2) is the cost per squared cell along x and y. The cost is separable,
    so there is one pass per axis.
    """
    count, height, width = scores.shape
    best = np.full((count, size[1], size[0]), _IMPOSSIBLE, np.float32)
    by_column = np.empty((size[1], width), np.float32)
    x_costs = np.empty(width + size[0], np.float32)
    for i in range(count):
        for step in range(len(x_costs)):
            x_costs[step] = stiffness[i, 0] * (width - 1 - step - anchors[i, 0]) ** 2
        by_column[:] = _IMPOSSIBLE
        for y in range(height):
            for row in range(size[1]):
                y_cost = np.float32(stiffness[i, 1] * (y - row - anchors[i, 1]) ** 2)
                for x in range(width):
                    by_column[row, x] = _maximum(by_column[row, x], scores[i, y, x] - y_cost)
        for x in range(width):
            costs = x_costs[width - 1 - x :]
            for row in range(size[1]):
                score = by_column[row, x]
                for column in range(size[0]):
                    best[i, row, column] = _maximum(best[i, row, column], score - costs[column])
    return best


@njit_cached(fastmath=True)
def find_best_cells(scores: Floats, anchors: Floats, stiffness: Floats, count: int) -> Indices:
    """Return each landmark's best cells (n, `count`, 2), best first and no two adjacent.

    The arguments are as in `compute_distance_transform`.
    """
    landmark_count, height, width = scores.shape
    cells = np.empty((landmark_count, count, 2), np.int64)
    totals = np.empty((height, width), np.float32)
    x_costs = np.empty(width, np.float32)
    by_column = np.empty(width, np.float32)
    for i in range(landmark_count):
        for x in range(width):
            x_costs[x] = stiffness[i, 0] * (x - anchors[i, 0]) ** 2
        for y in range(height):
            y_cost = np.float32(stiffness[i, 1] * (y - anchors[i, 1]) ** 2)
            for x in range(width):
                totals[y, x] = scores[i, y, x] - y_cost - x_costs[x]
        for rank in range(count):
            # Maxima by column vectorise, which a flat `argmax` does not.
            by_column[:] = _IMPOSSIBLE
            for y in range(height):
                for x in range(width):
                    by_column[x] = _maximum(by_column[x], totals[y, x])
            column = int(by_column.argmax())
            row = int(totals[:, column].argmax())
            cells[i, rank, 0] = column
            cells[i, rank, 1] = row
            totals[max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2] = _IMPOSSIBLE
    return cells
