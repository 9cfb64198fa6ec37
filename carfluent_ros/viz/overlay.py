"""A scene drawn on its image: closed parts solid, open ones dashed, active fluents by name."""

import itertools
import math

import cv2
import numpy as np

from carfluent_ros.arrays import Image
from carfluent_ros.geometry.calibration import Calibration
from carfluent_ros.scene import Box, Car, Scene, Zone
from carfluent_ros.vocabulary import CarType, Status, View

_Colour = tuple[int, int, int]
_CAR, _UNREAD, _ALERT, _INK = (255, 255, 255), (170, 170, 170), (0, 190, 255), (20, 20, 20)
_PART_COLOURS = {
    Status.CLOSED: (110, 220, 90),
    Status.OPEN: (60, 60, 255),
    Status.OFF: (230, 180, 90),
    Status.ON: _ALERT,
}
_FONT = cv2.FONT_HERSHEY_SIMPLEX


def draw(image: Image, scene: Scene, calibration: Calibration | None = None) -> Image:
    """A copy of `image` with `scene` on it, and with `calibration` its door zones too."""
    canvas = image.copy()
    scale = max(canvas.shape[1] / 1280, 0.8)
    if calibration is not None:
        for zone in scene.zones or ():
            _draw_zone(canvas, zone, calibration.rescale((image.shape[1], image.shape[0])))
    for car in sorted(scene.cars, key=lambda car: (bool(car.fluents), car.box[3])):
        _draw_car(canvas, car, scale)
    if not scene.valid:
        _label(canvas, f"camera {scene.image_state}", (0, 0), _ALERT, 0.8 * scale)
    return canvas


def mark(image: Image, box: Box | None, text: str, most_width: int) -> Image:
    """A copy of `image`, no wider than that, with one box on it."""
    zoom = min(most_width / image.shape[1], 1)
    canvas = cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    if box is not None:
        x1, y1, x2, y2 = (zoom * each for each in box)
        _outline(canvas, (x1, y1, x2, y2), _ALERT, 1, dashed=False)
        _label(canvas, text, (round(x1), round(y1)), _ALERT, 0.5)
    return canvas


def _draw_zone(canvas: Image, zone: Zone, calibration: Calibration) -> None:
    pixels = calibration.project(np.insert(zone.outline, 2, zone.ground, axis=1))
    corners = pixels[np.isfinite(pixels).all(axis=1)].round().astype(np.int32)
    if len(corners) > 2:
        tinted = cv2.fillPoly(canvas.copy(), [corners], _PART_COLOURS[Status.OPEN])
        cv2.addWeighted(tinted, 0.4, canvas, 0.6, 0, dst=canvas)


def _draw_car(canvas: Image, car: Car, scale: float) -> None:
    thin = round(scale)
    for state in car.parts.values():
        if state.box is not None:
            active = state.status in (Status.OPEN, Status.ON)
            _outline(
                canvas, state.box, _PART_COLOURS[state.status], thin * (1 + active), dashed=active
            )
    colour = _ALERT if car.fluents else _CAR if car.readable else _UNREAD
    _outline(canvas, car.box, colour, thin * (1 + bool(car.fluents)), dashed=False)
    words = [
        str(word)
        for word in (car.id, car.type, car.view)
        if word not in (CarType.UNKNOWN, View.UNKNOWN)
    ]
    words = words if car.readable else words[:1]
    if car.pose is not None:
        words.append(f"{math.hypot(*car.pose.position[:2]):.0f} m")
    x, y = round(car.box[0]), round(car.box[1])
    y -= _label(canvas, " ".join(words), (x, y), colour, 0.42 * scale)
    for fluent in car.fluents:
        y -= _label(canvas, str(fluent), (x, y), _ALERT, 0.7 * scale)


def _outline(canvas: Image, box: Box, colour: _Colour, thickness: int, *, dashed: bool) -> None:
    x1, y1, x2, y2 = (round(value) for value in box)
    if not dashed:
        cv2.rectangle(canvas, (x1, y1), (x2, y2), colour, thickness)
        return
    for start, end in itertools.pairwise(
        np.array([(x1, y1), (x2, y1), (x2, y2), (x1, y2), (x1, y1)])
    ):
        dashes = max(round(np.abs(end - start).sum() / (7 * thickness)), 2)
        ends = np.linspace(start, end, 2 * dashes).round().astype(np.int32)
        cv2.polylines(
            canvas, list(ends.reshape(-1, 2, 2)), isClosed=False, color=colour, thickness=thickness
        )


def _label(canvas: Image, text: str, corner: tuple[int, int], colour: _Colour, size: float) -> int:
    """Write on a plate above `corner`, kept inside the image. Returns the plate's height."""
    thickness = max(round(size * 2), 1)
    (width, height), baseline = cv2.getTextSize(text, _FONT, size, thickness)
    plate = height + baseline + 2
    x, y = max(min(corner[0], canvas.shape[1] - width - 4), 0), max(corner[1], plate)
    cv2.rectangle(canvas, (x, y - plate), (x + width + 4, y), colour, cv2.FILLED)
    cv2.putText(canvas, text, (x + 2, y - baseline), _FONT, size, _INK, thickness, cv2.LINE_AA)
    return plate
