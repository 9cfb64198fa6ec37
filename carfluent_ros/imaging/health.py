"""Detection of a camera that cannot see, so that its empty scene is not taken for a clear road."""

import zlib

import cv2
import numpy as np

from carfluent_ros.arrays import Image
from carfluent_ros.ops.jit import njit_cached
from carfluent_ros.vocabulary import ImageState

_DARK_LEVEL = 25
_DARK_FRACTION = 0.999
"""Even an unlit road has a few brighter pixels, from our own headlamps."""
_SATURATED_LEVEL = 240
_SATURATED_FRACTION = 0.95
_MIN_CONTRAST = 12
"""With a smaller range of levels, the lens is covered or fogged."""
_MAX_NOISE_CONTRAST = 128
"""A larger range of levels comes from lamps at night, however few."""
_NOISE_GRID = (12, 8)
_FROZEN_TIMEOUT_S = 0.6
_SAMPLES_ACROSS = 96


class ImageMonitor:
    """The state of one camera."""

    def __init__(self) -> None:
        self._samples: Image | None = None
        self._checksum: int | None = None
        self._change_stamp = 0.0

    def update(self, image: Image, stamp: float) -> ImageState:
        step = max(max(image.shape[:2]) // _SAMPLES_ACROSS, 1)
        rows, columns = (-(-side // step) for side in image.shape[:2])
        samples = np.empty((rows, columns, 3), np.uint8)
        dark_fraction, saturated_fraction, contrast = _sample_pixels(image, step, samples)
        if self._detect_change(image, samples):
            self._change_stamp = stamp
        if dark_fraction > _DARK_FRACTION:
            return ImageState.DARK
        is_saturated = saturated_fraction > _SATURATED_FRACTION
        if is_saturated or contrast < _MIN_CONTRAST or _is_noise(samples, contrast):
            return ImageState.BLINDED
        is_frozen = stamp - self._change_stamp > _FROZEN_TIMEOUT_S
        return ImageState.FROZEN if is_frozen else ImageState.OK

    def _detect_change(self, image: Image, samples: Image) -> bool:
        """All pixels are read only if the samples are equal: a lamp may flash between them."""
        if self._samples is None or not np.array_equal(samples, self._samples):
            self._samples = samples
            self._checksum = None
            return True
        previous_checksum = self._checksum
        self._checksum = zlib.crc32(image.tobytes())
        return previous_checksum not in (None, self._checksum)


def _is_noise(samples: Image, contrast: float) -> bool:
    """Return whether averaging leaves no contrast, as with a covered lens at full gain."""
    if contrast > _MAX_NOISE_CONTRAST:
        return False
    means = cv2.resize(samples, _NOISE_GRID, interpolation=cv2.INTER_AREA)
    return bool(np.ptp(means, axis=(0, 1)).max() < _MIN_CONTRAST)


@njit_cached("UniTuple(f8, 3)(Array(u1, 3, 'A', readonly=True), i8, u1[:, :, ::1])")
def _sample_pixels(image: Image, step: int, samples: Image) -> tuple[float, float, float]:
    """Fill `samples`, and return the dark and saturated fractions and the range of levels."""
    dark_count = 0
    saturated_count = 0
    lowest = 255
    highest = 0
    for row, column in np.ndindex(samples.shape[:2]):
        level = 0
        for channel in range(3):
            samples[row, column, channel] = image[row * step, column * step, channel]
            level = max(level, np.int64(samples[row, column, channel]))  # type: ignore[assignment]
        dark_count += level < _DARK_LEVEL
        saturated_count += level > _SATURATED_LEVEL
        lowest = min(lowest, level)
        highest = max(highest, level)
    count = samples.size // 3
    return dark_count / count, saturated_count / count, highest - lowest
