"""Whole frames of a parked car from behind at set distances, with or without a door coming out."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from carfluent_ros.arrays import Image
from carfluent_ros.io.labels import LABEL_FILE, CarLabel, ImageLabel, read_labels
from carfluent_ros.synth.annotate import annotate
from carfluent_ros.synth.rig import Pose, Rig
from carfluent_ros.synth.street import (
    CAMERA_HEIGHT_M,
    FOCAL_OVER_WIDTH,
    PARKING_X,
    build_street,
    under_sky,
)
from carfluent_ros.synth.studio import Studio, quiet_blender
from carfluent_ros.vocabulary import Part

_OPEN_SHARE, _REAR_SHARE, _NEIGHBOUR_SHARE = 0.7, 0.25, 0.5
_DEGREES = (30, 70)
_AROUND_M = np.array([(x, y, z) for x in (-2.4, 1.5) for y in (-3.3, 9) for z in (0, 2.3)], float)
"""Holds a car, its doors, its shadow and the car parked ahead of it."""


def render_kerb(
    cars: list[Path],
    hdris: list[Path],
    distances: list[float],
    out: Path,
    *,
    width: int,
    seed: int,
    threads: int,
) -> Iterator[int]:
    """Write a frame for each car and each of `distances`, yielding how many there are. Resumes."""
    out.mkdir(parents=True, exist_ok=True)
    done = len(read_labels(out)) if (out / LABEL_FILE).exists() else 0
    for index in range(done, len(cars) * len(distances)):
        car, turn = divmod(index, len(distances))
        with quiet_blender():
            if index == done or turn == 0:
                pair = cars[car], cars[(car + 1) % len(cars)]
                kerb = _Kerb(pair, hdris, width, np.random.default_rng([seed, car]), threads)
            image, label = kerb.frame(distances[turn], np.random.default_rng([seed, car, turn]))
        file = f"{index:06d}_{cars[car].stem}.jpg"
        cv2.imwrite(str(out / file), image, [cv2.IMWRITE_JPEG_QUALITY, 85])
        with (out / LABEL_FILE).open("a", encoding="utf-8") as lines:
            lines.write(ImageLabel(file=file, cars=[label]).line())
        yield index + 1


class _Kerb:
    """The empty street is rendered once, and for each frame only the cars' surroundings."""

    def __init__(
        self,
        cars: tuple[Path, Path],
        hdris: list[Path],
        width: int,
        rng: np.random.Generator,
        threads: int,
    ) -> None:
        self._studio = studio = Studio(threads=threads)
        studio.light(hdris[rng.integers(len(hdris))], rng, brightness=0.7, sun=rng.uniform(0, 3))
        build_street(rng)
        eye = np.array([0, 0, CAMERA_HEIGHT_M])
        studio.aim(
            eye, eye + np.array([0, 10, 0]), (width, width * 9 // 16), FOCAL_OVER_WIDTH * width
        )
        self._street = under_sky(studio.render_colour())
        self._parked, self._ahead = Rig(cars[0]), Rig(cars[1])

    def frame(self, distance: float, rng: np.random.Generator) -> tuple[Image, CarLabel]:
        studio, parked, ahead = self._studio, self._parked, self._ahead
        place = np.array([PARKING_X + rng.uniform(-0.4, 0.2), distance, 0])
        parked.root.location, parked.root.rotation_euler = place, (0, 0, rng.normal(0, 0.03))
        # With no neighbour, it stands behind the camera.
        ahead.root.location = (
            PARKING_X,
            distance + 6.3 if rng.random() < _NEIGHBOUR_SHARE else -15,
            0,
        )
        for rig in (parked, ahead):
            rig.finish.randomise(rng)
        pose = self._pose(rng)
        parked.pose(pose)
        with studio.only(studio.project(place + _AROUND_M)) as region:
            colour = studio.render_colour()
            with ahead.unmasked():
                label = annotate(parked, pose, studio, studio.render_mask())
        image = self._street.copy()
        inside = np.zeros(image[region].shape[:2], np.float32)
        feather = len(inside) // 24 + 1
        inside[feather:-feather, feather:-feather] = 1
        inside = np.asarray(cv2.blur(inside, (2 * feather, 2 * feather)), np.float32)
        image[region] = cv2.blendLinear(
            under_sky(colour)[region], image[region], inside, 1 - inside
        )
        return image, label.model_copy(update={"distance": distance, "footprint": None})

    def _pose(self, rng: np.random.Generator) -> Pose:
        panels = self._parked.panels
        rear = rng.random() < _REAR_SHARE and Part.DOOR_REAR_LEFT in panels
        door = Part.DOOR_REAR_LEFT if rear else Part.DOOR_FRONT_LEFT
        if door not in panels or rng.random() > _OPEN_SHARE:
            return Pose()
        return Pose({door: rng.uniform(*_DEGREES) / (panels[door]["open_deg"] or _DEGREES[1])})
