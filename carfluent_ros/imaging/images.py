"""Decoding, reading, writing and listing still images."""

import re
from pathlib import Path

import cv2
import numpy as np

from carfluent_ros.arrays import Image
from carfluent_ros.errors import InputError
from carfluent_ros.imaging.raw import BitDepth
from carfluent_ros.limits import SIZE_RANGE_TEXT
from carfluent_ros.system.atomic import atomic_write

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff", ".ppm", ".pgm")
_JPEG_END_MARKER = re.compile(b"\xff\xd9")


def decode_compressed(data: bytes | memoryview, depth: BitDepth | None = None) -> Image:
    """Decode a JPEG, PNG or similar file to 8-bit BGR, applying its EXIF orientation.

    `depth` scales 16-bit pixels. Pass the same one for all images of a camera.
    """
    if _is_truncated_jpeg(memoryview(data).cast("B")):
        raise InputError(
            f"not a readable image: the JPEG is truncated at {len(data)} bytes; copy it again"
        )
    try:
        image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
    except cv2.error:
        image = None
    if image is None or image.dtype not in (np.uint8, np.uint16):
        raise InputError(f"not a readable image; use JPEG or PNG, {SIZE_RANGE_TEXT}")
    return (depth or BitDepth()).to_uint8(image)


def _is_truncated_jpeg(data: memoryview) -> bool:
    """Return whether `data` is a JPEG with no end marker. OpenCV 4.6 would pad the missing rows.

    Header segments are skipped, because an EXIF thumbnail has its own end marker.
    """
    if bytes(data[:2]) != b"\xff\xd8":
        return False
    offset = 2
    while offset + 4 <= len(data) and data[offset] == 0xFF and data[offset + 1] not in (0xDA, 0xFF):
        offset += 2 + int.from_bytes(data[offset + 2 : offset + 4], "big")
    return _JPEG_END_MARKER.search(data, offset) is None


def read_image(path: Path, depth: BitDepth | None = None) -> Image:
    """Read the file at `path` with `decode_compressed`."""
    try:
        return decode_compressed(path.read_bytes(), depth)
    except OSError as error:
        raise InputError(f"can't read {path}: {error.strerror}; check the path") from error
    except InputError as error:
        raise InputError(f"{path} is {error}") from error


def write_image(path: Path, image: Image) -> None:
    """Write `image` atomically, in the format of the suffix of `path`."""
    with atomic_write(path) as temporary:
        temporary.write_bytes(cv2.imencode(path.suffix, image)[1].data)


def list_images(directory: Path) -> list[Path]:
    """Return the image files directly in `directory`, sorted so that `9.png` precedes `10.png`."""
    try:
        paths = [
            path
            for path in directory.iterdir()
            if path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")
        ]
    except OSError as error:
        raise InputError(f"can't list {directory}: {error.strerror}; check the path") from error
    if not paths:
        raise InputError(f"{directory} holds no image; give a directory of JPEG or PNG files")
    return sorted(paths, key=get_natural_sort_key)


def get_natural_sort_key(path: Path) -> str:
    """Return a sort key under which the numbers in file names compare by value."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(24), path.name)
