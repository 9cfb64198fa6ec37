"""Camera intrinsics: projection in the optical frame, with x right, y down and z forward."""

import math
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from carfluent_ros.arrays import Floats
from carfluent_ros.errors import InputError

DEFAULT_FOCAL_RATIO = 0.8
"""Focal length divided by image width: a horizontal field of view of 64°."""

_UNDISTORT_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 50, 0.01)
_FISHEYE_ANGLES = np.radians(np.arange(0, 120, 0.1))
_ASPECT_RATIO_TOLERANCE = 0.02
_MIN_DEPTH_M = 0.05
_undistort: Any = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)
"""OpenCV 5 merged `undistortPointsIter` into `undistortPoints`."""


@dataclass(frozen=True)
class Lens:
    size: tuple[int, int]
    """The image width and height that `focal` and `centre` refer to, in pixels."""
    focal: tuple[float, float]
    centre: tuple[float, float]
    """The principal point. As in OpenCV and ROS, the centre of the first pixel is (0, 0)."""
    distortion: tuple[float, ...] = ()
    """OpenCV's 4, 5 or 8 coefficients, or none."""
    fisheye: bool = False
    """Whether the four coefficients are those of the equidistant model."""

    def __post_init__(self) -> None:
        parameters = *self.focal, *self.centre, *self.distortion
        if not (all(map(math.isfinite, parameters)) and min(*self.focal, *self.size) > 0):
            raise InputError(
                f"the calibration has focal lengths {self.focal} and size {self.size}; "
                "calibrate the camera so that these are positive and all values finite"
            )
        if len(self.distortion) not in ((4,) if self.fisheye else (0, 4, 5, 8)):
            raise InputError(
                f"the calibration has {len(self.distortion)} distortion coefficients; "
                "give 4, 5 or 8, and 4 for a fisheye"
            )

    @classmethod
    def from_image_size(cls, size: tuple[int, int]) -> "Lens":
        """Create a centred pinhole lens with the default field of view."""
        focal = DEFAULT_FOCAL_RATIO * size[0]
        return cls(size, (focal, focal), ((size[0] - 1) / 2, (size[1] - 1) / 2))

    def rescale(self, size: tuple[int, int]) -> "Lens":
        """Return `resize(size)`, or raise `InputError` if `size` has another aspect ratio."""
        if abs(size[0] * self.size[1] / (size[1] * self.size[0]) - 1) > _ASPECT_RATIO_TOLERANCE:
            raise InputError(
                f"the calibration is for {self.size[0]}x{self.size[1]} and the image is "
                f"{size[0]}x{size[1]}; calibrate at that resolution"
            )
        return self.resize(size)

    def resize(self, size: tuple[int, int]) -> "Lens":
        """Return the intrinsics of the image resized to `size` (width, height)."""
        if size == self.size:
            return self
        scale_x = size[0] / self.size[0]
        scale_y = size[1] / self.size[1]
        focal = self.focal[0] * scale_x, self.focal[1] * scale_y
        centre = (self.centre[0] + 0.5) * scale_x - 0.5, (self.centre[1] + 0.5) * scale_y - 0.5
        return replace(self, size=size, focal=focal, centre=centre)

    def unproject(self, pixels: Floats) -> Floats:
        """Unproject `pixels` (n, 2), measured from the image's corner, to unit vectors (n, 3)."""
        normalized = (pixels - 0.5 - self.centre) / self.focal
        depth = np.ones(len(normalized))
        if self.fisheye:
            radius = np.maximum(np.hypot(*normalized.T), 1e-9)
            angle = np.interp(radius, self._compute_fisheye_radii(), _FISHEYE_ANGLES)
            normalized = normalized * (np.sin(angle) / radius)[:, None]
            depth = np.cos(angle)
        elif any(self.distortion):
            matrix = np.diag([*self.focal, 1.0])
            coefficients = np.array(self.distortion, float)
            distorted = (normalized * self.focal)[:, None]
            undistorted = _undistort(
                distorted,
                matrix,
                coefficients,
                R=np.eye(3),
                P=np.eye(3),
                criteria=_UNDISTORT_CRITERIA,
            )
            normalized = np.asarray(undistorted[:, 0], float)
        rays = np.column_stack([normalized, depth])
        return np.asarray(rays / np.sqrt((rays * rays).sum(axis=1, keepdims=True)))

    def project(self, points: Floats) -> Floats:
        """Project `points` (n, 3) to pixels (n, 2); NaN outside the lens model's domain."""
        if self.fisheye:
            axis_distance = np.maximum(np.hypot(points[:, 0], points[:, 1]), 1e-9)
            angle = np.arctan2(axis_distance, points[:, 2])
            radius = np.interp(angle, _FISHEYE_ANGLES, self._compute_fisheye_radii(), right=np.nan)
            normalized = points[:, :2] * (radius / axis_distance)[:, None]
        else:
            normalized = points[:, :2] / np.where(
                points[:, 2:] > _MIN_DEPTH_M, points[:, 2:], np.nan
            )
            if any(self.distortion):
                normalized = self._distort(normalized)
        return np.asarray(normalized * self.focal + self.centre + 0.5)

    def _distort(self, normalized: Floats) -> Floats:
        zero = np.zeros(3)
        coefficients = np.array(self.distortion, float)
        points = np.column_stack([normalized, np.ones(len(normalized))])
        distorted = cv2.projectPoints(points, zero, zero, np.eye(3), coefficients)[0][:, 0]
        # The polynomial is not monotonic, so points far outside the image could map into it.
        corners = self.unproject(np.array([(0, 0), (1, 0), (0, 1), (1, 1)], float) * self.size)
        max_radius = (np.hypot(corners[:, 0], corners[:, 1]) / corners[:, 2]).max()
        return np.where(np.hypot(*normalized.T)[:, None] <= 1.01 * max_radius, distorted, np.nan)

    def _compute_fisheye_radii(self) -> Floats:
        radial_factor = np.polyval([*self.distortion[::-1], 1], _FISHEYE_ANGLES**2)
        return np.maximum.accumulate(_FISHEYE_ANGLES * radial_factor)
