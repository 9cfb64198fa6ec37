"""Writing teachers' labels into folders of real images."""

import json
from pathlib import Path

import numpy as np

from carfluent_ros.errors import InputError
from carfluent_ros.imaging.images import list_images
from carfluent_ros.io.coco import COCO_FILE, CROWD, coco_document, read_streets
from carfluent_ros.io.labels import LABEL_FILE, CarLabel, ImageLabel, read_labels
from carfluent_ros.learning.box_teacher import label_boxes
from carfluent_ros.learning.data import CropMix, TrainingData
from carfluent_ros.learning.part_teacher import SHUT, PartTeacher
from carfluent_ros.learning.watch import Watch
from carfluent_ros.ops import boxes
from carfluent_ros.synth.compose import examples_of
from carfluent_ros.system.atomic import atomic_write
from carfluent_ros.vocabulary import CarType

_TYPE_OF_CLASS = (CarType.UNKNOWN, CarType.TRUCK, CarType.BUS)
_LEAST_CAR_HEIGHT_PX = 32
_MOST_HIDDEN = 0.7
_MOST_RENDERS, _MOST_PHOTOS = 4400, 2000


def teach_boxes(folder: Path, watch: Watch) -> None:
    """Give a folder of street images its COCO file."""
    if (folder / COCO_FILE).exists():
        raise InputError(f"{folder} already has {COCO_FILE}; move it away to label again")
    streets = label_boxes(watch(list_images(folder), "boxes"))
    with atomic_write(folder / COCO_FILE) as path:
        path.write_text(json.dumps(coco_document(streets, folder)), encoding="utf-8")


def teach_views(folders: list[Path], data: TrainingData, watch: Watch) -> None:
    """Complete each folder's label file, or make one from the vehicles of its COCO file."""
    labels = [read_labels(f) if (f / LABEL_FILE).exists() else _vehicles(f) for f in folders]
    cars = [examples_of(folder, images) for folder, images in zip(folders, labels, strict=True)]
    outlined = [car for each in cars for car in each if any(p.box for p in car.car.parts.values())]
    mix, rng = CropMix(data), np.random.default_rng(0)
    samples = mix.renders(min(_MOST_RENDERS, 2 * len(data.renders)), rng)
    for index in rng.permutation(5 * len(outlined))[:_MOST_PHOTOS]:
        samples.append(mix.sampler.photo(outlined[index % len(outlined)], rng))
    teacher = PartTeacher(samples, watch)
    for folder, images, examples in zip(folders, labels, cars, strict=True):
        taught = teacher.label(watch(examples, folder.name))
        for image in images:
            image.cars = [next(taught) for _ in image.cars]
        with atomic_write(folder / LABEL_FILE) as path:
            path.write_text("".join(image.line() for image in images), encoding="utf-8")


def _vehicles(folder: Path) -> list[ImageLabel]:
    """The vehicles that are large enough to read and not nearly all behind another.

    In traffic nearly every car is shut, and those that look open are the ones to learn from.
    """
    images = []
    for street in read_streets(folder):
        nearer = street.boxes[None, :, 3] > street.boxes[:, None, 3]
        hidden = (boxes.compute_ioa(street.boxes[:, None], street.boxes) * nearer).sum(axis=1)
        width, height = boxes.get_sizes(street.boxes).T
        usable = (
            (street.classes != CROWD)
            & (height >= _LEAST_CAR_HEIGHT_PX)
            & (width > 0.5 * height)
            & (hidden < _MOST_HIDDEN)
        )
        cars = [
            CarLabel(box=box.tolist(), type=_TYPE_OF_CLASS[index], parts={} if index else SHUT)
            for box, index in zip(street.boxes[usable], street.classes[usable], strict=True)
        ]
        if cars:
            images.append(ImageLabel(file=street.path.relative_to(folder).as_posix(), cars=cars))
    return images
