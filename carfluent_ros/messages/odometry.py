"""From a `nav_msgs/Odometry` to our own motion."""

import math
from typing import Any

import numpy as np

from carfluent_ros.errors import InputError
from carfluent_ros.messages.links import LATEST, Links, frame_name
from carfluent_ros.scene import Odometry

FRESH_S = 0.3
"""How far from an image its odometry may be stamped."""


def odometry_of(message: Any, links: Links, base_frame: str) -> Odometry:
    linear, angular = (
        np.array([each.x, each.y, each.z])
        for each in (message.twist.twist.linear, message.twist.twist.angular)
    )
    child = frame_name(message.child_frame_id)
    if child != base_frame and links.newest(base_frame, child) is not None:
        matrix = links.matrix(base_frame, child, LATEST)
        angular = matrix[:3, :3] @ angular
        linear = matrix[:3, :3] @ linear - np.cross(angular, matrix[:3, 3])
    if not math.isfinite(linear[0] + linear[1] + angular[2]):
        raise InputError("its twist isn't finite")
    return Odometry(float(linear[0]), float(angular[2]), lateral_speed=float(linear[1]))
