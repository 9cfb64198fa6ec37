"""The ground that a door sweeps."""

import math

import cv2
import numpy as np

from carfluent_ros.arrays import Floats
from carfluent_ros.pose.motion import turn
from carfluent_ros.scene import Pose
from carfluent_ros.vocabulary import DOORS, Part

DOOR_LENGTH_M, WIDEST_SWING = 1.2, math.radians(75)

_FRONT_HINGE, _REAR_HINGE = 0.21, -0.03
"""Ahead of the car's centre, as shares of its length."""
_SWINGS = np.linspace(0, WIDEST_SWING, 7)
_SECTOR = DOOR_LENGTH_M * np.array([(0, 0), *zip(-np.cos(_SWINGS), np.sin(_SWINGS), strict=True)])
_AROUND = np.linspace(0, math.tau, 16, endpoint=False)
_CIRCLE = np.column_stack([np.cos(_AROUND), np.sin(_AROUND)])


def side(door: Part) -> int:
    """1 on the car's left and -1 on its right."""
    return 1 if door.endswith("left") else -1


def hinge(pose: Pose, door: Part) -> Floats:
    """Forward and left of the car's centre."""
    ahead = _FRONT_HINGE if door in DOORS[:2] else _REAR_HINGE
    return np.array([ahead * pose.size[0], side(door) * pose.size[1] / 2])


def swept_ground(pose: Pose, door: Part, sigmas: float) -> Floats:
    """A convex outline (n, 2), anticlockwise, grown by so many standard deviations of the pose."""
    offsets = (hinge(pose, door) + _SECTOR * (1, side(door))) @ turn(pose.heading).T
    lever = offsets.mean(axis=0)[::-1] * (-1, 1)
    covariance = np.array(pose.covariance)[:2, :2] + pose.heading_variance * np.outer(lever, lever)
    ellipse = sigmas * _CIRCLE @ np.linalg.cholesky(covariance).T
    sums = (offsets[:, None] + ellipse).reshape(-1, 2)
    hull = cv2.convexHull(sums.astype(np.float32), returnPoints=False).ravel()
    return np.asarray(sums[hull] + pose.position[:2])
