"""Decoding raw images in the memory layout of `sensor_msgs/Image`, without ROS."""

from typing import Protocol

import cv2
import numpy as np

from carfluent_ros.arrays import Image
from carfluent_ros.errors import InputError
from carfluent_ros.limits import check_image_size


class RawImage(Protocol):
    width: int
    height: int
    step: int
    encoding: str
    is_bigendian: int
    data: bytes


# ROS names a Bayer pattern by the image's first row and OpenCV by its second row and column.
BAYER_CONVERSIONS = {
    "bayer_rggb": cv2.COLOR_BayerBG2BGR,
    "bayer_bggr": cv2.COLOR_BayerRG2BGR,
    "bayer_gbrg": cv2.COLOR_BayerGR2BGR,
    "bayer_grbg": cv2.COLOR_BayerGB2BGR,
}
_LAYOUTS = {
    "bgr": (3, None),
    "rgb": (3, cv2.COLOR_RGB2BGR),
    "bgra": (4, cv2.COLOR_BGRA2BGR),
    "rgba": (4, cv2.COLOR_RGBA2BGR),
    "mono": (1, cv2.COLOR_GRAY2BGR),
    **{name: (1, conversion) for name, conversion in BAYER_CONVERSIONS.items()},
}
_INTERLEAVED = {
    **{f"{name}{bits}": (bits, *layout) for name, layout in _LAYOUTS.items() for bits in (8, 16)},
    "8uc1": (8, *_LAYOUTS["mono"]),
    "8uc3": (8, *_LAYOUTS["bgr"]),
    "8uc4": (8, *_LAYOUTS["bgra"]),
}
"""By encoding: bits per channel, channel count, and OpenCV's conversion code to BGR."""
_YUV422 = {
    **dict.fromkeys(("yuv422", "uyvy"), cv2.COLOR_YUV2BGR_UYVY),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), cv2.COLOR_YUV2BGR_YUY2),
}
_SEMI_PLANAR = {"nv12": cv2.COLOR_YUV2BGR_NV12, "nv21": cv2.COLOR_YUV2BGR_NV21}
ENCODINGS = (*_INTERLEAVED, *_YUV422, *_SEMI_PLANAR)
DEPTH_ENCODINGS = ("16uc1", "16sc1", "32fc1", "64fc1")
DEPTH_IMAGE_ERROR = "is a depth image; give a colour camera's topic"


class BitDepth:
    """Estimates the significant bits of one camera's 16-bit pixels: 10, 12, 14 or 16.

    The estimate never decreases. Otherwise dark frames would be brightened, like a lamp's flash.
    """

    def __init__(self) -> None:
        self._bits = 10

    def to_uint8(self, pixels: Image) -> Image:
        """Update the estimate from `pixels`, and scale them to the range 0 to 255."""
        if pixels.dtype == np.uint8:
            return pixels
        pixels = np.ascontiguousarray(pixels, np.uint16)
        used_bits = int(pixels.max()).bit_length()
        self._bits = max(self._bits, used_bits + used_bits % 2)
        return cv2.convertScaleAbs(pixels, alpha=255 / (2**self._bits - 1))


def decode_raw(raw: RawImage, depth: BitDepth | None = None) -> Image:
    """Decode `raw` to 8-bit BGR. Pass the same `depth` for all images of a camera."""
    encoding = raw.encoding.lower()
    if encoding in DEPTH_ENCODINGS:
        raise InputError(f"{raw.encoding} {DEPTH_IMAGE_ERROR}")
    if encoding not in ENCODINGS:
        raise InputError(
            f"the encoding {raw.encoding!r} is not supported; publish bgr8, rgb8 or JPEG"
        )
    check_image_size(raw.width, raw.height)
    if encoding in _YUV422:
        return _decode_yuv422(raw, _YUV422[encoding])
    if encoding in _SEMI_PLANAR:
        return _decode_semi_planar(raw, _SEMI_PLANAR[encoding])
    bits, channels, conversion = _INTERLEAVED[encoding]
    rows = _get_rows(raw, raw.height, raw.step, raw.width * channels * bits // 8)
    if bits == 16:
        rows = np.ascontiguousarray(rows).view(">u2" if raw.is_bigendian else "<u2")
    pixels = rows.reshape(raw.height, raw.width, channels)
    if bits == 16 and channels == 4:  # An opaque alpha channel would raise the bit depth to 16.
        pixels, conversion = pixels[..., :3], _LAYOUTS[encoding[:3]][1]
    pixels = (depth or BitDepth()).to_uint8(pixels)
    if conversion is None:
        return pixels
    if conversion in BAYER_CONVERSIONS.values():
        return demosaic(pixels, conversion)
    return cv2.cvtColor(pixels, conversion)


def demosaic(mosaic: Image, conversion: int) -> Image:
    """Convert a Bayer `mosaic` to BGR, and median-filter its chroma at half resolution.

    Interpolation alone leaves amber fringes on thin edges, which cause false blinker events.
    """
    image = cv2.cvtColor(mosaic, conversion)
    height, width = mosaic.shape[:2]
    half_size = cv2.resize(image, (-(-width // 2), -(-height // 2)), interpolation=cv2.INTER_AREA)
    ycrcb = cv2.medianBlur(cv2.cvtColor(half_size, cv2.COLOR_BGR2YCrCb), 3)
    ycrcb = cv2.resize(ycrcb, (width, height))
    cv2.insertChannel(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), ycrcb, 0)
    return cv2.cvtColor(ycrcb, cv2.COLOR_YCrCb2BGR)


def _get_rows(raw: RawImage, row_count: int, step: int, row_bytes: int) -> Image:
    """Return a (row_count, row_bytes) view of `raw.data`, whose rows are `step` bytes apart."""
    if step < row_bytes or len(raw.data) < row_count * step:
        raise InputError(
            f"{len(raw.data)} bytes with step {raw.step} are too few for {raw.width}x{raw.height} "
            f"{raw.encoding}; check the camera's driver"
        )
    padded_rows = np.frombuffer(raw.data, np.uint8, row_count * step).reshape(row_count, step)
    return padded_rows[:, :row_bytes]


def _decode_yuv422(raw: RawImage, conversion: int) -> Image:
    """Decode packed 4:2:2. At an odd width, the last pixel takes its neighbour's V sample."""
    rows = _get_rows(raw, raw.height, raw.step, 2 * raw.width)
    if raw.width % 2:
        rows = np.hstack([rows, rows[:, -4:][:, :2]])
    return cv2.cvtColor(rows.reshape(raw.height, -1, 2), conversion)[:, : raw.width]


def _decode_semi_planar(raw: RawImage, conversion: int) -> Image:
    """Decode NV12 or NV21: a luma plane, then a chroma plane at half resolution, rounded up."""
    height, width, step = raw.height, raw.width, raw.step
    if len(raw.data) == height * step and 2 * step >= 3 * width:
        step = 2 * step // 3  # Some drivers set step to the data size divided by the height.
    even_width, even_height = width + width % 2, height + height % 2
    rows = _get_rows(raw, height + even_height // 2, step, even_width)
    if height % 2:
        rows = np.insert(rows, height, rows[height - 1], axis=0)
    return cv2.cvtColor(rows, conversion)[:height, :width]
