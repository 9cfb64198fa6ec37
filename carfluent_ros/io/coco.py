"""Street scenes with vehicle boxes: a folder of images with a COCO `annotations.json`."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, FiniteFloat, ValidationError

from carfluent_ros.errors import InputError, format_validation_error

COCO_FILE = "annotations.json"
VEHICLE_CLASSES = ("car", "truck", "bus")
CROWD = -1
"""In place of a class: a region that is neither an example nor background."""

_CLASS_OF_NAME = {"car": 0, "van": 0, "suv": 0, "pickup": 0, "vehicle": 0, "truck": 1, "bus": 2}


class _Image(BaseModel):
    id: int
    file_name: str


class _Category(BaseModel):
    id: int
    name: str


class _Annotation(BaseModel):
    image_id: int
    category_id: int
    bbox: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
    iscrowd: bool = False


class _Coco(BaseModel):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation]


@dataclass(frozen=True)
class Street:
    path: Path
    boxes: NDArray[np.float32]
    """(n, 4) as x1, y1, x2, y2."""
    classes: NDArray[np.int64]
    """(n,) indices into `VEHICLE_CLASSES`, or `CROWD`."""


def read_streets(place: Path) -> list[Street]:
    """The images of a file or a folder, with their vehicles. Other categories are background."""
    path = place if place.is_file() else place / COCO_FILE
    folder = path.parent
    try:
        coco = _Coco.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeError) as error:
        raise InputError(f"can't read {path} ({error}); see docs/labels.md") from error
    except ValidationError as error:
        raise InputError(f"{path} is not COCO: {format_validation_error(error)}") from error
    class_of = {
        entry.id: _CLASS_OF_NAME.get(entry.name.strip().lower()) for entry in coco.categories
    }
    if all(index is None for index in class_of.values()):
        raise InputError(f"{path} has no vehicle category; use one of {', '.join(_CLASS_OF_NAME)}")
    image_ids = {image.id for image in coco.images}
    rows = defaultdict(list)
    for number, entry in enumerate(coco.annotations):
        x, y, width, height = entry.bbox
        if entry.category_id not in class_of or entry.image_id not in image_ids:
            raise InputError(f"{path}: annotations.{number} names no listed image or category")
        if min(width, height) <= 0:
            raise InputError(
                f"{path}: annotations.{number} is empty; a bbox is x, y, width, height"
            )
        if (index := class_of[entry.category_id]) is not None:
            rows[entry.image_id].append(
                (x, y, x + width, y + height, CROWD if entry.iscrowd else index)
            )
    streets = []
    for image in coco.images:
        if not (folder / image.file_name).is_file():
            raise InputError(f"{path}: {image.file_name} is missing; correct its path")
        table = np.array(rows[image.id], np.float32).reshape(-1, 5)
        streets.append(Street(folder / image.file_name, table[:, :4], table[:, 4].astype(np.int64)))
    return streets


def coco_document(streets: list[Street], folder: Path) -> dict[str, object]:
    """What `read_streets(folder)` reads back as `streets`."""
    annotations = [
        {
            "image_id": image_id,
            "category_id": max(index, 0) + 1,
            "bbox": [round(value, 1) for value in (x1, y1, x2 - x1, y2 - y1)],
            "iscrowd": int(index == CROWD),
        }
        for image_id, street in enumerate(streets)
        for (x1, y1, x2, y2), index in zip(
            street.boxes.tolist(), street.classes.tolist(), strict=True
        )
    ]
    return {
        "categories": [{"id": i + 1, "name": name} for i, name in enumerate(VEHICLE_CLASSES)],
        "images": [
            {"id": i, "file_name": street.path.relative_to(folder).as_posix()}
            for i, street in enumerate(streets)
        ],
        "annotations": [{"id": i, **entry} for i, entry in enumerate(annotations)],
    }
