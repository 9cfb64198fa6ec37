"""A robust fit of the camera's rotation and focus of expansion to sparse background flow.

After the rotation is subtracted, all flow runs along rays from the focus, at any depth. Lengths
are in image widths, from the image's centre.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from carfluent_ros.arrays import Floats
from carfluent_ros.geometry.lens import DEFAULT_FOCAL_RATIO

_FLOW_NOISE = 0.25 / 320
_NOISE_SCHEDULE = (8, 4, 2, 1, 1)
"""The factors on `_FLOW_NOISE` in successive reweighting iterations."""
_ROTATION_PRIOR = (1e2, 1e2, 1e4)
_FOCUS_PRIOR = 1 / 0.04**2
"""A forward camera points within a few degrees of the direction of travel."""
_FOCUS_TIME_CONSTANT_S = 10.0
_MAX_FOCUS_OFFSET = 0.25
_MIN_EXPANSION = 0.03
"""In 1/s. Less may be foliage or pedestrians, and says nothing about the focus."""
_MAX_FOCUS_INFORMATION = 1 / 0.03**2
"""From one pair of frames, whose errors are correlated."""


@dataclass(frozen=True)
class FocusEstimate:
    position: tuple[float, float] = (0.0, 0.0)
    information: Floats = field(default_factory=lambda: np.zeros((2, 2)))
    """The inverse covariance that measurements have added to the prior."""


@dataclass(frozen=True)
class EgoFit:
    yaw_flow: float
    expansion: float
    focus: FocusEstimate


def fit_ego_motion(points: Floats, flow: Floats, elapsed: float, focus: FocusEstimate) -> EgoFit:
    """Fit `flow` (n, 2) at `points` (n, 2) over `elapsed` seconds, and update `focus`."""
    x, y = points.T / DEFAULT_FOCAL_RATIO
    rotation_flow = np.array([(1 + x * x, x * y), (x * y, 1 + y * y), (-y, x)])
    rays = (points - focus.position).T
    radius = np.hypot(*rays) + 0.01
    radial = rays / radius
    tangential = np.array([-radial[1], radial[0]])
    tangential_flow = (flow.T * tangential).sum(axis=0)
    radial_flow = (flow.T * radial).sum(axis=0)
    radial_by_rotation = (rotation_flow * radial).sum(axis=1)
    # The unknowns are three rotations and the shift of the focus.
    jacobian = np.concatenate([(rotation_flow * tangential).sum(axis=1), tangential])
    focus_information = focus.information * math.exp(-elapsed / _FOCUS_TIME_CONSTANT_S)
    prior = np.diag([*_ROTATION_PRIOR, _FOCUS_PRIOR, _FOCUS_PRIOR])
    prior[3:, 3:] += focus_information
    solution = np.zeros(5)
    solution[:2] = _compute_quantile(flow[radius <= _compute_quantile(radius, 0.5)], 0.5)
    for noise_factor in _NOISE_SCHEDULE:
        outward = radial_flow - solution[:3] @ radial_by_rotation
        jacobian[3:] = -tangential * (outward / radius)
        noise = noise_factor * _FLOW_NOISE + 0.04 * np.abs(outward)
        weighted = jacobian / (noise**2 + (tangential_flow - solution @ jacobian) ** 2)
        covariance = np.linalg.inv(weighted @ jacobian.T + prior)
        solution = covariance @ (weighted @ tangential_flow)
    rates = outward / radius / elapsed
    focus = FocusEstimate(focus.position, focus_information)
    if _compute_quantile(rates, 0.4) > _MIN_EXPANSION:
        focus = _update_focus(focus, covariance[3:, 3:], prior[3:, 3:], solution[3:])
    return EgoFit(float(solution[0]) / elapsed, float(_compute_quantile(rates, 0.7)), focus)


def _update_focus(
    focus: FocusEstimate, covariance: Floats, prior: Floats, shift: Floats
) -> FocusEstimate:
    posterior = np.linalg.inv(covariance)
    gained = posterior - prior
    weight = min(_MAX_FOCUS_INFORMATION / (gained.trace() / 2 + 1e-6), 1)
    shift = np.linalg.solve(prior + weight * gained, weight * posterior @ shift)
    x, y = (focus.position + shift).clip(-_MAX_FOCUS_OFFSET, _MAX_FOCUS_OFFSET).tolist()
    return FocusEstimate((x, y), focus.information + weight * gained)


def _compute_quantile(values: Floats, fraction: float) -> Floats:
    """Return `np.quantile` along axis 0, in a tenth of its time for so few values."""
    ordered = np.sort(values, axis=0)
    index, weight = divmod(fraction * (len(values) - 1), 1)
    low = ordered[int(index)]
    return np.asarray(low + weight * (ordered[math.ceil(index + weight)] - low))
