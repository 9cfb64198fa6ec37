"""Labels against their images, of which only the headers are read."""

from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from carfluent_ros.arrays import Floats
from carfluent_ros.errors import InputError
from carfluent_ros.io.coco import COCO_FILE, Street
from carfluent_ros.io.labels import LABEL_FILE, ImageLabel
from carfluent_ros.limits import check_image_size
from carfluent_ros.ops import boxes

_QUARTER_TURNS = (5, 6, 7, 8)
"""The EXIF orientations that swap width and height."""
_LEAST_CAR_PX = 2


def check_streets(folder: Path, streets: list[Street]) -> list[Street]:
    for street in streets:
        _check_boxes(f"{folder / COCO_FILE}: {street.path.name}", street.path, street.boxes)
    return streets


def check_cars(folder: Path, labels: list[ImageLabel]) -> list[ImageLabel]:
    for label in labels:
        entry = f"{folder / LABEL_FILE}: {label.file}"
        _check_boxes(entry, folder / label.file, np.array([car.box for car in label.cars]))
        if label.mask is not None and not (folder / label.mask).is_file():
            raise InputError(f"{entry}: its mask {label.mask} is missing; correct its path")
        for index, car in enumerate(label.cars):
            if car.id is not None and car.id in [other.id for other in label.cars[:index]]:
                raise InputError(f"{entry}: two cars have the id {car.id}; give each its own")
            body = np.array(car.box)
            reach = body + np.array([-1, -1, 1, 1]) * boxes.get_sizes(body).max()
            for part, own in car.parts.items():
                if own.box and not boxes.compute_ioa(np.array(own.box), reach):
                    raise InputError(
                        f"{entry}: cars.{index}.{part} is far from its car; "
                        "give its box in the image's pixels"
                    )
    return labels


def _check_boxes(entry: str, path: Path, corners: Floats) -> None:
    try:
        with Image.open(path) as image:
            width, height = image.size
            if (
                path.suffix.lower() != ".png"
                and image.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS
            ):
                width, height = height, width
        check_image_size(width, height)
    except (OSError, Image.DecompressionBombError, InputError) as error:
        raise InputError(f"{entry} is not a usable image ({error})") from error
    corners = corners.reshape(-1, 4)
    outside = boxes.compute_areas(boxes.clip_to_image(corners, (width, height))) == 0
    for box in corners[outside | (corners.max(axis=1, initial=0) < _LEAST_CAR_PX)]:
        raise InputError(
            f"{entry}: the box {box.round(2).tolist()} is not on its {width}x{height} image; "
            "give boxes in pixels"
        )
