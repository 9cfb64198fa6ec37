"""A picture as each kind of camera would publish it, encoded without OpenCV's conversions."""

from types import SimpleNamespace

import cv2
import numpy as np

BAYER = ["bayer_rggb", "bayer_bggr", "bayer_gbrg", "bayer_grbg"]
YUV = ["yuv422", "uyvy", "yuv422_yuy2", "yuyv", "nv12", "nv21"]
COLOUR = [*(f"{n}{b}" for n in ("bgr", "rgb", "bgra", "rgba", *BAYER) for b in (8, 16)), *YUV]
_BT601 = np.array([[25, 129, 66], [112, -74, -38], [-18, -94, 112]]) / 256


def header(stamp=0.0):
    return SimpleNamespace(stamp=SimpleNamespace(sec=int(stamp), nanosec=round(stamp % 1 * 1e9)))


def raw(encoding, width, height, step, data, is_bigendian=0, stamp=0.0):
    return SimpleNamespace(**locals(), header=header(stamp))


def compressed(words, pixels, suffix=".png", stamp=0.0):
    data = cv2.imencode(suffix, pixels)[1].tobytes()
    return SimpleNamespace(format=words, data=data, header=header(stamp))


def mosaic(image, order):
    pixels = np.empty(image.shape[:2], image.dtype)
    for place, colour in enumerate(order):
        rows, columns = slice(place // 2, None, 2), slice(place % 2, None, 2)
        pixels[rows, columns] = image[rows, columns, "bgr".index(colour)]
    return pixels


def _yuv_rows(image, encoding):
    height, width = image.shape[:2]
    even = np.pad(image, ((0, height % 2), (0, width % 2), (0, 0)), "edge")
    y, u, v = np.moveaxis((even @ _BT601.T + (16, 128, 128)).round().astype(np.uint8), 2, 0)
    if encoding.startswith("nv"):
        colours = np.dstack([u, v] if encoding == "nv12" else [v, u])[::2, ::2]
        return np.vstack([y[:height], colours.reshape(len(colours), -1)])
    colours = np.dstack([u, v])[:, ::2].reshape(y.shape)
    planes = [colours, y] if encoding in ("yuv422", "uyvy") else [y, colours]
    return np.dstack(planes).reshape(len(y), -1)[:height, : 2 * width]


def published(image, encoding, *, bits=16, big=False, padding=0, stamp=0.0):
    """`bits` are those that a 16-bit encoding uses."""
    name = encoding.rstrip("816")
    if encoding in YUV:
        rows = _yuv_rows(image, encoding)
    else:
        if name in BAYER:
            pixels = mosaic(image, name[-4:])
        elif name == "mono":
            pixels = (image @ [0.114, 0.587, 0.299]).round().astype(np.uint8)
        else:
            pixels = image[..., ["bgr".index(colour) for colour in name[:3]]]
        if encoding.endswith("16"):
            pixels = (pixels * ((2**bits - 1) / 255)).round().astype(np.uint16)
        if name.endswith("a"):
            pixels = np.dstack([pixels, ~np.zeros_like(pixels[..., 0])])
        ordered = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">" if big else "<"))
        rows = ordered.reshape(len(image), -1).view(np.uint8)
    rows = np.pad(rows, ((0, 0), (0, padding)), constant_values=255)
    return raw(encoding, *image.shape[1::-1], rows.shape[1], rows.tobytes(), int(big), stamp)
