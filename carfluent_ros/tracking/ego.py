"""Ego motion: from odometry where there is some, otherwise from the background's optical flow."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from carfluent_ros.arrays import Floats, Image
from carfluent_ros.geometry.lens import DEFAULT_FOCAL_RATIO
from carfluent_ros.imaging.pyramid import Pyramid
from carfluent_ros.scene import Odometry
from carfluent_ros.tracking.ego_fit import FocusEstimate, fit_ego_motion

_THUMBNAIL_PX = 320
_MAX_INTERVAL_S = 0.17
"""A frame is measured if the next one would be later than this after the last measurement."""
_MAX_GAP_S = 0.45
_ROWS_ABOVE_BONNET = 0.8
_MIN_POINTS = 10
_MAX_POINTS = 70
_CELL_PX = 14
_FAST_THRESHOLD = 10
_FAST_RADIUS_PX = 4
_VEHICLE_MARGINS_PX = np.array([-5, -5, 6, 6])
_LK_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.03)


class EgoMotion(NamedTuple):
    """The `ego_motion` input of a graph. Lengths are in image widths, from the image's centre."""

    yaw_flow: float = 0.0
    """The rightward image speed of distant points, per second, as we turn left."""
    focus_x: float = 0.0
    focus_y: float = 0.0
    """The focus of expansion: the point that we drive towards."""
    expansion: float = 0.0
    """Our speed over the distance of the nearer background, in 1/s."""
    speed: float = -1.0
    """The absolute speed in m/s, or -1 without odometry."""
    is_known: bool = False


@dataclass(frozen=True)
class _Reference:
    stamp: float
    grey: Image
    points: Floats


class EgoMotionEstimator:
    """The state of one camera."""

    def __init__(self) -> None:
        self.motion = EgoMotion()
        """The result of the last `update`."""
        self._visual_motion = EgoMotion()
        self._focus = FocusEstimate()
        self._reference: _Reference | None = None
        self._stamp = 0.0
        self._corner_detector = cv2.FastFeatureDetector.create(_FAST_THRESHOLD)

    def update(
        self, image: Pyramid, stamp: float, foreground: Floats, odometry: Odometry | None
    ) -> EgoMotion:
        """Advance to `image`. The boxes `foreground` (n, 4) are excluded from the background."""
        next_stamp = 2 * stamp - self._stamp
        self._stamp = stamp
        if self._reference is None or next_stamp - self._reference.stamp > _MAX_INTERVAL_S:
            self._visual_motion = self._measure_motion(image, stamp, foreground)
        self.motion = self._visual_motion
        if odometry is not None:
            width = image.size[0]
            focal_ratio = (odometry.focal_length or DEFAULT_FOCAL_RATIO * width) / width
            self.motion = self.motion._replace(
                yaw_flow=focal_ratio * odometry.yaw_rate, speed=abs(odometry.speed), is_known=True
            )
        return self.motion

    def _measure_motion(self, image: Pyramid, stamp: float, foreground: Floats) -> EgoMotion:
        scale = min(_THUMBNAIL_PX / max(image.size), 1)
        width, height = (max(round(side * scale), 1) for side in image.size)
        grey = cv2.cvtColor(image.resize((width, height)), cv2.COLOR_BGR2GRAY)
        previous = self._reference
        self._reference = _Reference(stamp, grey, self._detect_corners(grey, foreground * scale))
        unknown = EgoMotion(0, *self._focus.position)
        elapsed = math.inf if previous is None else stamp - previous.stamp
        if previous is None or elapsed > _MAX_GAP_S or len(previous.points) < _MIN_POINTS:
            return unknown
        moved, status, _ = cv2.calcOpticalFlowPyrLK(  # type: ignore[call-overload]
            previous.grey,
            grey,
            previous.points,
            None,
            winSize=(12, 12),
            maxLevel=3,
            criteria=_LK_CRITERIA,
        )
        tracked = status[:, 0].nonzero()[0]
        if len(tracked) < _MIN_POINTS:
            return unknown
        start, end = (
            np.array([previous.points, moved])[:, tracked] - (width / 2, height / 2)
        ) / width
        fit = fit_ego_motion((start + end) / 2, end - start, elapsed, self._focus)
        self._focus = fit.focus
        return EgoMotion(fit.yaw_flow, *fit.focus.position, fit.expansion, is_known=True)

    def _detect_corners(self, grey: Image, foreground: Floats) -> Floats:
        """Return the strongest corner of each grid cell, so that no one object dominates."""
        bonnet_row = round(_ROWS_ABOVE_BONNET * len(grey))
        grey = grey[: bonnet_row + _FAST_RADIUS_PX]
        mask = np.zeros_like(grey)
        mask[:bonnet_row] = 1
        for x1, y1, x2, y2 in np.maximum(foreground + _VEHICLE_MARGINS_PX, 0).astype(int).tolist():
            mask[y1:y2, x1:x2] = 0
        corners = self._corner_detector.detect(grey, mask)
        if not corners:
            return np.empty((0, 2), np.float32)
        order = np.argsort([-corner.response for corner in corners])
        points = np.asarray(cv2.KeyPoint.convert(corners))[order]
        _, strongest = np.unique(points // _CELL_PX @ (1, _THUMBNAIL_PX), return_index=True)
        kept = np.linspace(0, len(strongest) - 1, min(len(strongest), _MAX_POINTS)).astype(int)
        return np.asarray(points[strongest[kept]])
