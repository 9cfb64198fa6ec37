"""Segmenting the cars of a scene, and what is written of them."""

from collections.abc import Sequence
from typing import Any

from carfluent_ros.arrays import Image
from carfluent_ros.imaging.pyramid import Pyramid
from carfluent_ros.io.results import FORMAT
from carfluent_ros.pipeline import Pipeline
from carfluent_ros.scene import Car, get_image_box
from carfluent_ros.segmentation.segmenter import SegmentedCar, Segmenter
from carfluent_ros.vocabulary import View


def segment_photo(
    pipeline: Pipeline, segmenter: Segmenter, photo: Image, *, whole_image: bool = False
) -> list[SegmentedCar]:
    """The cars that the detector finds, each by the view that the And-Or graph gives it.

    A box in which neither the graph nor the tree sees a car is left out.
    """
    scene = pipeline.parse_photo(photo, cars=[get_image_box(photo)] if whole_image else None)
    image, least = Pyramid(photo), 0 if whole_image else pipeline.settings.min_height
    pairs = [
        (car, segmenter.segment(image, car.box, car.view)) for car in scene.cars if scene.valid
    ]
    return [own for car, own in pairs if own.score >= 0 or not _doubted(car, least)]


def _doubted(car: Car, least_height: int) -> bool:
    """By the graph, which takes no truck. For a smaller car we have the detector's word."""
    judged = car.view is not View.UNKNOWN and car.box[3] - car.box[1] >= least_height
    return judged and not car.readable


def landmark_document(file: str, cars: Sequence[SegmentedCar]) -> dict[str, Any]:
    return {"format": FORMAT, "file": file, "cars": [_car(car) for car in cars]}


def _car(car: SegmentedCar) -> dict[str, Any]:
    return {
        "box": [round(float(each), 1) for each in car.box],
        "view": car.view,
        "too_small": car.canvas is None,
        "outlines": {
            name: {"level": car.levels[name], "landmarks": points.round(1).tolist()}
            for name, points in car.landmarks.items()
        },
    }
