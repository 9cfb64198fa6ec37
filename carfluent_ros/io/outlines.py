"""Outline masks: beside an image, a 16-bit PNG that says what each pixel of its car may be.

Bit 0 allows the background, and bit i the i-th of `OUTLINES`. Labels are seldom complete, so
several may be set: "some wheel", or "anything but the plate".
"""

from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from carfluent_ros.arrays import Image
from carfluent_ros.errors import InputError
from carfluent_ros.imaging.images import write_image
from carfluent_ros.vocabulary import OUTLINE_PIXEL_LABELS, OUTLINES, Outline, PixelLabel

Allowed = NDArray[np.uint16]
CODES = 1 + len(OUTLINES)
"""A pixel's code is the number of its bit."""
BACKGROUND, ANYTHING = 1, 2**CODES - 1


def bits(*outlines: Outline) -> int:
    return sum(2 << OUTLINES.index(each) for each in set(outlines))


def bits_of(label: PixelLabel) -> int:
    return bits(*(each for each in OUTLINES if OUTLINE_PIXEL_LABELS[each] is label)) or BACKGROUND


def certain(codes: Image) -> Allowed:
    return np.left_shift(1, codes, dtype=np.uint16)


def outlines_path(image: Path) -> Path:
    return image.with_suffix(".outlines.png")


def write_outlines(image: Path, allowed: Allowed) -> None:
    write_image(outlines_path(image), allowed)


def read_outlines(image: Path, size: tuple[int, int]) -> Allowed:
    """Where there is no file, every pixel may be anything."""
    path = outlines_path(image)
    if not path.exists():
        return np.full(size[::-1], ANYTHING, np.uint16)
    allowed = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
    if allowed is None or allowed.dtype != np.uint16 or allowed.shape != size[::-1]:
        raise InputError(f"{path} is no 16-bit grey PNG of its image's size; see docs/labels.md")
    if allowed.min() == 0 or allowed.max() > ANYTHING:
        raise InputError(f"{path} has values outside 1 to {ANYTHING}; see docs/labels.md")
    return np.asarray(allowed, np.uint16)
