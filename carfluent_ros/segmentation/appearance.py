"""How unlike the segments of a level are: in colour, and in texture."""

import cv2
import numpy as np

from carfluent_ros.arrays import Floats, Image, Indices
from carfluent_ros.ops.jit import njit_cached

_HUES, _SATURATIONS, _GREYS = 12, 8, 8
_STEPS = np.array([[1, 0], [1, 1], [0, 1], [-1, 1]])
"""The four directions (x, y) of co-occurrence."""
MEASURES = 8
_TINY = np.float32(1e-9)


class Appearance:
    def __init__(self, image: Image) -> None:
        hue, saturation, _ = cv2.split(cv2.cvtColor(image, cv2.COLOR_BGR2HSV))
        self._bins = hue // (180 // _HUES) * _SATURATIONS + saturation // (256 // _SATURATIONS)
        self._greys = image // (256 // _GREYS)

    def histograms(self, segments: Indices) -> Floats:
        """(segments, 96) of hue and saturation, each summing to one."""
        size = _HUES * _SATURATIONS
        counts = np.bincount(
            (segments * size + self._bins).ravel(), minlength=(segments.max() + 1) * size
        )
        return _normalised(counts.reshape(-1, size))

    def textures(self, segments: Indices) -> Floats:
        """(segments, directions, channels, measures), each measure from 0 to 1."""
        return _statistics(_cooccurrences(self._greys, segments, segments.max() + 1))

    def distances(self, segments: Indices) -> Floats:
        """(segments, segments, 2): the χ² distances of both, from 0 to 1."""
        textures = self.textures(segments)
        descriptors = self.histograms(segments), _normalised(textures.reshape(len(textures), -1))
        return np.stack([chi_squared(each) for each in descriptors], axis=-1)


def _normalised(rows: Floats | Indices) -> Floats:
    return np.asarray(rows / (rows.sum(axis=1, keepdims=True) + _TINY), np.float32)


@njit_cached()
def _cooccurrences(greys: Image, segments: Indices, count: int) -> Floats:
    height, width = segments.shape
    matrices = np.zeros((count, len(_STEPS), 3, _GREYS, _GREYS), np.float32)
    for step in range(len(_STEPS)):
        dx, dy = _STEPS[step]
        for y in range(height - dy):
            for x in range(max(-dx, 0), width - max(dx, 0)):
                own = segments[y, x]
                if own == segments[y + dy, x + dx]:
                    for c in range(3):
                        matrices[own, step, c, greys[y, x, c], greys[y + dy, x + dx, c]] += 1
    return matrices


@njit_cached(fastmath=True)
def _statistics(matrices: Floats) -> Floats:
    """Mean, variance, contrast, dissimilarity, homogeneity, energy, entropy and correlation."""
    measures = np.zeros((len(matrices), len(_STEPS), 3, MEASURES), np.float32)
    for segment, step, channel in np.ndindex(matrices.shape[:3]):
        counts, own = matrices[segment, step, channel], measures[segment, step, channel]
        total, square, product = 2 * counts.sum(), 0.0, 0.0
        for i in range(_GREYS):
            for j in range(i + 1):
                both = counts[i, j] + counts[j, i]
                if both > 0:
                    entry = both / total  # Of the symmetric matrix, which has it twice if i != j.
                    p, a, b = entry * (1 if i == j else 2), i / (_GREYS - 1), j / (_GREYS - 1)
                    own[0] += p * (a + b) / 2
                    own[2] += p * (a - b) ** 2
                    own[3] += p * (a - b)
                    own[4] += p / (1 + (i - j) ** 2)
                    own[5] += p * entry
                    own[6] -= p * np.log(entry) / np.log(_GREYS**2)
                    square += p * (a * a + b * b) / 2
                    product += p * a * b
        variance = max(square - own[0] ** 2, 0)
        own[1] = 4 * variance
        own[7] = (1 + (product - own[0] ** 2) / variance) / 2 if variance > 1e-5 else 1
    return np.maximum(measures, np.float32(0))


@njit_cached(fastmath=True, error_model="numpy")
def chi_squared(rows: Floats) -> Floats:
    distances = np.zeros((len(rows), len(rows)), np.float32)
    for i in range(len(rows)):
        for j in range(i):
            total = np.float32(0)
            for k in range(rows.shape[1]):
                a, b = rows[i, k], rows[j, k]
                total += (a - b) * (a - b) / (a + b + _TINY)
            distances[i, j] = distances[j, i] = total / 2
    return distances
