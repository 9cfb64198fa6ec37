"""Crops of cars with what their pixels may be: whole, cut off by the image, or partly hidden."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from carfluent_ros.arrays import Floats, Image
from carfluent_ros.errors import InputError
from carfluent_ros.imaging.images import read_image
from carfluent_ros.imaging.pyramid import PAD_VALUE, Pyramid
from carfluent_ros.io.coco import CROWD, Street, read_streets
from carfluent_ros.io.labels import read_labels
from carfluent_ros.io.outlines import BACKGROUND, Allowed, bits, read_outlines
from carfluent_ros.ops import boxes
from carfluent_ros.segmentation.landmarks import CROP_SIZE, crop_window, landmarks_of, to_cells
from carfluent_ros.synth.compose import Example, darken, degrade, examples_of, log_uniform, paste
from carfluent_ros.vocabulary import OUTLINES, mirror_enum

_EVERY_MASK = np.arange(2 << len(OUTLINES), dtype=np.uint16)
_MIRRORED = sum(
    (np.where(_EVERY_MASK & bits(each), bits(mirror_enum(each)), 0) for each in OUTLINES),
    _EVERY_MASK & BACKGROUND,
).astype(np.uint16)
_NO_CAR, _TRUNCATED, _CLOSE_UP, _OCCLUDED, _MOVED = 0.03, 0.16, 0.06, 0.15, 0.2
"""Shares of the crops. A moved car stands in another street."""
_CACHED_STREETS = 128


@dataclass(frozen=True)
class Crop:
    image: Image
    masks: Allowed
    """(height, width, 2): what each pixel may be by its label, and by the best guess."""

    def landmarks(self) -> Floats | None:
        """In cells, NaN where absent. None while any pixel is in doubt."""
        guess = self.masks[..., 1]
        if not is_certain(guess):
            return None
        return to_cells(landmarks_of((np.frexp(guess)[1] - 1).astype(np.uint8)))


def read_cars(folder: Path) -> list[Example]:
    labels = read_labels(folder)
    if not labels or any(len(label.cars) != 1 for label in labels):
        raise InputError(f"every image of {folder} must have one labelled car; see docs/labels.md")
    return examples_of(folder, labels)


def read_photo(car: Example) -> tuple[Pyramid, Allowed]:
    image = Pyramid(read_image(car.path))
    return image, read_outlines(car.path, image.size)


def is_certain(allowed: Allowed) -> bool:
    return not (allowed & (allowed - 1)).any()


def _cut_masks(allowed: Allowed, window: Floats) -> Allowed:
    step = boxes.get_sizes(window) / CROP_SIZE
    to_source = np.column_stack([np.diag(step), window[:2] + step / 2 - 0.5])
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    cut = cv2.warpAffine(allowed, to_source, CROP_SIZE, flags=flags, borderValue=(BACKGROUND,) * 2)
    return np.asarray(cut, np.uint16)


class OutlineSampler:
    """A large folder is drawn from more often than a small one, but not in proportion."""

    def __init__(self, folders: Sequence[Path], streets: Sequence[Path]) -> None:
        self.folders = [read_cars(folder) for folder in folders]
        self._streets = [street for folder in streets for street in read_streets(folder)]
        if not self._streets:
            raise InputError("--streets holds no image; give a COCO folder of street scenes")
        self.guesses: dict[Path, Path] = {}
        """By a photo: the image whose mask completes its own."""
        self._renders = [car for folder in self.folders for car in folder if car.mask]
        weights = np.sqrt([len(folder) for folder in self.folders])
        self._shares = weights / weights.sum()

    def any(self, rng: np.random.Generator) -> Crop:
        return self.no_car(rng) if rng.random() < _NO_CAR else self.car(rng)

    def car(self, rng: np.random.Generator) -> Crop:
        folder = self.folders[rng.choice(len(self.folders), p=self._shares)]
        car = folder[rng.integers(len(folder))]
        seen = _seen(rng)
        box = boxes.denormalize(np.clip(seen, 0, 1), np.array(car.car.box))
        window = crop_window(box + np.tile(boxes.get_sizes(box), 2) * rng.normal(0, 0.03, 4))
        crop = self._cut(car, window, rng)
        if self._renders and rng.random() < _OCCLUDED:
            crop = self._occluded(crop, rng)
        image = darken(crop.image, rng) if rng.random() < 0.04 else crop.image
        image = degrade(image, rng, least_resolution=0.2) if rng.random() < 0.8 else image
        edges = boxes.normalize(boxes.denormalize(seen, np.array(car.car.box)), window)
        crop = _framed(_tilted(Crop(image, crop.masks), rng), edges)
        if rng.random() < 0.5:
            return Crop(cv2.flip(crop.image, 1), _MIRRORED[crop.masks[:, ::-1]])
        return crop

    def no_car(self, rng: np.random.Generator) -> Crop:
        image = np.full((*CROP_SIZE[::-1], 3), rng.integers(256, size=3), np.uint8)
        for _ in range(10):
            street, pixels, window = self._backdrop(rng)
            vehicles = street.boxes[street.classes != CROWD]
            if not (boxes.compute_ioa(window, vehicles) > 0.05).any():
                image = degrade(
                    pixels.crop_and_resize(window, CROP_SIZE), rng, least_resolution=0.5
                )
                break
        return Crop(image, np.full((*CROP_SIZE[::-1], 2), BACKGROUND, np.uint16))

    def _cut(self, car: Example, window: Floats, rng: np.random.Generator) -> Crop:
        photo, allowed = read_photo(car)
        guess = read_outlines(path, photo.size) if (path := self.guesses.get(car.path)) else allowed
        allowed = _cut_masks(np.dstack([allowed, guess]), window)
        if not car.mask and rng.random() > _MOVED:
            return Crop(photo.crop_and_resize(window, CROP_SIZE), allowed)
        _, pixels, place = self._backdrop(rng)
        street = pixels.crop_and_resize(place, CROP_SIZE)
        if car.mask:
            return Crop(paste(street, car, window, rng), allowed)
        own = cv2.blur((allowed[..., 0] != BACKGROUND).astype(np.float32), (3, 3))
        return Crop(
            cv2.blendLinear(photo.crop_and_resize(window, CROP_SIZE), street, own, 1 - own), allowed
        )

    def _occluded(self, crop: Crop, rng: np.random.Generator) -> Crop:
        """By a rendered car, nearer and to one side."""
        other = self._renders[rng.integers(len(self._renders))]
        box = np.array(other.car.box)
        shift = np.array([rng.choice([-1, 1]) * rng.uniform(0.5, 0.9), -rng.uniform(0.05, 0.45)])
        window = crop_window(box) + np.tile(shift * boxes.get_sizes(box), 2)
        hidden = _cut_masks(read_photo(other)[1], window) != BACKGROUND
        allowed = np.where(hidden[..., None], np.uint16(BACKGROUND), crop.masks)
        return Crop(paste(crop.image, other, window, rng), allowed)

    def _backdrop(self, rng: np.random.Generator) -> tuple[Street, Pyramid, Floats]:
        street = self._streets[rng.integers(len(self._streets))]
        pixels = _decoded(street.path)
        extent = min(pixels.size) * log_uniform(rng, 0.15, 0.6) * np.array([1.5, 1])
        return street, pixels, boxes.from_centres(rng.uniform(0.2, 0.8, 2) * pixels.size, extent)


@functools.lru_cache(maxsize=_CACHED_STREETS)
def _decoded(path: Path) -> Pyramid:
    return Pyramid(read_image(path))


def _seen(rng: np.random.Generator) -> Floats:
    """The image's edges, in fractions of the car's box."""
    edges, chance = np.array([-9.0, -9, 9, 9]), rng.random()
    if chance < _CLOSE_UP:
        return np.asarray(rng.uniform((0, 0, 0.75, 0.85), (0.25, 0.45, 1, 1)))
    if chance < _CLOSE_UP + _TRUNCATED:
        side, depth = rng.choice(4, p=(0.38, 0.08, 0.38, 0.16)), rng.uniform(0.03, 0.5)
        edges[side] = depth if side < 2 else 1 - depth
    return edges


def _framed(crop: Crop, edges: Floats) -> Crop:
    x1, y1, x2, y2 = (np.clip(edges, 0, 1) * (CROP_SIZE * 2)).round().astype(int)
    image, allowed = np.full_like(crop.image, PAD_VALUE[0]), np.full_like(crop.masks, BACKGROUND)
    image[y1:y2, x1:x2], allowed[y1:y2, x1:x2] = (
        crop.image[y1:y2, x1:x2],
        crop.masks[y1:y2, x1:x2],
    )
    return Crop(image, allowed)


def _tilted(crop: Crop, rng: np.random.Generator) -> Crop:
    if rng.random() > 0.3:
        return crop
    turn = cv2.getRotationMatrix2D((CROP_SIZE[0] / 2, CROP_SIZE[1] / 2), rng.normal(0, 4), 0.97)
    allowed = cv2.warpAffine(
        crop.masks, turn, CROP_SIZE, flags=cv2.INTER_NEAREST, borderValue=(BACKGROUND,) * 2
    )
    image = cv2.warpAffine(crop.image, turn, CROP_SIZE, borderValue=PAD_VALUE)
    return Crop(image, np.asarray(allowed, np.uint16))
