"""From one frame's boxes, views and types to poses.

Each edge of a box is a plane through the camera that touches the vehicle. For a given heading that
is linear in position and size, so each of 72 headings gets an exact Gaussian answer and its odds.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from carfluent_ros.arrays import Floats, Indices, Mask
from carfluent_ros.geometry.calibration import Calibration
from carfluent_ros.ops.jit import njit_cached
from carfluent_ros.pose.shapes import HULLS, SIZE_COVARIANCES, SIZES, TYPE_INDEX
from carfluent_ros.scene import Car
from carfluent_ros.vocabulary import VIEWS, View

_HEADINGS = np.radians(np.arange(-180.0, 180.0, 5.0))
_ROAD_ODDS = np.log(
    0.04
    + np.exp(-0.5 * (np.sin(_HEADINGS) / math.radians(4)) ** 2)
    + 0.15 * np.exp(-0.5 * (np.cos(_HEADINGS) / math.radians(8)) ** 2)
)
"""Most vehicles stand along our own course, and some across it."""
_VIEW_SIGMA, _VIEW_BLUNDERS = math.radians(22), 0.002
_AZIMUTHS = {view: index * math.pi / 4 for index, view in enumerate(VIEWS)} | {
    View.UNKNOWN: math.nan
}
_ALONG_EDGES = np.array(
    [(0, 0.7), (0, 0.3), (0.3, 0), (0.7, 0), (1, 0.3), (1, 0.7), (0.7, 1), (0.3, 1)]
)
"""Two points of the left, top, right and bottom edge, clockwise, as shares of the box."""
_EDGE_PX, _EDGE_SHARE = 1.0, 0.035
"""The error of an edge: pixels, and a share of the box's height."""
_BEYOND_M = np.array([1.0, 0.4, 1.0, 0.3])
"""How far a vehicle goes on past an edge that is cut off, give or take as much."""
_GROUND_M, _GROUND_SLOPE = 0.08, math.radians(0.8)
"""The error of the ground's height: camber and suspension, then pitch and hills."""
_ODDEST = 1.6
"""No box makes a vehicle more than so many times larger or smaller than its type."""
_MODEL_M, _MODEL_BEARING = 0.1, math.radians(0.25)
"""What no fit knows better: mirrors, shadows and the hull, and the mount's heading."""
_GUESSED_GROUND_M, _GUESSED_SLOPE = 0.5, math.radians(4)


@dataclass(frozen=True)
class Fits:
    """Of n vehicles."""

    means: Floats
    """(n, 7): x, y and z of the ground under the centre; length, width, height; heading."""
    covariances: Floats
    """(n, 3, 3) of the position."""
    heading_variances: Floats


def fit_cars(cars: Sequence[Car], cut: Mask, calibration: Calibration) -> Fits:
    """`cut` (n, 4) marks the edges at which something else ends the box."""
    corners = np.array([car.box for car in cars], float)
    pixels = corners[:, None, :2] + _ALONG_EDGES * (corners[:, None, 2:] - corners[:, None, :2])
    rays = calibration.unproject(pixels.reshape(-1, 2)).reshape(-1, 8, 3)
    ground = (
        (_GROUND_M, _GROUND_SLOPE)
        if calibration.has_extrinsics
        else (_GUESSED_GROUND_M, _GUESSED_SLOPE)
    )
    return Fits(
        *_fit_all(
            np.ascontiguousarray(rays),
            np.hypot(_EDGE_SHARE, _EDGE_PX / np.maximum(corners[:, 3] - corners[:, 1], 1)),
            cut,
            np.array([TYPE_INDEX[car.type] for car in cars]),
            np.array([_AZIMUTHS[car.view] for car in cars]),
            np.array([*calibration.position, *ground], float),
        )
    )


@njit_cached()
def _planes(rays: Floats) -> Floats:
    """The outward unit normal of each edge's plane, and in a fifth row the line of sight."""
    planes = np.zeros((5, 3))
    for edge in range(4):
        a, b, square = rays[2 * edge], rays[2 * edge + 1], 1e-30
        for i in range(3):
            planes[edge, i] = b[(i + 1) % 3] * a[(i + 2) % 3] - b[(i + 2) % 3] * a[(i + 1) % 3]
            planes[4, i] += (a[i] + b[i]) / 8
            square += planes[edge, i] ** 2
        for i in range(3):
            planes[edge, i] /= math.sqrt(square)
    return planes


@njit_cached()
def _touch(normal: Floats, heading: float, kind: int, row: Floats) -> None:
    """Make `row` the gradient, in the six unknowns, of how far the hull reaches along `normal`."""
    cos, sin = math.cos(heading), math.sin(heading)
    along, across = cos * normal[0] + sin * normal[1], cos * normal[1] - sin * normal[0]
    size, farthest = SIZES[kind], -math.inf
    for point in range(HULLS.shape[1]):
        x, y, z = HULLS[kind, point, 0], HULLS[kind, point, 1], HULLS[kind, point, 2]
        reach = along * x * size[0] + across * y * size[1] + normal[2] * z * size[2]
        if reach > farthest:
            farthest, row[3], row[4], row[5] = reach, along * x, across * y, normal[2] * z
    row[0], row[1], row[2] = normal[0], normal[1], normal[2]


@njit_cached()
def observe(mean: Floats, covariance: Floats, row: Floats, value: float, variance: float) -> float:
    """A Kalman update, in place, by one linear measurement. Returns its log likelihood."""
    count, miss = len(mean), value
    gain = np.zeros(count)
    for i in range(count):
        for j in range(count):
            gain[i] += covariance[i, j] * row[j]
        miss, variance = miss - row[i] * mean[i], variance + row[i] * gain[i]
    for i in range(count):
        mean[i] += gain[i] * miss / variance
        for j in range(count):
            covariance[i, j] -= gain[i] * gain[j] / variance
    return -0.5 * (miss * miss / variance + math.log(variance))


@njit_cached()
def _log_prior(index: int, bearing: float, azimuth: float) -> float:
    """Of a heading, given the view and the direction from the camera to the vehicle."""
    if math.isnan(azimuth):
        # Something must break the tie between a nose and a tail.
        return float(_ROAD_ODDS[index] + 0.01 * math.cos(_HEADINGS[index]))
    off = (bearing - _HEADINGS[index] - azimuth) % math.tau - math.pi
    seen = math.exp(-0.5 * (off / _VIEW_SIGMA) ** 2)
    return float(_ROAD_ODDS[index] + math.log(seen + _VIEW_BLUNDERS))


@njit_cached()
def _fit_one(
    rays: Floats, error: float, cut: Mask, kind: int, azimuth: float, mount: Floats
) -> tuple[Floats, Floats, Floats]:
    """For each heading: the six unknowns from the camera, their covariance, and the log odds."""
    planes, count = _planes(rays), len(_HEADINGS)
    means, covariances, odds = np.zeros((count, 6)), np.zeros((count, 6, 6)), np.zeros(count)
    rise = 1e-6
    for i in range(3):
        rise += (rays[2, i] - rays[7, i]) ** 2
    near = SIZES[kind, 2] / math.sqrt(rise)
    distance, row = near + SIZES[kind, 0] / 2, np.empty(6)
    for index in range(count):
        mean, covariance = means[index], covariances[index]
        mean[0], mean[1], mean[2] = distance * planes[4, 0], distance * planes[4, 1], -mount[2]
        covariance[0, 0] = covariance[1, 1] = distance**2
        covariance[2, 2] = mount[3] ** 2 + (mount[4] * distance) ** 2
        for i in range(3):
            mean[3 + i] = SIZES[kind, i]
            for j in range(3):
                covariance[3 + i, 3 + j] = SIZE_COVARIANCES[kind, i, j]
        for edge in range(4):
            _touch(planes[edge], _HEADINGS[index], kind, row)
            beyond = _BEYOND_M[edge] * cut[edge]
            variance = (error * SIZES[kind, 2]) ** 2 + beyond**2
            odds[index] += observe(mean, covariance, row, beyond, variance)
        odds[index] += _log_prior(index, math.atan2(mean[1], mean[0]), azimuth)
    return means, covariances, odds


@njit_cached()
def _merge(
    means: Floats, covariances: Floats, odds: Floats, mean: Floats, covariance: Floats
) -> float:
    """Add the mixture's moments to `mean` and `covariance`. Returns the heading's variance."""
    best = 0
    for index in range(len(odds)):
        best = index if odds[index] > odds[best] else best
    most, total = odds[best], 0.0
    for index in range(len(odds)):
        odds[index] = math.exp(odds[index] - most)
        total += odds[index]
    turn, variance = 0.0, (_HEADINGS[1] - _HEADINGS[0]) ** 2 / 4
    for index in range(len(odds)):
        # Whether nose or tail leads is the view's to say. It is no doubt about the axis.
        off = (_HEADINGS[index] - _HEADINGS[best] + math.pi / 2) % math.pi - math.pi / 2
        share = odds[index] / total
        turn, variance = turn + share * off * (abs(off) < math.pi / 6), variance + share * off**2
        for i in range(6):
            mean[i] += share * means[index, i]
    mean[6] = _HEADINGS[best] + turn
    for index in range(len(odds)):
        for i in range(3):
            for j in range(3):
                apart = (means[index, i] - mean[i]) * (means[index, j] - mean[j])
                covariance[i, j] += odds[index] / total * (covariances[index, i, j] + apart)
    return float(variance)


@njit_cached("(f8[:, :, ::1], f8[:], b1[:, :], i8[:], f8[:], f8[:])")
def _fit_all(
    rays: Floats, errors: Floats, cut: Mask, kinds: Indices, azimuths: Floats, mount: Floats
) -> tuple[Floats, Floats, Floats]:
    """`mount` is the camera's position, then the ground's error in height and in slope."""
    count = len(rays)
    means, covariances, headings = np.zeros((count, 7)), np.zeros((count, 3, 3)), np.zeros(count)
    for car in range(count):
        each = _fit_one(rays[car], errors[car], cut[car], kinds[car], azimuths[car], mount)
        headings[car] = _merge(each[0], each[1], each[2], means[car], covariances[car])
        for i in range(3):
            usual = SIZES[kinds[car], i]
            means[car, 3 + i] = min(max(means[car, 3 + i], usual / _ODDEST), usual * _ODDEST)
        aside = _MODEL_BEARING * math.hypot(means[car, 0], means[car, 1])
        for i in range(3):
            means[car, i] += mount[i]
            covariances[car, i, i] += _MODEL_M**2 + aside**2
    return means, covariances, headings
