"""Training crops for the part network: renders pasted into streets, photos, and no car at all."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from carfluent_ros.aog.crop import CROP_SIZE, get_crop_window
from carfluent_ros.arrays import Floats, Image
from carfluent_ros.imaging.images import read_image
from carfluent_ros.imaging.pyramid import PAD_VALUE, Pyramid
from carfluent_ros.io.labels import CarLabel, PartLabel
from carfluent_ros.learning.graft import Donors, can_host, graft
from carfluent_ros.learning.street_samples import StreetSampler
from carfluent_ros.ops import boxes
from carfluent_ros.synth.compose import Example, as_seen, darken, degrade, log_uniform, paste
from carfluent_ros.vocabulary import Status, mirror_enum

_BACKDROPS = 300
_LEAST_CONTRAST = 14
"""The standard deviation, in grey levels, under which an open panel is hard to make out."""
_OUTLINE = np.array([(0, 1), (0, 0.3), (0.13, 0), (0.87, 0), (1, 0.3), (1, 1)])
"""Of a car in any view, in fractions of its box."""


@dataclass(frozen=True)
class Sample:
    image: Image
    car: CarLabel | None
    """With its boxes as fractions of the crop; None where the crop is of no car."""
    rendered: bool


class CarSampler:
    """Makes crops as the pipeline would cut them around a detector's imperfect box."""

    def __init__(self, streets: StreetSampler) -> None:
        self._streets = streets
        self._backdrops: dict[int, tuple[Pyramid, Floats]] = {}

    def render(self, render: Example, neighbour: Example, rng: np.random.Generator) -> Sample:
        box, seen = _frame(render.car, rng)
        window = get_crop_window(box)
        image = self._backdrop(rng, night=render.night)
        draw, blocker = rng.random(), np.zeros(4)
        if draw < 0.27:
            image = paste(image, neighbour, _beside(neighbour, rng, nearer=False), rng)
        image = paste(image, render, window, rng)
        if draw > 0.88:
            beside = _beside(neighbour, rng, nearer=True)
            image = paste(image, neighbour, beside, rng)
            blocker = boxes.normalize(np.array(neighbour.car.box), beside)
        return self._finish(image, render, window, seen, blocker, rng)

    def photo(self, photo: Example, rng: np.random.Generator) -> Sample:
        box, seen = _frame(photo.car, rng)
        window = get_crop_window(box)
        image = Pyramid(read_image(photo.path)).crop_and_resize(window, CROP_SIZE)
        if rng.random() < 0.3 and can_host(photo):
            body = boxes.normalize(np.array(photo.car.box), window)
            image = _moved(image, body, self._backdrop(rng, night=False))
        if rng.random() < 0.08 and image.mean() > 90:
            image = darken(image, rng)
        return self._finish(image, photo, window, seen, np.zeros(4), rng)

    def graft(self, photo: Example, donors: Donors, rng: np.random.Generator) -> Sample:
        source = Pyramid(read_image(photo.path))
        render = donors.match(source, photo.car, rng)
        box, seen = _frame(render.car, rng, tight_share=0.45)
        window = get_crop_window(box)
        in_photo = boxes.denormalize(
            boxes.normalize(window, np.array(render.car.box)), np.array(photo.car.box)
        )
        host = _framed(
            source.crop_and_resize(in_photo, CROP_SIZE),
            boxes.normalize(np.array([0, 0, *source.size]), in_photo),
            self._backdrop(rng, night=False),
        )
        image, car = graft(host, render, window, rng)
        return self._finish(image, replace(render, car=car), window, seen, np.zeros(4), rng)

    def no_car(self, rng: np.random.Generator) -> Sample:
        pyramid, vehicles = self._street(rng)
        for _ in range(20):
            extent = log_uniform(rng, 20, 160) * np.array([rng.uniform(0.9, 2.6), 1])
            box = boxes.from_centres(rng.uniform(0.1, 0.9, 2) * pyramid.size, extent)
            if not (
                np.maximum(boxes.compute_ioa(box, vehicles), boxes.compute_iou(box, vehicles) * 2)
                > 0.3
            ).any():
                window = get_crop_window(box)
                image = degrade(
                    pyramid.crop_and_resize(window, CROP_SIZE), rng, least_resolution=0.5
                )
                if rng.random() < 0.3:
                    image = _framed(image, boxes.normalize(box, window), _blank(image))
                return Sample(image, None, rendered=False)
        return Sample(
            np.full((*CROP_SIZE[::-1], 3), rng.integers(256), np.uint8), None, rendered=False
        )

    def _street(self, rng: np.random.Generator) -> tuple[Pyramid, Floats]:
        """One of a slowly changing few, since decoding a street costs more than all the rest."""
        slot = int(rng.integers(_BACKDROPS))
        if slot not in self._backdrops or rng.random() < 0.04:
            street = self._streets.street(rng)
            self._backdrops[slot] = Pyramid(read_image(street.path)), street.boxes
        return self._backdrops[slot]

    def _backdrop(self, rng: np.random.Generator, *, night: bool) -> Image:
        if not night and rng.random() < 0.13:
            studio = min(rng.uniform(30, 330), 255) * rng.uniform(0.85, 1, (2, 1, 1)) * np.ones(3)
            return cv2.resize(studio.astype(np.uint8), CROP_SIZE)
        pyramid, vehicles = self._street(rng)
        size, large = np.array(pyramid.size), vehicles[boxes.get_sizes(vehicles)[:, 1] > 30]
        if len(large) and rng.random() < 0.5:
            # With a real vehicle just where an open door, or else a hood or trunk, would be.
            vehicle = large[rng.integers(len(large))]
            extent = np.minimum(
                boxes.get_sizes(get_crop_window(vehicle)) * rng.uniform(1, 1.6), size
            )
            low, high = ((0.3, -0.1), (0.55, 0.15)) if rng.random() < 0.65 else ((0, 0.1), 0.35)
            shift = rng.uniform(low, high) * (rng.choice([-1, 1]), 1)
            middle = np.clip(
                boxes.get_centres(vehicle) + shift * extent, extent / 2, size - extent / 2
            )
        else:
            height = log_uniform(rng, 0.15, 0.9) * size[1]
            extent = np.minimum(height * np.array([rng.uniform(1.2, 2.2), 1]), size)
            middle = extent / 2 + rng.uniform((0, 0.25), 1) * (size - extent)
        image = pyramid.crop_and_resize(boxes.from_centres(middle, extent), CROP_SIZE)
        return darken(image, rng) if night and image.mean() > 60 else image

    def _finish(
        self,
        image: Image,
        example: Example,
        window: Floats,
        seen: Floats,
        blocker: Floats,
        rng: np.random.Generator,
    ) -> Sample:
        """`seen` bounds the image; `blocker`, in fractions of the crop, hides what is behind it."""
        if not blocker.any() and rng.random() < 0.22:
            image, blocker = _pass_in_front(image, self._backdrop(rng, night=example.night), rng)
        image = degrade(image, rng, least_resolution=0.3)
        seen = boxes.clip_to_image(boxes.normalize(seen, window), (1, 1))
        framed = _framed(image, seen, _blank(image))
        car = _legible(as_seen(example.car, window, seen, blocker), image)
        if rng.random() < 0.5:
            framed, car = framed[:, ::-1], _mirror(car)
        return Sample(framed, car, rendered=example.mask is not None)


def plain(photo: Example) -> Sample:
    """The crop that the pipeline would cut around the labelled box."""
    image, window = Pyramid(read_image(photo.path)), get_crop_window(np.array(photo.car.box))
    car = as_seen(photo.car, window, np.array([0.0, 0, 1, 1]), np.zeros(4))
    return Sample(image.crop_and_resize(window, CROP_SIZE), car, rendered=False)


def _blank(image: Image) -> Image:
    return np.full_like(image, PAD_VALUE[0])


def _framed(image: Image, inside: Floats, surround: Image) -> Image:
    """`surround`, overwritten by `image` within the box `inside`, in fractions of the crop."""
    x1, y1, x2, y2 = (boxes.clip_to_image(inside, (1, 1)) * (CROP_SIZE * 2)).round().astype(int)
    surround[y1:y2, x1:x2] = image[y1:y2, x1:x2]
    return surround


def _legible(car: CarLabel, image: Image) -> CarLabel:
    """`car` without the open panels that are lost in the dark: they would teach a wild guess."""

    def lost(part: PartLabel) -> bool:
        if part.status is not Status.OPEN or part.box is None:
            return False
        x1, y1, x2, y2 = (np.array(part.box) * (CROP_SIZE * 2)).astype(int)
        patch = image[y1 : y2 + 1, x1 : x2 + 1]
        return not patch.size or cv2.meanStdDev(patch)[1].max() < _LEAST_CONTRAST

    parts = {part: label for part, label in car.parts.items() if not lost(label)}
    return car.model_copy(update={"parts": parts})


def _moved(image: Image, body: Floats, street: Image) -> Image:
    """The car in the box `body`, roughly cut out of `image` and set in `street`."""
    outline = (body[:2] + _OUTLINE * boxes.get_sizes(body)) * CROP_SIZE
    inside = np.zeros(image.shape[:2], np.float32)
    cv2.fillConvexPoly(inside, outline.round().astype(np.int32), (1,))
    share = cv2.blur(inside, (3, 3))
    return cv2.blendLinear(image, street, share, 1 - share)


def _frame(
    car: CarLabel, rng: np.random.Generator, tight_share: float = 0.28
) -> tuple[Floats, Floats]:
    """A detector's box for the car, and the image's bounds: near, where they crop the car."""
    box, draw = np.array(car.box), rng.random()
    # A photographer takes the open panels in, and a detector may.
    if rng.random() < (0.85 if draw < tight_share else 0.35):
        opened = [p.box for p in car.parts.values() if p.box and p.status is Status.OPEN]
        corners = np.array([box, *opened]).reshape(-1, 2)
        box += rng.uniform(0.5, 1) * (np.concatenate([corners.min(0), corners.max(0)]) - box)
    box = box + rng.normal(0, 0.035, 4).clip(-0.1, 0.1) * np.tile(boxes.get_sizes(box), 2)
    seen = get_crop_window(box)
    if draw < tight_share:
        return box, box
    if draw > 0.88:
        side = rng.choice([0, 0, 2, 2, 3])
        box[side] += rng.uniform(0, 0.4) * (box[(side + 2) % 4] - box[side])
        seen = get_crop_window(box)
        seen[side] = box[side]
    return box, seen


def _beside(neighbour: Example, rng: np.random.Generator, *, nearer: bool) -> Floats:
    """A window that shows `neighbour` off to one side, as if parked in the same row."""
    window = get_crop_window(np.array(neighbour.car.box))
    low, high = ((0.6, 0.55, -0.25), (1, 0.85, 0)) if nearer else ((0.9, 0.35, 0), (1.7, 0.6, 0.15))
    zoom, across, up = rng.uniform(low, high)
    extent, shift = boxes.get_sizes(window) * zoom, np.array([rng.choice([-1, 1]) * across, up])
    return boxes.from_centres(boxes.get_centres(window) + shift * extent, extent)


def _pass_in_front(image: Image, texture: Image, rng: np.random.Generator) -> tuple[Image, Floats]:
    """Hide some of the crop behind a blob like a person, a post or a bush. Returns its box too."""
    blocker = boxes.from_centres(
        rng.uniform((0.05, 0.5), (0.95, 0.8)), rng.uniform((0.05, 0.5), (0.25, 1))
    )
    if rng.random() < 0.35:
        middle = np.array([rng.choice([0.1, 0.9]) + rng.uniform(-0.1, 0.1), rng.uniform(0.55, 0.9)])
        blocker = boxes.from_centres(middle, rng.uniform((0.4, 0.6), (0.75, 1.1)))
    blob = np.zeros(image.shape[:2], np.uint8)
    centre, axes = (
        (boxes.get_centres(blocker) * CROP_SIZE).tolist(),
        (boxes.get_sizes(blocker) * CROP_SIZE).tolist(),
    )
    cv2.ellipse(blob, (centre, axes, rng.normal(0, 4)), (1,), -1)
    return np.where(blob[..., None] > 0, texture, image), blocker


def _mirror(car: CarLabel) -> CarLabel:
    def flip(box: tuple[float, ...] | None) -> tuple[float, ...] | None:
        return box and (1 - box[2], box[1], 1 - box[0], box[3])

    parts = {
        mirror_enum(p): label.model_copy(update={"box": flip(label.box)})
        for p, label in car.parts.items()
    }
    azimuth = None if car.azimuth is None else -car.azimuth % 360
    changes = {
        "box": flip(car.box),
        "view": mirror_enum(car.view),
        "azimuth": azimuth,
        "parts": parts,
    }
    return car.model_copy(update=changes)
