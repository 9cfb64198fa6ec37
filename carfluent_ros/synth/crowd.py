"""A clip with any number of cars, for timing: copies of the sample's, each with its own delay."""

import math
from collections.abc import Iterator

import cv2
import numpy as np

from carfluent_ros.io.video import open_recording
from carfluent_ros.resources import get_sample_path
from carfluent_ros.scene import Frame

_BLINKING_CAR = np.s_[237:385, 340:525]
_FPS = 30


def crowd(cars: int, frames: int, size: tuple[int, int] = (1920, 1080)) -> Iterator[Frame]:
    """The cars stand in rows, each a little larger than the one above it."""
    stills = [
        each.image for each in open_recording(get_sample_path()).frames if isinstance(each, Frame)
    ]
    tiles = [each[_BLINKING_CAR] for each in stills + stills[::-1] for _ in range(2)]
    columns = max(math.ceil(math.sqrt(1.25 * cars)), 5)
    rows = math.ceil(cars / columns)
    width = min(size[0] // columns, size[1] // rows * 5 // 4)
    for index in range(frames):
        image = np.full((size[1], size[0], 3), 110, np.uint8)
        for car in range(cars):
            row, column = divmod(car, columns)
            side = round(width * (1 - 0.03 * (rows - 1 - row)))
            tile = cv2.resize(tiles[(index + 7 * car) % len(tiles)], (side, side * 4 // 5))
            x, y = column * width, row * (width * 4 // 5)
            image[y : y + len(tile), x : x + side] = tile
        yield Frame(image, index / _FPS)
