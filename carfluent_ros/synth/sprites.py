"""A car or a person in a drive, rendered anew only when it looks different."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass

import cv2
import numpy as np

from carfluent_ros.arrays import Floats, Image
from carfluent_ros.ops import boxes
from carfluent_ros.synth.studio import Studio
from carfluent_ros.synth.traffic import Camera, Way

_MOST_PIXELS = 17_000
_MOST_ZOOM = 1.25
_MIDDLE = np.array([0, 0, 0.7])


@dataclass(frozen=True)
class _Sprite:
    image: Image
    eye: Floats
    plane: Floats
    """(4, 3): a square through the object that faced the camera, in the object's frame."""
    pixels: Floats
    """(4, 2): its corners in `image`."""


class Actor:
    """`strike` puts the object into a pose, at `stands` in the studio, and returns its points."""

    def __init__(
        self,
        studio: Studio,
        stands: Floats,
        strike: Callable[[int], Floats],
        looks: list[Hashable],
        way: Way,
        camera: Camera,
        *,
        tolerance_deg: float,
    ) -> None:
        """`looks` has a value for each frame, which differs wherever the pose does."""
        self._studio, self._stands, self._strike, self._looks = studio, stands, strike, looks
        self._way, self._camera, self._tolerance = way, camera, math.radians(tolerance_deg)
        self._sprites: dict[Hashable, _Sprite] = {}
        self.eyes = camera.eyes(way)
        shape = strike(0) - stands
        (x1, y1, _), (x2, y2, _) = shape.min(axis=0), shape.max(axis=0)
        ground = np.array([(x1, y1, 0), (x2, y1, 0), (x2, y2, 0), (x1, y2, 0)])
        self._shadows = camera.project(way.to_world(ground))
        self._boxes = camera.boxes(way, shape[:: len(shape) // 300 + 1])

    def draw(self, image: Image, frame: int, *, night: bool) -> None:
        box = self._boxes[frame]
        if not (np.isfinite(self._shadows[frame]).all() and np.isfinite(box).all()):
            return
        room = boxes.from_centres(
            boxes.get_centres(box), boxes.get_sizes(box) + 1.8 * boxes.get_sizes(box)[1]
        )
        x1, y1, x2, y2 = boxes.clip_to_image(room, self._camera.size).astype(int).tolist()
        if not boxes.compute_ioa(box, np.array([x1, y1, x2, y2])):
            return
        sprite, region = self._sprite(frame), image[y1:y2, x1:x2]
        seen = self._camera.project(self._way.to_world(sprite.plane))[frame] - (x1, y1)
        if not np.isfinite(seen).all():
            return
        to_region = cv2.getPerspectiveTransform(sprite.pixels, seen.astype(np.float32) - 0.5)
        layer = cv2.warpPerspective(sprite.image, to_region, (x2 - x1, y2 - y1))
        region[:] = _over(_shaded(region, self._shadows[frame] - (x1, y1)), layer, night=night)

    def _sprite(self, frame: int) -> _Sprite:
        eye, kept = self.eyes[frame], self._sprites.get(self._looks[frame])
        if kept is not None:
            now, then = np.linalg.norm(eye), np.linalg.norm(kept.eye)
            near = abs(math.log(now / then)) < math.log(_MOST_ZOOM)
            if near and eye @ kept.eye > now * then * math.cos(self._tolerance):
                return kept
        studio, points = self._studio, self._strike(frame)
        studio.aim(self._stands + eye, self._stands + _MIDDLE, (256, 256), self._camera.focal)
        studio.frame(points, int(min(np.ptp(studio.project(points), axis=0).prod(), _MOST_PIXELS)))
        across = np.cross(eye, (0, 0, 1)) / np.hypot(*eye[:2])
        plane = np.array([side * across + (0, 0, up) for side in (-1, 1) for up in (0, 1.5)])
        pixels = (studio.project(self._stands + plane) - 0.5).astype(np.float32)
        sprite = self._sprites[self._looks[frame]] = _Sprite(
            studio.render_colour(), eye, plane, pixels
        )
        return sprite


def _shaded(image: Image, footprint: Floats) -> Image:
    light = np.full(image.shape, 255, np.uint8)
    cv2.fillConvexPoly(light, (8 * footprint).astype(np.int32), (70, 70, 70), cv2.LINE_AA, shift=3)
    softness = len(image) // 40 * 2 + 1
    return cv2.multiply(image, cv2.blur(light, (softness, softness)), scale=1 / 255)


def _over(image: Image, layer: Image, *, night: bool) -> Image:
    colour, alpha = cv2.cvtColor(layer, cv2.COLOR_BGRA2BGR), layer[..., 3].astype(np.float32) / 255
    image = cv2.blendLinear(colour, image, alpha, 1 - alpha)
    if not night:
        return image
    lamps = colour * (layer[..., 2:] >= (245, 250)).all(axis=-1, keepdims=True)
    reach = len(image) // 36 * 2 + 1
    return cv2.add(image, cv2.blur(cv2.blur(lamps, (reach, reach)), (reach, reach)))
