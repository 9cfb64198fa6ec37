"""Training tiles for the detector: pieces of streets, some with rendered cars pasted in."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from carfluent_ros.arrays import Floats, Image, Indices
from carfluent_ros.imaging.images import read_image
from carfluent_ros.imaging.pyramid import Pyramid
from carfluent_ros.io.coco import CROWD, Street
from carfluent_ros.learning.backbone import to_batch
from carfluent_ros.ops import boxes
from carfluent_ros.synth.compose import Example, darken, degrade, log_uniform, paste

# Tile size and tiles a batch. The large ones teach cars that fill a frame.
_SMALL, _LARGE = ((320, 224), 8), ((576, 352), 3)
_LEAST_HEIGHT_PX = 9
_ROW_SHARE = 0.2


@dataclass(frozen=True)
class _Tile:
    image: Image
    boxes: Floats
    classes: Indices


class StreetSampler:
    """Draws each folder in proportion to the square root of its size, so none drowns the rest."""

    def __init__(self, folders: list[list[Street]], renders: list[Example]) -> None:
        self._folders, self._renders = folders, renders
        weights = np.sqrt([len(folder) for folder in folders])
        self._shares = weights / weights.sum()
        self._azimuths = np.array([render.car.azimuth or 0 for render in renders])

    def street(self, rng: np.random.Generator) -> Street:
        folder = self._folders[rng.choice(len(self._folders), p=self._shares)]
        return folder[rng.integers(len(folder))]

    def batch(self, rng: np.random.Generator) -> tuple[Tensor, list[dict[str, Tensor]]]:
        """Images, and for each its `boxes`, `labels` from 1 and `crowd` boxes."""
        size, count = _LARGE if rng.random() < 0.3 else _SMALL
        tiles = [self._tile(size, rng) for _ in range(count)]
        targets = [
            {
                "boxes": torch.tensor(tile.boxes[tile.classes != CROWD], dtype=torch.float32),
                "labels": torch.tensor(tile.classes[tile.classes != CROWD] + 1),
                "crowd": torch.tensor(tile.boxes[tile.classes == CROWD], dtype=torch.float32),
            }
            for tile in tiles
        ]
        return to_batch([tile.image for tile in tiles]), targets

    def _tile(self, size: tuple[int, int], rng: np.random.Generator) -> _Tile:
        street = self.street(rng)
        pyramid = Pyramid(read_image(street.path))
        window = _window(street, pyramid.size, size, rng)
        image = pyramid.crop_and_resize(window, size)
        if rng.random() < 0.12 and image.mean() > 80:
            image = darken(image, rng)
        tile = _Tile(image, boxes.normalize(street.boxes, window) * (size * 2), street.classes)
        if self._renders and rng.random() < _ROW_SHARE:
            tile = self._with_row(tile, rng)
        for _ in range(rng.choice([0, 0, 0, 0, 1, 1, 2]) if self._renders else 0):
            render = self._renders[rng.integers(len(self._renders))]
            tile = _with_render(tile, render, _place(_shape(render), tile, rng), rng)
        inside = boxes.clip_to_image(tile.boxes, size)
        sides = boxes.get_sizes(inside).min(axis=1)
        doubtful = (boxes.compute_ioa(tile.boxes, inside) < 0.25) | (sides < _LEAST_HEIGHT_PX)
        image = degrade(tile.image, rng, least_resolution=0.6)
        classes = np.where(doubtful, CROWD, tile.classes)
        if rng.random() < 0.5:
            image = image[:, ::-1]
            inside[:, [0, 2]] = size[0] - inside[:, [2, 0]]
        return _Tile(image, inside[sides > 1], classes[sides > 1])

    def _with_row(self, tile: _Tile, rng: np.random.Generator) -> _Tile:
        """Cars parked along a kerb, far to near, each hiding much of the one before."""
        size, side = np.array(tile.image.shape[1::-1]), rng.choice([-1, 1])
        vanishing = rng.uniform((0.1, 0.3), (0.9, 0.55)) * size
        across, ahead = rng.uniform(2.2, 7), rng.uniform(6, 16)
        metre = log_uniform(rng, 30, 90) * ahead
        for far in ahead + np.cumsum(rng.uniform(4.8, 7, rng.integers(2, 6)))[::-1] - 5:
            azimuth = rng.choice([180, 180, 0]) - side * np.degrees(np.arctan2(across, far))
            turns = np.abs((self._azimuths - azimuth + 180) % 360 - 180)
            render = self._renders[rng.choice(np.flatnonzero(turns <= turns.min() + 5))]
            extent = _shape(render) / _shape(render)[1] * rng.uniform(1.4, 1.9) * metre / far
            middle = vanishing + np.array([side * across, 1.6]) * metre / far - (0, extent[1] / 2)
            tile = _with_render(tile, render, boxes.from_centres(middle, extent), rng)
        return tile


def _window(
    street: Street, image_size: tuple[int, int], size: tuple[int, int], rng: np.random.Generator
) -> Floats:
    """A window near one of the street's vehicles, or anywhere in it."""
    vehicles = street.boxes[street.classes != CROWD]
    zoom = 640 / image_size[0] * log_uniform(rng, 0.6, 2.0)
    if len(vehicles) == 0 or rng.random() < 0.25:
        # Closer too, or every large box that training meets is a bus, and so is every house.
        span = np.array(size) / (zoom * log_uniform(rng, 1, 2.5))
        middle = rng.uniform(0, 1, 2) * image_size
    else:
        odds = np.sqrt(boxes.get_sizes(vehicles)[:, 1].astype(np.float64))
        vehicle = vehicles[rng.choice(len(vehicles), p=odds / odds.sum())]
        zoom = min(zoom, rng.uniform(0.5, 1.05) * float((size / boxes.get_sizes(vehicle)).min()))
        span = np.array(size) / zoom
        middle = boxes.get_centres(vehicle) + rng.uniform(-0.42, 0.42, 2) * span
    slack = np.abs(image_size - span) / 2
    half = np.array(image_size) / 2
    stretch = np.array([log_uniform(rng, 0.85, 1.18), 1])
    return boxes.from_centres(np.clip(middle, half - slack, half + slack), span * stretch)


def _shape(render: Example) -> Floats:
    return boxes.get_sizes(np.array(render.car.box))


def _with_render(tile: _Tile, render: Example, box: Floats, rng: np.random.Generator) -> _Tile:
    size = np.array(tile.image.shape[1::-1])
    body = np.array(render.car.box)
    zoom = boxes.get_sizes(box)[1] / boxes.get_sizes(body)[1]
    if (boxes.compute_ioa(box, tile.boxes) > 0.65).any():
        return tile
    corner = body[:2] - box[:2] / zoom
    night = render.night and tile.image.mean() > 70 and rng.random() < 0.4
    image = darken(tile.image, rng) if night else tile.image
    image = paste(image, render, np.concatenate([corner, corner + size / zoom]), rng)
    classes = np.where(boxes.compute_ioa(tile.boxes, box) > 0.8, CROWD, tile.classes)
    return _Tile(image, np.vstack([tile.boxes, box]), np.append(classes, 0))


def _place(shape: Floats, tile: _Tile, rng: np.random.Generator) -> Floats:
    """A box of this shape: anywhere, or partly hiding a vehicle, as in a row of parked cars."""
    size = np.array(tile.image.shape[1::-1])
    inside = boxes.compute_ioa(tile.boxes, np.array([0, 0, *size])) > 0.7
    behind = tile.boxes[inside & (np.abs(boxes.get_sizes(tile.boxes)[:, 1] - 70) < 50)]
    if len(behind) == 0 or rng.random() < 0.35:
        extent = shape * log_uniform(rng, 15, 0.75 * size[1]) / shape[1]
        return boxes.from_centres(rng.uniform((0.0, 0.35), (1.0, 0.8)) * size, extent)
    hidden = behind[-1]
    extent = shape * boxes.get_sizes(hidden)[1] * rng.uniform(1, 1.5) / shape[1]
    shift = np.array([rng.choice([-1, 1]) * rng.uniform(0.25, 0.7), rng.uniform(0.05, 0.25)])
    return boxes.from_centres(boxes.get_centres(hidden) + shift * extent, extent)
