"""Limits on the size of input images."""

import os

from carfluent_ros.errors import InputError

_MAX_SIDE_PX = 8192
MAX_PIXELS = 8192 * 6144
SIZE_RANGE_TEXT = "between 1x1 and 8192x6144"


def check_image_size(width: int, height: int) -> None:
    """Raise `InputError` for an image that is empty or exceeds the limits."""
    if min(width, height) < 1 or max(width, height) > _MAX_SIDE_PX or width * height > MAX_PIXELS:
        raise InputError(f"the image is {width}x{height}; its size must be {SIZE_RANGE_TEXT}")


def cap_opencv() -> None:
    """Make OpenCV reject files above `MAX_PIXELS` by their header. Call before importing cv2."""
    os.environ.setdefault("OPENCV_IO_MAX_IMAGE_PIXELS", str(MAX_PIXELS))
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")  # Decode errors raise InputError instead.
