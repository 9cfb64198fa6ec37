"""Door zones, which last until their door is seen shut, or has been out of sight for too long."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from carfluent_ros.arrays import Floats
from carfluent_ros.pose.doors import swept_ground
from carfluent_ros.pose.motion import OwnMove
from carfluent_ros.scene import Car, Pose, Zone
from carfluent_ros.settings import Settings
from carfluent_ros.vocabulary import DOORS, Part, Status

_STANDING_M_S, _CREEP = 2.5, 0.25
"""An error in range makes a parked car seem to move, at a share of our own speed."""
_SAME_PLACE_M = 1.5
_DETECTED_FROM_M = 6.0
"""A nearer door is often on a car that is too near to be detected."""


@dataclass(frozen=True)
class Located:
    car: Car
    pose: Pose
    velocity: Floats
    """Over the ground, given odometry."""
    cut: bool
    """Whether the image's edge or our bodywork ends its box."""


@dataclass
class _Kept:
    outline: Floats
    ground: float
    velocity: Floats
    """Zero for a car that is known to stand."""
    unseen: float = 0.0
    """Seconds since the door was seen open."""
    missed: float = 0.0
    """Those of them in which we should have seen it, or lost count of where it is."""
    status: Status = Status.OPEN
    """As last read. `CLOSED` is of a car that is cut off, which may be a misreading."""

    def holds(self, outline: Floats) -> bool:
        middle = outline.mean(axis=0)
        inside = cv2.pointPolygonTest(self.outline.astype(np.float32), middle.tolist(), False) >= 0
        return inside and bool(np.hypot(*(middle - self.outline.mean(axis=0))) < _SAME_PLACE_M)


class ZoneMemory:
    def __init__(self) -> None:
        self._kept: dict[tuple[int, Part], _Kept] = {}

    def advance(
        self, move: OwnMove, in_view: Callable[[int, Floats, float], bool], settings: Settings
    ) -> None:
        """`in_view` tells whether we see a car's zone, from no nearer than so many metres."""
        for (car, _), kept in self._kept.items():
            kept.outline = move.carry(kept.outline + kept.velocity * move.seconds)
            kept.unseen += move.seconds
            least = {Status.CLOSED: 0, Status.OCCLUDED: np.inf}.get(kept.status, _DETECTED_FROM_M)
            if not move.measured or kept.velocity.any() or in_view(car, kept.outline, least):
                kept.missed += move.seconds
            kept.status = Status.UNKNOWN
        self._kept = {
            key: kept
            for key, kept in self._kept.items()
            if kept.missed <= settings.zone_timeout and kept.unseen <= settings.zone_memory
        }

    def see(
        self, cars: list[Located], move: OwnMove, sigmas: float, *, has_extrinsics: bool
    ) -> None:
        self._hand_over(cars)
        for seen, door in itertools.product(cars, DOORS):
            key, status = (seen.car.id, door), seen.car.parts[door].status
            kept = self._kept.get(key)
            if seen.car.is_open_or_opening(door):
                outline = swept_ground(seen.pose, door, sigmas)
                # What is left of a car that we pass gives a worse pose than odometry does.
                if (
                    kept
                    and seen.cut
                    and move.known
                    and not kept.velocity.any()
                    and kept.holds(outline)
                ):
                    kept.unseen = kept.missed = 0.0
                else:
                    ground = (
                        0.0 if has_extrinsics else seen.pose.position[2] - seen.pose.size[2] / 2
                    )
                    self._kept[key] = _Kept(outline, ground, _drift(seen, move))
            elif kept and status is Status.CLOSED and not seen.cut:
                del self._kept[key]
            elif kept:
                kept.status = status
                kept.velocity = kept.velocity if seen.cut else _drift(seen, move)

    def _hand_over(self, cars: list[Located]) -> None:
        """A lost car's zone goes to a whole car in the same place, which has only a new id."""
        ids = {each.car.id for each in cars}
        for (lost, door), kept in list(self._kept.items()):
            for heir in cars if lost not in ids else ():
                if not heir.cut and kept.holds(swept_ground(heir.pose, door, 0)):
                    self._kept.setdefault((heir.car.id, door), self._kept.pop((lost, door)))
                    break

    def zones(self) -> tuple[Zone, ...]:
        return tuple(
            Zone(car, door, tuple(map(tuple, kept.outline.tolist())), kept.ground, kept.unseen)
            for (car, door), kept in self._kept.items()
        )


def _drift(seen: Located, move: OwnMove) -> Floats:
    standing = np.hypot(*seen.velocity) < _STANDING_M_S + _CREEP * abs(move.twist[0])
    return np.zeros(2) if move.known and standing else seen.velocity
