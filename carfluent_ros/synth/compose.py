"""What real cameras do to a picture, and pasting a rendered car into one."""

import functools
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from carfluent_ros.arrays import Floats, Image
from carfluent_ros.imaging.pyramid import Pyramid
from carfluent_ros.io.labels import CarLabel, ImageLabel, PartLabel
from carfluent_ros.ops import boxes
from carfluent_ros.synth.mask import cabin_pixels, lit_pixels
from carfluent_ros.vocabulary import Status

_CACHED_FILES = 20_000
"""Renders and their masks, in about 1.3 GB."""


@dataclass(frozen=True)
class Example:
    """One labelled car, in a photo or, with a `mask`, in a render."""

    path: Path
    car: CarLabel
    mask: Path | None = None
    night: bool = False


def examples_of(folder: Path, labels: list[ImageLabel]) -> list[Example]:
    return [
        Example(folder / label.file, car, folder / label.mask if label.mask else None, label.night)
        for label in labels
        for car in label.cars
    ]


def as_seen(car: CarLabel, window: Floats, seen: Floats, blocker: Floats) -> CarLabel:
    """`car` in fractions of `window`, with the parts that are now hidden marked so.

    In those fractions too, `seen` bounds the image, and `blocker` hides what is behind it.
    """
    located = {part: label for part, label in car.parts.items() if label.box}
    corners = boxes.normalize(np.array([*(each.box for each in located.values()), car.box]), window)
    inside = np.clip(corners, np.tile(seen[:2], 2), np.tile(seen[2:], 2))
    shares = boxes.compute_ioa(corners, seen) * (1 - boxes.compute_ioa(inside, blocker))
    parts = {part: label for part, label in car.parts.items() if part not in located}
    for (part, label), box, shown in zip(located.items(), inside.tolist(), shares, strict=False):
        if shown > (0.3 if label.status is Status.OPEN else 0.45):
            parts[part] = PartLabel.model_construct(status=label.status, box=tuple(box))
        elif shown < 0.12:
            parts[part] = PartLabel(status=Status.OCCLUDED)
    return car.model_copy(update={"box": tuple(inside[-1].tolist()), "parts": parts})


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def darken(image: Image, rng: np.random.Generator) -> Image:
    """Night from day: only the highlights stay bright."""
    levels = np.linspace(0, 1, 256)
    curve = rng.uniform(0.25, 0.55) * levels ** rng.uniform(0.9, 1.4) + 0.45 * levels**24
    return cv2.LUT(image, (255 * curve).astype(np.uint8))


@functools.lru_cache(maxsize=_CACHED_FILES)
def _decoded(path: Path) -> Image:
    return np.asarray(cv2.imread(str(path), cv2.IMREAD_UNCHANGED))


def read_mask(render: Example) -> Image:
    return _decoded(render.mask)


def _weathered(sprite: Image, mask: Image, street: Image, rng: np.random.Generator) -> Image:
    """A render is too clean: real paint mirrors the street, and a real cabin is full of things."""
    paint, cabin = rng.uniform(0, (0.22, 0.6)) * (rng.random(2) < (0.4, 0.55))
    if paint == cabin == 0:
        return sprite
    share = np.where(cabin_pixels(mask), np.float32(cabin), np.float32(paint))
    texture = cv2.resize(street, mask.shape[::-1])[::-1]
    colour = cv2.blendLinear(texture, cv2.cvtColor(sprite, cv2.COLOR_BGRA2BGR), share, 1 - share)
    return np.dstack([colour, sprite[..., 3]])


def paste(image: Image, render: Example, window: Floats, rng: np.random.Generator) -> Image:
    """`image` with the box `window` of a render over it, its shadow under and its lamps aglow."""
    size = image.shape[1], image.shape[0]
    sprite = _decoded(render.path)
    mask = read_mask(render)
    layer = Pyramid(_weathered(sprite, mask, image, rng)).crop_and_resize(window, size)
    if render.car.footprint and rng.random() < 0.85:
        corners = (np.array(render.car.footprint) - window[:2]) / boxes.get_sizes(window) * size
        image = _shade(image, corners, rng)
    alpha = layer[..., 3].astype(np.float32) / 255
    image = cv2.blendLinear(cv2.cvtColor(layer, cv2.COLOR_BGRA2BGR), image, alpha, 1 - alpha)
    if not (render.night or rng.random() < 0.2):
        return image
    lamps = Pyramid(sprite * lit_pixels(mask)[..., None]).crop_and_resize(window, size)
    glow = lamps[..., :3] * (lamps[..., 3:] / np.float32(255))
    car_height = (render.car.box[3] - render.car.box[1]) / (window[3] - window[1]) * size[1]
    reach = 2 * int(car_height * rng.uniform(0.04, 0.3 if render.night else 0.1)) + 1
    glow = cv2.blur(cv2.blur(glow, (reach, reach)), (reach, reach))
    glow = glow**2 / (
        glow.max(axis=2, keepdims=True) + 1
    )  # A halo is more saturated than its lamp.
    return cv2.add(
        image, cv2.convertScaleAbs(glow, alpha=rng.uniform(0.6, 4 if render.night else 1))
    )


def _shade(image: Image, footprint: Floats, rng: np.random.Generator) -> Image:
    shadow = np.zeros(image.shape[:2], np.uint8)
    reach = np.ptp(footprint[:, 0])
    cast = footprint + rng.normal(0, (0.06 * reach, 0.012 * reach))
    outline = cv2.convexHull(np.concatenate([footprint, cast]).round().astype(np.int32))
    cv2.fillConvexPoly(shadow, outline, (rng.uniform(130, 245),))
    softness = 2 * int(reach * rng.uniform(0.01, 0.04)) + 1
    light = cv2.cvtColor(255 - cv2.blur(shadow, (softness, softness)), cv2.COLOR_GRAY2BGR)
    return cv2.multiply(image, light, scale=1 / 255)


def degrade(image: Image, rng: np.random.Generator, *, least_resolution: float) -> Image:
    """Random exposure, colour, blur, noise and compression, at a resolution that may be lower."""
    size = image.shape[1], image.shape[0]
    if rng.random() < 0.45:
        zoom = log_uniform(rng, least_resolution, 1)
        image = cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    if rng.random() < 0.15:
        image = cv2.blur(image, (int(rng.integers(1, 4)), int(rng.integers(1, 3))))
    if rng.random() < 0.2:
        image = _dapple(image, rng)
    image = _regrade(image, rng)
    if rng.random() < 0.3:
        noise = rng.standard_normal(image.shape[:2], np.float32)[..., None] * rng.uniform(1, 7)
        image = np.clip(image + noise, 0, 255).astype(np.uint8)
    if rng.random() < 0.5:
        _, data = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(25, 90))])
        image = np.asarray(cv2.imdecode(data, cv2.IMREAD_COLOR))
    return cv2.resize(image, size)


def _dapple(image: Image, rng: np.random.Generator) -> Image:
    """Patches of deep shade and bright sun."""
    patches = cv2.resize(
        rng.standard_normal(rng.integers(2, 7, 2), np.float32),
        image.shape[1::-1],
        interpolation=cv2.INTER_CUBIC,
    )
    light = np.clip(0.8 + patches * np.float32(rng.uniform(0.3, 2)), rng.uniform(0.2, 0.6), 1.35)
    return cv2.convertScaleAbs(np.multiply(image, light[..., None], dtype=np.float32))


def _regrade(image: Image, rng: np.random.Generator) -> Image:
    saturation = 0.0 if rng.random() < 0.04 else rng.uniform(0.55, 1.3)
    image = cv2.transform(image, saturation * np.eye(3) + (1 - saturation) / 3)
    levels = np.linspace(0, 1, 256)[:, None] ** log_uniform(rng, 0.65, 1.9)
    if rng.random() < 0.2:  # A camera of little dynamic range, in the sun.
        levels = np.clip((levels - rng.uniform(0, 0.12)) * rng.uniform(1.1, 1.7), 0, 1)
    if rng.random() < 0.08:  # Or in the shade, exposed for the sky.
        levels = levels * rng.uniform(0.3, 0.6)
    haze = rng.uniform(0, 0.22) * (rng.random() < 0.3)
    curve = haze + (1 - haze) * levels * rng.uniform(0.7, 1.25) * rng.uniform(0.92, 1.08, 3)
    return cv2.LUT(image, np.clip(255 * curve, 0, 255).astype(np.uint8)[None])
