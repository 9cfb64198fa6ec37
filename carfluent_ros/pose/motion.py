"""One car's pose and velocity over time, in a frame that moves with us."""

import math
from dataclasses import dataclass

import numpy as np

from carfluent_ros.arrays import Floats
from carfluent_ros.ops.jit import njit_cached
from carfluent_ros.pose.fit import observe
from carfluent_ros.scene import Odometry, Pose

_JITTER, _INDEPENDENT_AFTER_S = 0.12, 0.1
"""The share of a fit's variance that changes from one detection to the next. The rest is our
guess of the car's size, which stays wrong however long we watch."""
_ACCELERATION = 3.0
"""The variance, in m²/s², that a velocity gains in a second."""
_FIRST_SPEED_M_S, _MEMORY_S = 12.0, 0.3
_YAW_RATE = 0.3
"""In rad/s. A car's own is not measured, and seldom more."""


def turn(angle: float) -> Floats:
    cos, sin = math.cos(angle), math.sin(angle)
    return np.array([(cos, -sin), (sin, cos)])


@dataclass(frozen=True)
class OwnMove:
    """From one frame to the next. Without odometry, we are taken to stand still."""

    seconds: float
    known: bool
    measured: bool
    """False also in a gap in the odometry, through which we are taken to keep our course."""
    twist: Floats
    """Our speed forward and to the left, and our yaw rate, now."""
    angle: float
    shift: Floats

    @classmethod
    def between(
        cls, before: Odometry | None, now: Odometry | None, seconds: float, *, measured: bool
    ) -> "OwnMove":
        twist = _twist(now)
        step = (twist + _twist(now and (before or now))) * (seconds / 2)
        return cls(seconds, now is not None, measured, twist, step[2], turn(step[2] / 2) @ step[:2])

    def carry(self, points: Floats) -> Floats:
        """Where points (..., 2) that stand still are now."""
        return (points - self.shift) @ turn(self.angle)


def _twist(odometry: Odometry | None) -> Floats:
    if odometry is None:
        return np.zeros(3)
    return np.array([odometry.speed, odometry.lateral_speed, odometry.yaw_rate], float)


class PoseFilter:
    """A Kalman filter of constant velocity: over the ground if our own is known."""

    def __init__(self) -> None:
        self._mean, self._covariance = np.zeros(4), np.zeros((4, 4))
        self._slow = np.full(15, np.nan)
        """What is only smoothed: z, size, heading, its variance and the fit's covariance."""

    @property
    def velocity(self) -> Floats:
        return self._mean[2:].copy()

    def keep_nose(self, fit: Floats) -> None:
        """Turn a row of `Fits` that had no view to tell nose from tail the way that we had it."""
        if math.cos(fit[6] - self._slow[4]) < 0:
            fit[6] += math.pi

    def update(
        self, fit: Floats, covariance: Floats, heading_variance: float, cut: bool, move: OwnMove
    ) -> Pose:
        """`fit` and the variances are a row of `Fits`; `cut`, whether any edge was."""
        state = self._mean, self._covariance, self._slow
        noise = 1.0 if cut else _JITTER
        _advance(*state, move.seconds, move.angle, move.shift)
        _correct(*state, fit, covariance, heading_variance, noise, move.seconds)
        x, y, vx, vy = self._mean.tolist()
        z, length, width, height, heading, heading_variance, *fitted = self._slow.tolist()
        (xx, xy, *_), (_, yy, *_), (*_, uu, uv), (*_, vv) = self._covariance.tolist()
        forward, left, yaw_rate = move.twist.tolist()
        vx, vy = vx - forward + yaw_rate * y, vy - left - yaw_rate * x
        # An error in range is the same share of the speed.
        scale = (fitted[0] + fitted[4]) / max(x * x + y * y, 1)
        uv += scale * vx * vy
        return Pose(
            position=(x, y, z + height / 2),
            heading=heading,
            size=(length, width, height),
            velocity=(vx, vy),
            yaw_rate=-yaw_rate,
            covariance=(
                (fitted[0] + xx, fitted[1] + xy, fitted[2]),
                (fitted[1] + xy, fitted[4] + yy, fitted[5]),
                (fitted[2], fitted[5], fitted[8]),
            ),
            heading_variance=heading_variance,
            velocity_covariance=((uu + scale * vx * vx, uv), (uv, vv + scale * vy * vy)),
            yaw_rate_variance=_YAW_RATE**2,
        )


@njit_cached("void(f8[:], f8[:, :], f8[:], f8, f8, f8[:])")
def _advance(
    mean: Floats, covariance: Floats, slow: Floats, seconds: float, angle: float, shift: Floats
) -> None:
    cos, sin = math.cos(angle), math.sin(angle)
    for i in range(2):
        mean[i] -= shift[i]
    # Columns, then rows, then the mean: each moves on by its velocity, and turns against us.
    for index in range(9):
        v = covariance[:, index] if index < 4 else covariance[index - 4] if index < 8 else mean
        x, y = v[0] + seconds * v[2], v[1] + seconds * v[3]
        v[0], v[1] = cos * x + sin * y, cos * y - sin * x
        v[2], v[3] = cos * v[2] + sin * v[3], cos * v[3] - sin * v[2]
    for i in range(2):
        covariance[i, i] += _ACCELERATION * seconds**3 / 3
        covariance[i, i + 2] += _ACCELERATION * seconds**2 / 2
        covariance[i + 2, i] += _ACCELERATION * seconds**2 / 2
        covariance[i + 2, i + 2] += _ACCELERATION * seconds
    slow[4] -= angle


@njit_cached("void(f8[:], f8[:, :], f8[:], f8[:], f8[:, :], f8, f8, f8)")
def _correct(
    mean: Floats,
    covariance: Floats,
    slow: Floats,
    fit: Floats,
    fitted: Floats,
    heading_variance: float,
    noise: float,
    seconds: float,
) -> None:
    gain, row = -math.expm1(-seconds / _MEMORY_S), np.zeros(4)
    if math.isnan(slow[0]):
        gain = 1.0
        for i in range(4):
            mean[i], covariance[i, :] = (fit[i] if i < 2 else 0), 0
            covariance[i, i] = (100 if i < 2 else _FIRST_SPEED_M_S) ** 2
        slow[:] = 0
    else:
        noise *= max(_INDEPENDENT_AFTER_S / seconds, 1)
    # x, and then what y adds to it, are independent measurements.
    slope, row[0] = fitted[0, 1] / fitted[0, 0], 1
    observe(mean, covariance, row, fit[0], noise * fitted[0, 0])
    row[0], row[1] = -slope, 1
    rest = fitted[1, 1] - slope * fitted[0, 1]
    observe(mean, covariance, row, fit[1] - slope * fit[0], noise * rest)
    for i in range(4):
        slow[i] += gain * (fit[2 + i] - slow[i])
    off = (fit[6] - slow[4] + math.pi / 2) % math.pi - math.pi / 2
    slow[4] = (fit[6] - (1 - gain) * off + math.pi) % math.tau - math.pi
    slow[5] += gain * (heading_variance - slow[5])
    for i in range(9):
        slow[6 + i] += gain * (fitted[i // 3, i % 3] - slow[6 + i])
