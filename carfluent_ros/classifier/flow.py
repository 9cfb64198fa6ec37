"""OpenCV's DIS optical flow between two crops of a car, on which the classifier is trained."""

import cv2
import numpy as np

from carfluent_ros.aog.crop import GRID_SIZE
from carfluent_ros.arrays import Floats, Image

_CELLS = np.dstack([*np.meshgrid(*map(np.arange, GRID_SIZE)), np.ones(GRID_SIZE[::-1])])
_BODY_CELLS = np.s_[11:27:2, 12:28:2]
"""Cells that lie on the car's body in every view."""
_BODY_FIT = np.linalg.pinv(_CELLS[_BODY_CELLS].reshape(-1, 3))


class DenseFlow:
    def __init__(self) -> None:
        self._dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        self._dis.setFinestScale(0)
        self._dis.setPatchStride(6)
        self._dis.setGradientDescentIterations(8)

    def compute_flow(self, source: Image, target: Image) -> Floats:
        """Return the displacement (h, w, 2) in cells of each cell of `source` to `target`."""
        size = (2 * GRID_SIZE[0], 2 * GRID_SIZE[1])
        first, second = (
            cv2.resize(cv2.cvtColor(crop, cv2.COLOR_BGR2GRAY), size) for crop in (source, target)
        )
        flow = self._dis.calc(first, second, None)  # type: ignore[call-overload]
        return np.asarray(cv2.resize(flow, GRID_SIZE) / 2)


def subtract_body_motion(flow: Floats) -> Floats:
    """Return `flow` (h, w, 2) less the affine motion of the car's body."""
    return np.asarray(flow - _CELLS @ (_BODY_FIT @ flow[_BODY_CELLS].reshape(-1, 2)))
