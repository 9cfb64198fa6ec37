"""What is asked of a tree of coordinate frames: tf2's in the node, and a bag's without ROS."""

from typing import Any, Protocol

import numpy as np
from scipy.spatial.transform import Rotation

from carfluent_ros.arrays import Floats

LATEST = 0
"""In place of a stamp."""


class Links(Protocol):
    """Stamps are in nanoseconds."""

    def newest(self, target: str, source: str) -> int | None:
        """The last stamp that a link holds for; 0 if it is static, and None if there is none."""

    def matrix(self, target: str, source: str, stamp: int) -> Floats:
        """(4, 4): from coordinates in `source` to those in `target`. Raises `InputError`."""


def matrix_of(transform: Any) -> Floats:
    matrix, turn, shift = np.eye(4), transform.rotation, transform.translation
    matrix[:3, :3] = Rotation.from_quat([turn.x, turn.y, turn.z, turn.w]).as_matrix()
    matrix[:3, 3] = shift.x, shift.y, shift.z
    return matrix


def frame_name(frame_id: str) -> str:
    """Recordings from ROS 1 begin it with a slash, which tf2 refuses."""
    return frame_id.lstrip("/")
