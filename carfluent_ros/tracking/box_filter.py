"""The tracker's Kalman filter, whose measurements are optical flow and detections.

The coordinates are a box's centre x, centre y, log width and log height. Each has three state
variables: the *patch box*, its velocity, and the offset from it to the vehicle's box. Flow measures
the patch box precisely, but accumulates drift, which the offset models as a random walk. A
detection measures their sum, without drift but with jitter. The patch from which lamps are read
thus follows the flow, and the detector's jitter does not shake it.

Variances are in units of the box's size.
"""

import math
from typing import NamedTuple

import numpy as np

from carfluent_ros.arrays import Floats
from carfluent_ros.ops.jit import njit_cached
from carfluent_ros.ops.kalman import predict_state, update_state

_PATCH, _VELOCITY, _OFFSET = range(3)
_OBSERVE_FLOW = np.array([1.0, 0, 0])
_OBSERVE_DETECTION = np.array([1.0, 0, 1])
_FLOW_VARIANCE = 0.003**2
_DETECTION_VARIANCE = 0.04**2
_PROCESS_NOISE_PER_S = np.diag([0.015, 0.7, 0.011])
"""Camera shake, acceleration and flow drift. Velocity follows flow in about 0.15 s."""
_INITIAL_COVARIANCE = np.diag([0, 0.3, _DETECTION_VARIANCE])
_IDENTITY = np.eye(3)
_VELOCITY_TO_PATCH = np.outer(_IDENTITY[_PATCH], _IDENTITY[_VELOCITY])
_PATCH_ERROR_TO_OFFSET = np.array([[0.0, 0, 0], [0, 1, 0], [1, 0, 1]])
_PATCH_TIME_CONSTANT_S = 1.0
"""How slowly the patch box moves onto the vehicle's box."""


class BoxState(NamedTuple):
    mean: Floats
    """(N, 3, 4)"""
    covariance: Floats
    """(N, 3, 3)"""


def initialize_state(boxes: Floats, velocities: Floats | None = None) -> BoxState:
    """Start at `boxes` (N, 4), with the centres' `velocities` (N, 2) in pixels per second."""
    mean = np.zeros((len(boxes), 3, 4))
    mean[:, _PATCH] = _to_coordinates(boxes)
    if velocities is not None:
        mean[:, _VELOCITY, :2] = velocities
    return BoxState(mean, _INITIAL_COVARIANCE[None].repeat(len(boxes), axis=0))


def predict_boxes(state: BoxState, elapsed: Floats) -> BoxState:
    """Extrapolate at constant velocity over `elapsed` (N,) seconds."""
    seconds = elapsed[:, None, None]
    transition = _IDENTITY + seconds * _VELOCITY_TO_PATCH
    return BoxState(*predict_state(*state, transition, seconds * _PROCESS_NOISE_PER_S))


def fuse_flow(state: BoxState, patch_boxes: Floats) -> BoxState:
    measured = _to_coordinates(patch_boxes)
    return BoxState(*update_state(*state, _OBSERVE_FLOW, measured, _FLOW_VARIANCE))


def fuse_detections(state: BoxState, boxes: Floats) -> BoxState:
    measured = _to_coordinates(boxes)
    return BoxState(*update_state(*state, _OBSERVE_DETECTION, measured, _DETECTION_VARIANCE))


def reanchor_patches(state: BoxState, patch_ages: Floats) -> BoxState:
    """Return the state after new patches are cropped, `patch_ages` (N,) seconds after the last.

    A new patch is exactly at its box, so that box's uncertainty becomes the offset's. The
    vehicle's box and its uncertainty are unchanged.
    """
    shift = state.mean[:, _OFFSET] * -np.expm1(-patch_ages / _PATCH_TIME_CONSTANT_S)[:, None]
    mean = state.mean.copy()
    mean[:, _PATCH] += shift
    mean[:, _OFFSET] -= shift
    return BoxState(mean, _PATCH_ERROR_TO_OFFSET @ state.covariance @ _PATCH_ERROR_TO_OFFSET.T)


def get_boxes(state: BoxState) -> Floats:
    return _to_corners(_OBSERVE_DETECTION @ state.mean)


def get_patch_boxes(state: BoxState) -> Floats:
    return _to_corners(state.mean[:, _PATCH])


@njit_cached("f8[:, ::1](f8[:, :])")
def _to_coordinates(boxes: Floats) -> Floats:
    coordinates = np.empty(boxes.shape)
    for row, axis in np.ndindex(len(boxes), 2):
        coordinates[row, axis] = (boxes[row, axis] + boxes[row, axis + 2]) / 2
        coordinates[row, axis + 2] = math.log(boxes[row, axis + 2] - boxes[row, axis])
    return coordinates


@njit_cached("f8[:, ::1](f8[:, :])")
def _to_corners(coordinates: Floats) -> Floats:
    boxes = np.empty(coordinates.shape)
    for row, axis in np.ndindex(len(coordinates), 2):
        half_size = math.exp(coordinates[row, axis + 2]) / 2
        boxes[row, axis] = coordinates[row, axis] - half_size
        boxes[row, axis + 2] = coordinates[row, axis] + half_size
    return boxes
