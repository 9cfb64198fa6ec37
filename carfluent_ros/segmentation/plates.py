"""Hiding licence plates. A blot too many costs little, so whatever may be a plate is hidden."""

from collections import deque
from collections.abc import Sequence

import cv2
import numpy as np
from scipy.special import softmax

from carfluent_ros.arrays import Floats, Image
from carfluent_ros.errors import InputError
from carfluent_ros.imaging.pyramid import Pyramid
from carfluent_ros.ops import boxes
from carfluent_ros.pipeline import Pipeline
from carfluent_ros.scene import Box, get_image_box
from carfluent_ros.segmentation.landmarks import CROP_SIZE, crop_window
from carfluent_ros.segmentation.segmenter import Segmenter
from carfluent_ros.vocabulary import PixelLabel

_LEAST_SCORE, _LEAST_CHANCE = 0.2, 0.1
"""Of a vehicle, and of a pixel's being plate."""
_LEAST_HEIGHT_PX = 20
"""A lower car's plate is at most a pixel a letter."""
_SAME_CAR_IOU = 0.7
_MARGIN_SHARE, _MARGIN_PX = 0.15, 2
_FRAMES_HELD = 3
"""A blot stays so long, in case its plate is missed in a frame or two."""


class PlateHider:
    def __init__(self, pipeline: Pipeline, segmenter: Segmenter) -> None:
        self._pipeline, self._features = pipeline, segmenter.features
        self._recent: deque[Floats] = deque(maxlen=_FRAMES_HELD)
        if self._features(np.zeros((*CROP_SIZE[::-1], 3), np.uint8))[1] is None:
            raise InputError(
                "hiding plates needs the outline network, not HOG; give another --model"
            )

    def find(self, image: Image, tracked: Sequence[Box] = ()) -> Floats:
        """Boxes (n, 4). It detects in every image, since a new car has no track yet.

        The whole image counts as one more car: the detector misses a close-up of a bumper.
        """
        detected = self._pipeline.detect(image, _LEAST_SCORE, multiscale=True).boxes
        cars = np.concatenate([detected, np.reshape([*tracked, get_image_box(image)], (-1, 4))])
        cars = cars[boxes.nms(cars, -np.arange(len(cars), dtype=float), _SAME_CAR_IOU)]
        pyramid, tall = Pyramid(image), cars[boxes.get_sizes(cars)[:, 1] >= _LEAST_HEIGHT_PX]
        plates = np.concatenate([np.empty((0, 4)), *(self._of_car(pyramid, car) for car in tall)])
        extents = boxes.get_sizes(plates) * (1 + 2 * _MARGIN_SHARE) + 2 * _MARGIN_PX
        return boxes.from_centres(boxes.get_centres(plates), extents)

    def hidden(self, image: Image, tracked: Sequence[Box] = ()) -> Image:
        """A copy of a video's next frame. Each plate gets one colour: a blur can be undone."""
        self._recent.append(self.find(image, tracked))
        blots = boxes.clip_to_image(np.concatenate(self._recent), (image.shape[1], image.shape[0]))
        copy = image.copy()
        for x1, y1, x2, y2 in blots.round().astype(int).tolist():
            if x1 < x2 and y1 < y2:
                copy[y1:y2, x1:x2] = cv2.mean(image[y1:y2, x1:x2])[:3]
        return copy

    def _of_car(self, image: Pyramid, car: Floats) -> Floats:
        window = crop_window(car)
        logits = self._features(image.crop_and_resize(window, CROP_SIZE))[1]
        assert logits is not None
        planes = np.ascontiguousarray(logits.transpose(2, 0, 1))
        likely = softmax(planes, axis=0)[PixelLabel.PLATE] > _LEAST_CHANCE
        return boxes.denormalize(boxes.find_regions(likely) / (likely.shape[::-1] * 2), window)
