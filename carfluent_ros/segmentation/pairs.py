"""Ordered segment pairs: the two segments that meet at the boundary nearest to a pixel."""

import cv2
import numpy as np

from carfluent_ros.arrays import Floats, Indices
from carfluent_ros.ops.jit import njit_cached

RING = np.array([[1, 0], [1, 1], [0, 1], [-1, 1], [-1, 0], [-1, -1], [0, -1], [1, -1]])
"""A pixel's neighbours (x, y), clockwise from the right."""
NO_SEGMENT = -1


def _pattern_table() -> Indices:
    """By the bits of the neighbours in the pixel's own segment: 1 puts that first, -1 second.

    The 32 patterns are runs of four to seven, in eight rotations. The order follows from the
    direction in which the other segment lies, so that a pattern's half turn has the opposite one.
    """
    table = np.zeros(256, np.int8)
    for others, start in np.ndindex(4, 8):
        run = sum(1 << (start + step) % 8 for step in range(others + 1))
        sixteenths = (2 * start + others) % 16
        table[255 - run] = 1 if sixteenths < 8 else -1
    return table


ORDER = _pattern_table()


def nearest_boundary(segments: Indices, points: Indices) -> tuple[Floats, Indices]:
    """For pixels (n, 2): the distance to a boundary, and its pair (n, 2) or `NO_SEGMENT`."""
    plane, square = segments.astype(np.uint8), np.ones((3, 3), np.uint8)
    inside = cv2.compare(cv2.erode(plane, square), cv2.dilate(plane, square), cv2.CMP_EQ)
    boundary = np.flatnonzero(inside == 0)
    if not len(boundary):
        return np.full(len(points), np.inf, np.float32), np.full((len(points), 2), NO_SEGMENT)
    distances, ranks = cv2.distanceTransformWithLabels(
        inside, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    x, y = points.T
    return distances[y, x], _pairs(plane, boundary[ranks[y, x] - 1])


@njit_cached()
def _pairs(segments: Indices, pixels: Indices) -> Indices:
    height, width = segments.shape
    pairs, around = np.full((len(pixels), 2), NO_SEGMENT), np.empty(len(RING), np.int64)
    for index, pixel in enumerate(pixels):
        y, x = divmod(pixel, width)
        own, pattern = segments[y, x], 0
        for bit in range(len(RING)):
            row, column = y + RING[bit, 1], x + RING[bit, 0]
            around[bit] = segments[min(max(row, 0), height - 1), min(max(column, 0), width - 1)]
            pattern |= (around[bit] == own) << bit
        if ORDER[pattern]:
            other, most = own, 0
            for each in around:
                count = 0
                for neighbour in around:
                    count += neighbour == each
                if each != own and count > most:
                    other, most = each, count
            place = 0 if ORDER[pattern] > 0 else 1
            pairs[index, place], pairs[index, 1 - place] = own, other
    return pairs
