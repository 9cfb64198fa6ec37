"""Adds poses and door zones to one camera's scenes."""

import functools
from dataclasses import replace

import numpy as np

from carfluent_ros.arrays import Floats, Mask
from carfluent_ros.geometry.calibration import Calibration
from carfluent_ros.ops import boxes
from carfluent_ros.pose.fit import fit_cars
from carfluent_ros.pose.motion import OwnMove, PoseFilter
from carfluent_ros.pose.zones import Located, ZoneMemory
from carfluent_ros.scene import DOOR_HEIGHTS_M, Car, Frame, Odometry, Scene
from carfluent_ros.settings import Settings
from carfluent_ros.vocabulary import DOORS, Status, View

_RIM = 0.006
"""An edge within this share of the image's width from its border is the border's doing."""
_BEYOND_EDGES = np.array(
    [(-0.1, 0.2, 0, 0.8), (0.2, -0.1, 0.8, 0), (1, 0.2, 1.1, 0.8), (0.2, 1, 0.8, 1.1)]
)
_SETTLING_S = 0.6
"""After blindness, a door that is open takes a few parses to read. Until then nothing is clear."""


class Locator:
    """It must see every frame of a recording, also those without calibration."""

    def __init__(self) -> None:
        self._filters: dict[int, PoseFilter] = {}
        self._memory = ZoneMemory()
        self._stamp: float | None = None
        self._odometry: Odometry | None = None
        self._measured_at = 0.0
        self._has_extrinsics = False
        self._blind_at = -np.inf

    def locate(self, scene: Scene, frame: Frame, settings: Settings) -> Scene:
        """`frame.calibration` must be for the image's size."""
        calibration, before, stamp = frame.calibration, self._odometry, self._stamp
        self._stamp, measured = frame.stamp, frame.odometry is not None
        if not scene.valid:
            self._blind_at = frame.stamp
        if measured or frame.stamp - self._measured_at > settings.zone_timeout:
            self._odometry, self._measured_at = frame.odometry, frame.stamp
        if calibration is None and not (self._filters or self._memory.zones()):
            return scene
        elapsed = 0.0 if stamp is None else frame.stamp - stamp
        move = OwnMove.between(before, self._odometry, elapsed, measured=measured)
        if calibration is not None and calibration.has_extrinsics != self._has_extrinsics:
            self._filters, self._memory, self._has_extrinsics = (
                {},
                ZoneMemory(),
                calibration.has_extrinsics,
            )
        if calibration is None or move.known != (before is not None):
            self._filters = {}
        self._memory.advance(move, functools.partial(_in_view, scene, frame), settings)
        if calibration is None:
            return scene
        located = self._follow(scene, frame, calibration, move)
        cars = tuple(replace(each.car, pose=each.pose) for each in located)
        if not scene.valid:
            return replace(scene, cars=cars)
        self._memory.see(
            located, move, settings.zone_sigmas, has_extrinsics=calibration.has_extrinsics
        )
        zones = self._memory.zones()
        if not zones and frame.stamp - self._blind_at < _SETTLING_S and any(map(_unread, cars)):
            return replace(scene, cars=cars)
        return replace(scene, cars=cars, zones=zones)

    def _follow(
        self, scene: Scene, frame: Frame, calibration: Calibration, move: OwnMove
    ) -> list[Located]:
        self._filters = {car.id: self._filters.get(car.id) or PoseFilter() for car in scene.cars}
        if not scene.cars:
            return []
        cut = _cut_edges(np.array([car.box for car in scene.cars], float), frame)
        fits, located = fit_cars(scene.cars, cut, calibration), []
        rows = fits.means, fits.covariances, fits.heading_variances, cut.any(axis=1).tolist()
        for car, (fit, covariance, variance, is_cut) in zip(
            scene.cars, zip(*rows, strict=True), strict=True
        ):
            if car.view is View.UNKNOWN:
                self._filters[car.id].keep_nose(fit)
            pose = self._filters[car.id].update(fit, covariance, variance, is_cut, move)
            located.append(Located(car, pose, self._filters[car.id].velocity, is_cut))
        return located


def _unread(car: Car) -> bool:
    return car.readable and any(car.parts[door].status is Status.UNKNOWN for door in DOORS)


def _cut_edges(corners: Floats, frame: Frame) -> Mask:
    """(n, 4): the edges of boxes that lie on the image's border or on our bodywork."""
    rim = _RIM * frame.size[0]
    cut = np.hstack([corners[:, :2] < rim, corners[:, 2:] > np.subtract(frame.size, rim)])
    if frame.mask is not None:
        beyond = boxes.denormalize(_BEYOND_EDGES, corners[:, None])[:, :, None]
        cut |= boxes.compute_ioa(beyond, frame.mask.to_boxes(frame.size)).sum(axis=2) > 0.5
    return cut


def _in_view(scene: Scene, frame: Frame, car: int, outline: Floats, least: float) -> bool:
    if frame.calibration is None or not scene.valid:
        return False
    middle = np.append(outline.mean(axis=0), DOOR_HEIGHTS_M[-1])
    if np.linalg.norm(middle - frame.calibration.position) < least:
        return False
    (x, y), (_, ground) = frame.calibration.project(np.array([middle, middle * (1, 1, 0)]))
    nearer = [each.box for each in scene.cars if each.id != car and each.box[3] > ground]
    ours = [] if frame.mask is None else frame.mask.to_boxes(frame.size).tolist()
    inside = 0 < x < frame.size[0] and 0 < y < frame.size[1]
    return inside and not any(x1 < x < x2 and y1 < y < y2 for x1, y1, x2, y2 in nearer + ours)
