"""A rendered panel, open or shut, grafted onto a real car.

These are the only examples in which a real body has something open. The shut grafts keep the seam
from meaning anything.
"""

from pathlib import Path

import cv2
import numpy as np

from carfluent_ros.aog.crop import CROP_SIZE
from carfluent_ros.arrays import Floats, Image
from carfluent_ros.imaging.images import read_image
from carfluent_ros.imaging.pyramid import Pyramid
from carfluent_ros.io.labels import CarLabel, PartLabel
from carfluent_ros.ops import boxes
from carfluent_ros.synth.compose import Example, paste, read_mask
from carfluent_ros.synth.mask import cabin_pixels, part_pixels
from carfluent_ros.vocabulary import PANELS, CarType, Part, Status

_CANDIDATES = 40
_MOST_TURN_DEG = 9
_OPEN_SHARE, _BARE_SHARE = 0.75, 0.5
_MISFIT_COST = 500
"""Grey levels of paint that a donor's shape is worth, per unit of log aspect ratio."""
_PAINTWORK = np.array([0.15, 0.4, 0.85, 0.7])
"""The part of a car's box that is mostly paint."""


def can_host(photo: Example) -> bool:
    shut = all(
        part in photo.car.parts and photo.car.parts[part].status is Status.CLOSED for part in PANELS
    )
    return shut and photo.car.azimuth is not None


def _paint(image: Pyramid, car: CarLabel) -> Floats:
    paintwork = image.crop_and_resize(boxes.denormalize(_PAINTWORK, np.array(car.box)), (12, 6))
    return np.asarray(np.median(paintwork, axis=(0, 1)))


def _aspect(car: CarLabel) -> float:
    return (car.box[2] - car.box[0]) / (car.box[3] - car.box[1])


class Donors:
    """Finds the render that looks most like a photo's car."""

    def __init__(self, renders: list[Example]) -> None:
        self._renders = renders
        self._azimuths = np.array([render.car.azimuth or 0 for render in renders])
        self._vans = np.array([render.car.type is CarType.VAN for render in renders])
        self._paints: dict[Path, Floats] = {}

    def match(self, photo: Pyramid, car: CarLabel, rng: np.random.Generator) -> Example:
        turns = np.abs((self._azimuths - (car.azimuth or 0) + 180) % 360 - 180)
        if car.type is CarType.VAN and rng.random() < 0.5:
            turns += 360 * ~self._vans
        near = np.flatnonzero(turns <= max(_MOST_TURN_DEG, turns.min()))
        candidates = [self._renders[int(index)] for index in rng.choice(near, _CANDIDATES)]
        for render in candidates:
            if render.path not in self._paints:
                self._paints[render.path] = _paint(Pyramid(read_image(render.path)), render.car)
        wanted = _paint(photo, car)

        def unlikeness(render: Example) -> float:
            misfit = abs(np.log(_aspect(render.car) / _aspect(car)))
            return float(np.abs(self._paints[render.path] - wanted).sum() + _MISFIT_COST * misfit)

        return min(candidates, key=unlikeness)


def graft(
    host: Image, render: Example, window: Floats, rng: np.random.Generator
) -> tuple[Image, CarLabel]:
    """One panel of `render`, with its surroundings, on `host`: a crop aligned with its `window`."""
    labels = render.car.parts
    seen = [part for part in PANELS if part in labels and labels[part].box]
    opened = [part for part in seen if labels[part].status is Status.OPEN]
    choices = opened if opened and rng.random() < _OPEN_SHARE else seen
    panel = np.array(labels[choices[rng.integers(len(choices))]].box if choices else render.car.box)
    # Wide enough to take in the gap that an open panel leaves.
    margin = rng.uniform(0.15, 0.45, 2) * boxes.get_sizes(np.array(render.car.box)) * (1, 0.7)
    region = boxes.from_centres(boxes.get_centres(panel), boxes.get_sizes(panel) + margin)

    x1, y1, x2, y2 = (
        boxes.clip_to_image(boxes.normalize(region, window), (1, 1)) * (CROP_SIZE * 2)
    ).astype(int)
    share = np.zeros(host.shape[:2], np.float32)
    share[y1:y2, x1:x2] = 1
    blend = cv2.blur(share, (13, 13))
    if rng.random() < _BARE_SHARE:
        blend = np.minimum(blend, _panels_alone(render, choices + opened, window))
    image = cv2.blendLinear(paste(host, render, window, rng), host, blend, 1 - blend)

    parts = {}
    for part in PANELS:
        label = render.car.parts.get(part, PartLabel())
        grafted = boxes.compute_ioa(np.array(label.box), region) if label.box else 0
        if grafted > 0.7:
            parts[part] = label
        elif grafted < 0.1 or label.status is not Status.OPEN:
            parts[part] = PartLabel(status=Status.CLOSED)
    return image, CarLabel(
        box=render.car.box, view=render.car.view, azimuth=render.car.azimuth, parts=parts
    )


def _panels_alone(render: Example, panels: list[Part], window: Floats) -> Floats:
    """How much of each pixel of the crop is one of `panels` or the cabin behind it, from 0 to 1."""
    mask = read_mask(render)
    if not cabin_pixels(mask).any():
        return np.ones(CROP_SIZE[::-1], np.float32)
    chosen = np.any([cabin_pixels(mask), *(part_pixels(mask, part) for part in panels)], axis=0)
    solid = cv2.morphologyEx(chosen.astype(np.uint8), cv2.MORPH_CLOSE, np.ones((9, 9), np.uint8))
    layer = Pyramid(cv2.merge([255 * solid] * 4)).crop_and_resize(window, CROP_SIZE)
    return np.asarray(cv2.blur(cv2.dilate(layer[..., 3], None), (3, 3)) / np.float32(255))  # type: ignore[call-overload]
