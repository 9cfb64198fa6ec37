"""A scene as simple figures in the road frame: cars, doors, lamps, zones and labels."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from carfluent_ros.geometry.calibration import Calibration
from carfluent_ros.geometry.lens import Lens
from carfluent_ros.pose.doors import DOOR_LENGTH_M, WIDEST_SWING, hinge, side
from carfluent_ros.pose.locator import Locator
from carfluent_ros.pose.motion import turn
from carfluent_ros.scene import Car, Frame, Pose, Scene, Zone
from carfluent_ros.settings import Settings
from carfluent_ros.vocabulary import DOORS, Blinker, Brake, Motion, Part, Status

Point = tuple[float, float, float]
Colour = tuple[float, float, float, float]
_READ, _UNREAD = (0.45, 0.7, 1.0, 0.6), (0.6, 0.6, 0.6, 0.4)
_RED, _AMBER, _WHITE = (1.0, 0.15, 0.15, 1.0), (1.0, 0.7, 0.0, 1.0), (1.0, 1.0, 1.0, 1.0)
_ZONE, _REMEMBERED = (1.0, 0.2, 0.2, 0.45), (1.0, 0.55, 0.2, 0.45)
_SWING_S, _FLASH_S = 1.0, 0.7
"""Neither a door's angle nor a blinker's phase is measured, so they move at a usual pace."""
_ARROWS = {Blinker.LEFT: (1,), Blinker.RIGHT: (-1,), Blinker.HAZARD: (1, -1)}
_LIDS = {Part.HOOD: 0.3, Part.TRUNK: -0.45}
_NOTE_HEIGHT_M, _ROW_M = 2.5, 0.8


class Shape(Enum):
    BOX = auto()
    ARROW = auto()
    TRIANGLES = auto()
    TEXT = auto()


@dataclass(frozen=True)
class Figure:
    kind: str
    car: int
    """With `kind`, it names the figure from one frame to the next."""
    shape: Shape
    colour: Colour
    position: Point = (0.0, 0.0, 0.0)
    size: Point = (1.0, 1.0, 1.0)
    heading: float = 0.0
    points: tuple[Point, ...] = ()
    text: str = ""


class Sketch:
    """One camera's. Without a calibration it guesses one, and says so."""

    def __init__(self, camera: str, row: int) -> None:
        """Each camera's note has a `row` of its own."""
        self._note_at = 0.0, 0.0, _NOTE_HEIGHT_M + _ROW_M * row
        self._camera, self._guesser, self._stamp = camera, Locator(), -math.inf
        self._swung: dict[tuple[int, Part], float] = {}

    def figures(self, scene: Scene, frame: Frame, settings: Settings) -> list[Figure]:
        elapsed, self._stamp = scene.stamp - self._stamp, scene.stamp
        if not 0 < elapsed <= 1:
            self._guesser, self._swung, elapsed = Locator(), {}, 0
        note = "" if scene.valid else str(scene.image_state)
        if frame.calibration is None or not frame.calibration.has_extrinsics:
            note = note or "uncalibrated, places are guesses"
        if frame.calibration is None:
            guess = replace(frame, calibration=Calibration.level(Lens.from_image_size(frame.size)))
            scene = self._guesser.locate(scene, guess, settings)
        self._swing(scene, elapsed)
        figures = [_zone(zone) for zone in scene.zones or ()]
        for car in scene.cars:
            if car.pose is not None:
                figures += [*_car(car, car.pose, scene.stamp), *self._doors(car, car.pose)]
        if note:
            figures.append(_text("status", 0, self._note_at, f"{self._camera}: {note}", _AMBER))
        return figures

    def _swing(self, scene: Scene, elapsed: float) -> None:
        swung = {}
        for car in scene.cars:
            for door in DOORS:
                before = self._swung.get((car.id, door))
                if car.get_panel_motion(door) is Motion.CLOSING:
                    swung[car.id, door] = max((before or 1) - elapsed / _SWING_S, 0.1)
                elif car.is_open_or_opening(door):
                    swung[car.id, door] = min((before or 0.25) + elapsed / _SWING_S, 1)
        self._swung = swung

    def _doors(self, car: Car, pose: Pose) -> Iterator[Figure]:
        for door in DOORS:
            if (car.id, door) in self._swung:
                angle = -side(door) * WIDEST_SWING * self._swung[car.id, door]
                x, y = hinge(pose, door) - turn(angle)[:, 0] * DOOR_LENGTH_M / 2
                size = DOOR_LENGTH_M, 0.08, 0.75 * pose.size[2]
                place = _on(pose, x, y, 0.55)
                yield Figure(door, car.id, Shape.BOX, _RED, place, size, pose.heading + angle)


def _on(pose: Pose, forward: float, left: float, up: float) -> Point:
    """A point so many metres from the car's centre, at the share `up` of its height."""
    cos, sin, (x, y, z) = math.cos(pose.heading), math.sin(pose.heading), pose.position
    return (
        x + cos * forward - sin * left,
        y + sin * forward + cos * left,
        z + (up - 0.5) * pose.size[2],
    )


def _text(kind: str, car: int, place: Point, text: str, colour: Colour) -> Figure:
    return Figure(kind, car, Shape.TEXT, colour, place, (0.15, 0.5, 0.5), text=text)


def _car(car: Car, pose: Pose, stamp: float) -> Iterator[Figure]:
    (length, width, height), colour = pose.size, _READ if car.readable else _UNREAD

    def box(kind: str, colour: Colour, place: Point, size: Point) -> Figure:
        return Figure(kind, car.id, Shape.BOX, colour, _on(pose, *place), size, pose.heading)

    yield box("body", colour, (0, 0, 0.3), (length, width, 0.6 * height))
    yield box("cabin", colour, (-0.1 * length, 0, 0.8), (0.55 * length, 0.85 * width, 0.4 * height))
    for lid, ahead in _LIDS.items():
        if car.parts[lid].status is Status.OPEN:
            yield box(lid, _RED, (ahead * length, 0, 0.95), (0.08, 0.8 * width, 0.6 * height))
    if car.brake in (Brake.NORMAL, Brake.STRONG):
        yield box("brake", _RED, (-length / 2, 0, 0.55), (0.15, width, 0.2))
    for way in _ARROWS.get(car.blinker, ()) if stamp % _FLASH_S < 0.6 * _FLASH_S else ():
        kind, start = (
            "blinker_left" if way > 0 else "blinker_right",
            _on(pose, 0, way * width / 2, 1),
        )
        heading = pose.heading + way * math.pi / 2
        yield Figure(kind, car.id, Shape.ARROW, _AMBER, start, (1.6, 0.35, 0.35), heading)
    words = "\n".join([f"{car.id} {car.type}".removesuffix(" unknown"), *car.fluents])
    yield _text("label", car.id, _on(pose, 0, 0, 1.7), words, _AMBER if car.fluents else _WHITE)


def _zone(zone: Zone) -> Figure:
    corners = np.insert(zone.outline, 2, zone.ground + 0.02, axis=1)
    fan = [(0, index, index + 1) for index in range(1, len(corners) - 1)]
    points = tuple(map(tuple, corners[np.ravel(fan)].tolist()))
    colour = _REMEMBERED if zone.age else _ZONE
    return Figure(f"zone_{zone.door}", zone.car, Shape.TRIANGLES, colour, points=points)
