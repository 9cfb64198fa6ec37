"""From a `CameraInfo` to a lens."""

import re
from typing import Any

import numpy as np

from carfluent_ros.arrays import Floats
from carfluent_ros.errors import InputError
from carfluent_ros.geometry.lens import Lens

_PINHOLES, _FISHEYES = ("plumb_bob", "rational_polynomial", ""), ("equidistant", "fisheye")


def lens_of(info: Any, *, rectified: bool) -> tuple[Lens, Floats]:
    """The lens, and the matrix (4, 4) from the frame that it looks along to the header's.

    The two differ for the rectified images of a stereo pair.
    """
    if info.k[0] == 0 and info.p[0] == 0:
        raise InputError("camera_info is all zeros; calibrate the camera")
    to_header, model = np.eye(4), info.distortion_model
    if (rectified and info.p[0] != 0) or info.k[0] == 0:
        matrix = np.reshape(info.p, (3, 4))
        if info.p[5] != 0:
            to_header[:2, 3] = -matrix[:2, 3] / matrix.diagonal()[:2]
    else:
        matrix = np.reshape(info.k, (3, 3))
    fisheye = model in _FISHEYES and not rectified
    distortion = tuple(map(float, info.d)) if fisheye or (any(info.d) and not rectified) else ()
    if distortion and model not in _PINHOLES + _FISHEYES:
        raise InputError(
            f"can't undo the distortion model {model!r}; use the camera's rectified images"
        )
    roi = info.roi
    size = (roi.width, roi.height) if roi.width and roi.height else (info.width, info.height)
    focal = float(matrix[0, 0]), float(matrix[1, 1])
    centre = float(matrix[0, 2]) - roi.x_offset, float(matrix[1, 2]) - roi.y_offset
    lens = Lens(size, focal, centre, distortion, fisheye)
    bins = max(info.binning_x, 1), max(info.binning_y, 1)
    return lens.resize((size[0] // bins[0], size[1] // bins[1])), to_header


def camera_info_beside(image_topic: str) -> str:
    """Where image_transport has it."""
    return image_topic.removesuffix("/compressed").rpartition("/")[0] + "/camera_info"


def is_rectified(image_topic: str) -> bool:
    """As image_proc's `image_rect` and `image_rect_color` are."""
    return re.search(r"(^|[/_])rect", image_topic) is not None
