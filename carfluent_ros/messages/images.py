"""From an `Image` or a `CompressedImage` to a frame."""

import re
from typing import Any

import cv2

from carfluent_ros.arrays import Image
from carfluent_ros.errors import InputError
from carfluent_ros.imaging.images import decode_compressed
from carfluent_ros.imaging.raw import (
    BAYER_CONVERSIONS,
    DEPTH_ENCODINGS,
    DEPTH_IMAGE_ERROR,
    BitDepth,
    decode_raw,
    demosaic,
)
from carfluent_ros.messages.stamps import seconds
from carfluent_ros.scene import Frame

_STORED_AS_RGB = re.compile(r".*compressed rgb|rgba?\d+;.*compressed\s*$")
"""Then red and blue are swapped in the file, as compressed_image_transport reads it."""


def frame_of(message: Any, depth: BitDepth | None = None) -> Frame:
    """Give the same `depth` with all the messages of a camera."""
    decode = _decompressed if hasattr(message, "format") else decode_raw
    return Frame(decode(message, depth), seconds(message.header.stamp))


def _decompressed(message: Any, depth: BitDepth | None) -> Image:
    """A format is `jpeg` or the like, or `<camera's encoding>; jpeg compressed <file's>`."""
    words = message.format.lower()
    encoding = words.partition(";")[0].strip()
    if encoding in DEPTH_ENCODINGS or "compresseddepth" in words:
        raise InputError(f"{message.format!r} {DEPTH_IMAGE_ERROR}")
    if re.search("h\\.?26[45]|hevc|av1|vp[89]", words):
        raise InputError(f"{message.format!r} is a video stream; publish JPEG or raw images")
    image = decode_compressed(message.data, depth)
    mosaic = BAYER_CONVERSIONS.get(encoding.rstrip("816"))
    if mosaic is not None and not re.search("compressed (bgr|rgb)", words):
        return demosaic(cv2.extractChannel(image, 0), mosaic)
    return cv2.cvtColor(image, cv2.COLOR_RGB2BGR) if _STORED_AS_RGB.match(words) else image
