"""Whole frames and clips with exact labels: renders pasted into real streets. Needs no Blender."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from carfluent_ros.arrays import Floats, Image
from carfluent_ros.errors import InputError
from carfluent_ros.imaging.images import read_image
from carfluent_ros.imaging.pyramid import Pyramid
from carfluent_ros.io.coco import CROWD, Street, read_streets
from carfluent_ros.io.labels import LABEL_FILE, CarLabel, ImageLabel, read_labels
from carfluent_ros.ops import boxes
from carfluent_ros.synth.compose import (
    Example,
    as_seen,
    darken,
    degrade,
    examples_of,
    log_uniform,
    paste,
    read_mask,
)
from carfluent_ros.vocabulary import Fluent, Status

_HEIGHTS_PX = (24, 400)
_FRAME_GAPS_S = (0.1, 0.1, 0.15, 0.2)
_HELD_FRAMES = (6, 13)
_QUIET_SHARE, _CLOSING_SHARE, _PASSING_SHARE = 0.3, 0.3, 0.25

Take = list[Example]
"""The frames of one render. If there are several, a panel opens in them."""


def compose_scenes(
    renders: list[Path], streets: list[Path], out: Path, *, count: int, width: int, seed: int
) -> Iterator[int]:
    """Write until `out` holds `count` scenes, yielding how many it holds. Resumes."""
    takes = [take for folder in renders for take in _takes(folder)]
    backgrounds = [street for folder in streets for street in read_streets(folder)]
    if not takes or not backgrounds or any(take[0].mask is None for take in takes):
        raise InputError("give --renders from `carfluent synth stills`, and --streets with images")
    out.mkdir(parents=True, exist_ok=True)
    done = len({label.clip for label in read_labels(out)}) if (out / LABEL_FILE).exists() else 0
    for index in range(done, count):
        rng = np.random.default_rng([seed, index])
        street = backgrounds[rng.integers(len(backgrounds))]
        others = [takes[number][0] for number in rng.integers(len(takes), size=2)]
        scene = _Scene(takes[index % len(takes)], others, street, (width, width * 9 // 16), rng)
        lines = [label.line() for label in scene.write(out, f"{index:06d}")]
        with (out / LABEL_FILE).open("a", encoding="utf-8") as file:
            file.write("".join(lines))
        yield index + 1


def _takes(folder: Path) -> list[Take]:
    groups = itertools.groupby(read_labels(folder), lambda label: label.clip or label.file)
    return [take for _, labels in groups if (take := examples_of(folder, list(labels)))]


@dataclass(frozen=True)
class _Shot:
    render: Example
    fluents: list[Fluent]


def _shots(take: Take, rng: np.random.Generator) -> list[_Shot]:
    """A rest, the swing one way or the other, and another rest; or nothing moving at all."""
    if len(take) == 1:
        return [_Shot(take[0], [])]
    before, after = rng.integers(*_HELD_FRAMES, size=2).tolist()
    if rng.random() < _QUIET_SHARE:
        return [_Shot(take[rng.choice([0, 0, -1])], [])] * (before + after + len(take))
    last = take[-1].car
    seen = [part for part, label in last.parts.items() if label.status is Status.OPEN]
    swung = [part for part in seen if f"{part}_opening" in last.fluents]
    way, frames = ("closing", take[::-1]) if rng.random() < _CLOSING_SHARE else ("opening", take)
    swing = [_Shot(each, [Fluent(f"{part}_{way}") for part in swung]) for each in frames]
    return [_Shot(frames[0], [])] * before + swing[1:] + [_Shot(frames[-1], [])] * after


class _Scene:
    """We drive towards one car. Another is parked beyond it, and a third may pass in front."""

    def __init__(
        self,
        take: Take,
        others: list[Example],
        street: Street,
        size: tuple[int, int],
        rng: np.random.Generator,
    ) -> None:
        self._shots, self._others, self._size = _shots(take, rng), others, size
        self._gap, self._look = float(rng.choice(_FRAME_GAPS_S)), int(rng.integers(2**32))
        image = read_image(street.path)
        self._background = Pyramid(
            darken(image, rng) if take[0].night and image.mean() > 60 else image
        )
        self._vehicles = street.boxes[street.classes != CROWD]
        extent = np.array(size) * min(np.divide(self._background.size, size))
        self._view = boxes.from_centres(np.array(self._background.size) / 2, extent)
        self._growth = rng.uniform(1, 1.35)
        self._height = log_uniform(
            rng, _HEIGHTS_PX[0], min(_HEIGHTS_PX[1], 0.7 * size[1]) / self._growth
        )
        self._place = rng.uniform((-0.36, 0), (0.36, 0.15)) * size
        self._beyond = rng.uniform((0.55, -0.2), (1.3, -0.05)) * (rng.choice([-1, 1]), 1)
        self._passing = rng.choice([-1, 1]) * (rng.random() < _PASSING_SHARE)
        self._phase = rng.uniform(-0.3, 0.3)

    def write(self, out: Path, name: str) -> Iterator[ImageLabel]:
        for frame, shot in enumerate(self._shots):
            image, mask, cars = self._draw(shot, frame)
            file, mask_file = f"{name}_{frame:03d}.jpg", f"{name}_{frame:03d}.mask.png"
            cv2.imwrite(str(out / file), image)
            cv2.imwrite(str(out / mask_file), mask)
            stamp, night = round(frame * self._gap, 3), shot.render.night
            yield ImageLabel(
                file=file,
                mask=mask_file,
                clip=name,
                frame=frame,
                stamp=stamp,
                night=night,
                cars=cars,
            )

    def _draw(self, shot: _Shot, frame: int) -> tuple[Image, Image, list[CarLabel]]:
        """The image, the mask of the car that matters, and all cars, that one first."""
        size, progress = np.array(self._size), frame / len(self._shots)
        zoom = self._growth**progress
        view = boxes.from_centres(boxes.get_centres(self._view), boxes.get_sizes(self._view) / zoom)
        middle, height = size / 2 + self._place * zoom, self._height * zoom
        layers = [
            (self._others[0], middle + self._beyond * height, 0.8 * height),
            (shot.render, middle, height),
        ]
        if self._passing:
            across = self._passing * 9 * (progress - 0.5 + self._phase)
            layers.append(
                (self._others[1], middle + np.array([across, 0.3]) * height, 1.15 * height)
            )
        look = np.random.default_rng(self._look)  # Anew, so that shadows and exposure hold still.
        image, cars, windows = self._background.crop_and_resize(view, self._size), [], []
        for render, centre, tall in layers:
            body = np.array(render.car.box)
            box = boxes.from_centres(
                centre, boxes.get_sizes(body) * tall / boxes.get_sizes(body)[1]
            )
            windows.append(boxes.denormalize(boxes.normalize(np.array([0, 0, *size]), box), body))
            image = paste(image, render, windows[-1], look)
            cars.append(box)
        mask = _cut(read_mask(shot.render), windows[1], self._size)
        blocker = np.zeros(4)
        if self._passing:
            mask[_cut(read_mask(self._others[1]), windows[2], self._size) > 0] = 0
            blocker = cars[2] / np.tile(size, 2)
        own = as_seen(shot.render.car, windows[1], np.array([0.0, 0, 1, 1]), blocker)
        own = _in_pixels(own, size).model_copy(
            update={"id": 1, "fluents": dict.fromkeys(shot.fluents, 1.0)}
        )
        rest = np.vstack(
            [cars[0], *cars[2:], boxes.normalize(self._vehicles, view) * np.tile(size, 2)]
        )
        rest = boxes.clip_to_image(rest, self._size).round(1)
        shown = (boxes.get_sizes(rest).min(axis=1) > 4) & (boxes.compute_ioa(rest, cars[1]) < 0.8)
        labels = [own, *(CarLabel(box=box.tolist()) for box in rest[shown])]
        return _filmed(image, look, frame), mask, labels


def _cut(mask: Image, window: Floats, size: tuple[int, int]) -> Image:
    step = boxes.get_sizes(window) / size
    to_source = np.column_stack([np.diag(step), window[:2] + step / 2 - 0.5])
    return cv2.warpAffine(mask, to_source, size, flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP)


def _filmed(image: Image, look: np.random.Generator, frame: int) -> Image:
    """Through one camera, whose noise alone is new in each frame."""
    noise = np.random.default_rng(frame).integers(0, 7, image.shape, np.uint8)
    return cv2.add(degrade(image, look, least_resolution=0.5), noise)


def _in_pixels(car: CarLabel, size: Floats) -> CarLabel:
    def scaled(box: tuple[float, ...] | None) -> tuple[float, ...] | None:
        return box and tuple((np.array(box) * np.tile(size, 2)).round(1).tolist())

    parts = {
        p: label.model_copy(update={"box": scaled(label.box)}) for p, label in car.parts.items()
    }
    return car.model_copy(update={"box": scaled(car.box), "parts": parts, "footprint": None})
