"""The rendered drives of test/data, and what is true in them."""

import functools
from dataclasses import replace

import numpy as np
from builders import ROOT
from scipy.spatial.transform import Rotation

from carfluent_ros.geometry.calibration import FORWARD_ROTATION, Calibration
from carfluent_ros.geometry.lens import Lens
from carfluent_ros.io.video import open_recording
from carfluent_ros.scene import Odometry

SPEED, FPS = 5.0, 15
PARKED, DOOR_TIP = np.array([29, -2.85]), np.array([29.3, -1.1])
"""From where the camera starts, over the origin of our vehicle's frame."""
DOOR_MOVES_AT = 3.0
_AIM = Rotation.from_euler("ZY", [-np.arctan2(0.3, 10), np.arctan2(0.2, 10)]).as_matrix()
LENS = Lens((960, 540), (835.2, 835.2), (479.5, 269.5))
CALIBRATION = Calibration(LENS, _AIM @ FORWARD_ROTATION, np.array([0, 0, 1.4]))


@functools.cache
def drive(name):
    """Its frames, with calibration and odometry."""
    return [
        replace(frame, calibration=CALIBRATION, odometry=Odometry(SPEED, 0.0))
        for frame in open_recording(ROOT / f"test/data/{name}.mp4").frames
    ]


def contains(outline, point):
    """For a convex outline that runs anticlockwise."""
    corners = np.array(outline)
    edges, rays = np.roll(corners, -1, axis=0) - corners, point - corners
    return bool((edges[:, 0] * rays[:, 1] >= edges[:, 1] * rays[:, 0] - 1e-6).all())
