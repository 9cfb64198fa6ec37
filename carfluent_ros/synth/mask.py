"""What a byte of a rendered mask means. Needs no Blender, so training can read masks."""

import numpy as np
from numpy.typing import NDArray

from carfluent_ros.vocabulary import PARTS, Part

_PART_BITS = 0x0F
_CAR = 0x10
_CABIN = 0x20
_LIT = 0x80


def encode(part: Part | None, *, lit: bool, cabin: bool) -> int:
    """The byte for a piece of a car; `part` is None for the rest of its body."""
    return _CAR | (0 if part is None else PARTS.index(part) + 1) | _LIT * lit | _CABIN * cabin


def part_pixels(mask: NDArray[np.uint8], part: Part) -> NDArray[np.bool_]:
    return np.equal(mask & _PART_BITS, PARTS.index(part) + 1)


def cabin_pixels(mask: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """The inside of the car and of its doors, where no window covers it."""
    return np.not_equal(mask & _CABIN, 0)


def lit_pixels(mask: NDArray[np.uint8]) -> NDArray[np.bool_]:
    return mask >= _LIT
