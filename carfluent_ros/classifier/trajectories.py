"""Dense trajectories on the stabilised crops of a car, which replace the paper's iDT."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from carfluent_ros.aog.crop import GRID_SIZE
from carfluent_ros.arrays import Floats, Image
from carfluent_ros.classifier.flow import DenseFlow, subtract_body_motion

_STEP_COUNT = 4
_STEP_STRIDE = 2
_MAX_TRAJECTORIES = 40
DESCRIPTOR_LENGTH = 2 + 2 * _STEP_COUNT + 4 + 2 + 2 + 3
_START_CELLS = np.mgrid[1 : GRID_SIZE[0] : 2, 1 : GRID_SIZE[1] : 2].reshape(2, -1).T.astype(float)
_GRID_CENTRE = np.array(GRID_SIZE) / 2
_MIN_GRADIENT = 4.0
"""In grey levels per cell. Flow is undefined on a surface without texture."""


class _FlowStep(NamedTuple):
    flow: Floats
    """(h, w, 2) in cells."""
    local_velocity: Floats
    """(h, w, 2) in cells per second, relative to the body."""
    grey: Floats
    """(h, w): the earlier crop."""


class TrajectoryExtractor:
    """Collects the trajectory descriptors of one car.

    A descriptor holds the start, the steps, the motion boundaries and gradient at the start, and
    the motion and view of the car. The body's motion is subtracted, as iDT subtracts the camera's.
    """

    def __init__(self, dense_flow: DenseFlow) -> None:
        self._dense_flow = dense_flow
        self._previous_crop: Image | None = None
        self._steps: deque[_FlowStep] = deque(maxlen=_STEP_COUNT)
        self._step_count = 0
        self.descriptors = [np.empty((0, DESCRIPTOR_LENGTH), np.float32)]

    def add_crop(self, crop: Image, elapsed: float, car_features: Floats) -> None:
        """Add a crop `elapsed` seconds after the last. `car_features` (5,) ends each descriptor."""
        previous_crop = self._previous_crop
        self._previous_crop = crop
        if previous_crop is None:
            return
        flow = self._dense_flow.compute_flow(previous_crop, crop)
        grey = previous_crop[2::4, 2::4].mean(axis=-1)
        self._steps.append(_FlowStep(flow, subtract_body_motion(flow) / elapsed, grey))
        self._step_count += 1
        if len(self._steps) == _STEP_COUNT and self._step_count % _STEP_STRIDE == 0:
            self.descriptors.append(self._compute_descriptors(car_features))

    def _compute_descriptors(self, car_features: Floats) -> Floats:
        first_step = self._steps[0]
        x, y = _START_CELLS.astype(int).T
        gradient = np.dstack(np.gradient(first_step.grey))[y, x]
        boundaries = np.dstack(np.gradient(first_step.local_velocity, axis=(0, 1)))[y, x]
        positions = _START_CELLS
        velocities = []
        for step in self._steps:
            x, y = np.clip(positions.round(), 0, np.array(GRID_SIZE) - 1).astype(int).T
            velocities.append(step.local_velocity[y, x])
            positions = positions + step.flow[y, x]
        # The margins are mostly background, which moves when the camera does.
        offsets = (_START_CELLS - _GRID_CENTRE) / _GRID_CENTRE
        centre_weight = np.exp(-(offsets**2).sum(axis=1) * math.e)
        saliency = np.linalg.norm(sum(velocities), axis=1) * centre_weight
        has_texture = np.abs(gradient).sum(axis=1) > _MIN_GRADIENT
        selected = np.argsort(-saliency * has_texture)[:_MAX_TRAJECTORIES]
        columns = [
            3 * offsets,
            np.arcsinh(np.hstack(velocities) / 3) / 2,
            np.arcsinh(boundaries) / 3,
            np.arcsinh(np.abs(gradient) / 10) / 3,
            np.tile(car_features, (len(_START_CELLS), 1)),
        ]
        return np.asarray(np.hstack(columns)[selected], np.float32)
