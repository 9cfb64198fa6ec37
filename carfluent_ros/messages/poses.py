"""Poses and door zones, from the road frame into the user's."""

from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from carfluent_ros.arrays import Floats
from carfluent_ros.messages.placement import Placement
from carfluent_ros.messages.zone_cloud import sample_zone_points
from carfluent_ros.scene import Pose, Zone

POINT = np.dtype(
    [
        *((axis, "<f4") for axis in "xyz"),
        *(("intensity", "u1"), ("return_type", "u1"), ("channel", "<u2")),
    ]
)
"""Autoware's PointXYZIRC, without which its filters refuse a cloud."""
_LEVEL_VARIANCE = 0.05**2
"""Of what the flat road rules out: roll and pitch, their rates, and a vertical speed."""
_ANY_SPEED_M_S = 30.0


def fill_poses(cars: list[Any], poses: list[Pose], placement: Placement) -> None:
    """Into the `CarFluent` of each."""
    headings = Rotation.from_rotvec([(0, 0, pose.heading) for pose in poses])
    turns = (Rotation.from_matrix(placement.matrix[:3, :3]) * headings).as_quat()
    rows = np.hstack([_motions(poses, placement), turns]).tolist()
    for car, pose, row, (placed, moving) in zip(
        cars, poses, rows, _covariances(poses, placement), strict=True
    ):
        car.has_3d, twist, turn = True, car.twist.twist, car.pose.pose.orientation
        vectors = car.pose.pose.position, twist.linear, twist.angular, turn
        for start, vector in zip(range(0, 12, 3), vectors, strict=True):
            vector.x, vector.y, vector.z = row[start : start + 3]
        turn.w, (car.size.x, car.size.y, car.size.z) = row[12], pose.size
        car.pose.covariance[:], car.twist.covariance[:] = placed.ravel(), moving.ravel()


def _moved(points: Floats, matrix: Floats) -> Floats:
    return np.asarray(points @ matrix[:3, :3].T + matrix[:3, 3])


def _motions(poses: list[Pose], placement: Placement) -> Floats:
    """(n, 9): position, velocity and angular velocity, all as the user's frame sees them."""
    rotation = placement.matrix[:3, :3]
    rate = np.zeros((4, 4)) if placement.rate is None else placement.rate
    places = np.array([pose.position for pose in poses])
    velocities = np.array([pose.velocity for pose in poses]) @ rotation[:, :2].T
    spin = rate[:3, :3] @ rotation.T
    ours = (spin - spin.T)[(2, 0, 1), (1, 2, 0)] / 2
    turning = np.outer([pose.yaw_rate for pose in poses], rotation[:, 2]) + ours
    return np.hstack([_moved(places, placement.matrix), velocities + _moved(places, rate), turning])


def _covariances(poses: list[Pose], placement: Placement) -> Floats:
    """(n, 2, 6, 6): of the pose, and of the twist."""
    covariances = np.tile(_LEVEL_VARIANCE * np.eye(6), (len(poses), 2, 1, 1))
    covariances[:, 0, :3, :3] = [pose.covariance for pose in poses]
    covariances[:, 1, :2, :2] = [pose.velocity_covariance for pose in poses]
    covariances[:, :, 5, 5] = [(pose.heading_variance, pose.yaw_rate_variance) for pose in poses]
    if placement.rate is None:
        covariances[:, 1, :2, :2] += _ANY_SPEED_M_S**2 * np.eye(2)
    rotation = np.zeros((6, 6))
    rotation[:3, :3] = rotation[3:, 3:] = placement.matrix[:3, :3]
    return np.asarray(rotation @ covariances @ rotation.T)


def corners(zone: Zone, placement: Placement) -> Floats:
    return _moved(np.array([(x, y, zone.ground) for x, y in zone.outline]), placement.matrix)


def cloud(zones: tuple[Zone, ...], placement: Placement) -> np.ndarray[Any, Any]:
    places = _moved(sample_zone_points(zones), placement.matrix)
    points = np.zeros(len(places), POINT)
    points["x"], points["y"], points["z"] = places.T
    return points
