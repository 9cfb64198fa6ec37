"""Where the lamp network's specimens come from, and in what mix."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from carfluent_ros.errors import InputError
from carfluent_ros.imaging.images import read_image
from carfluent_ros.imaging.patches import PATCH_PX, get_patch_window
from carfluent_ros.imaging.pyramid import Pyramid
from carfluent_ros.io.labels import ImageLabel
from carfluent_ros.learning.fluents.lamp_samples import Specimen, of_photo, of_track
from carfluent_ros.learning.fluents.tracks import SeenTrack
from carfluent_ros.ops import boxes
from carfluent_ros.pipeline import MIN_TRACK_HEIGHT_PX, Pipeline
from carfluent_ros.vocabulary import Fluent

_SHARES = {"tracks": 0.36, "braking": 0.19, "not braking": 0.39, "other": 0.06}
_DARK, _RENDERED_WEIGHT = 65, 15
_LONGEST_TRACK = 200
"""In frames. A longer track is drawn no more often, being still one vehicle."""


def photo_specimens(
    pipeline: Pipeline, photos: Iterable[tuple[Path, ImageLabel]]
) -> list[Specimen]:
    specimens, rng = [], np.random.default_rng(0)
    for folder, label in photos:
        cars = [
            car
            for car in label.cars
            if boxes.get_sizes(np.array(car.box))[1] >= MIN_TRACK_HEIGHT_PX
        ]
        if not cars:
            continue
        image = read_image(folder / label.file)
        parsed = {
            car.id: car for car in pipeline.parse_photo(image, cars=[c.box for c in cars]).cars
        }
        pyramid = Pyramid(image)
        specimens += [
            of_photo(pyramid, parsed[number], car.fluents.get(Fluent.BRAKE), rng)
            for number, car in enumerate(cars, start=1)
            if number in parsed
        ]
    return specimens


def _is_dark(track: SeenTrack) -> bool:
    """Night is where lamps deceive most, and where footage is scarce."""
    return bool(cv2.cvtColor(track.observations[0].patch, cv2.COLOR_BGR2GRAY).mean() < _DARK)


class LampData:
    def __init__(
        self, photos: list[Specimen], real: list[SeenTrack], rendered: list[SeenTrack]
    ) -> None:
        rears = [each for each in photos if each.seen[2:].any()]
        self._photos = {
            "braking": [each for each in rears if each.brake[0] == 1],
            "not braking": [each for each in rears if each.brake[0] == 0],
            "other": [each for each in photos if each.brake[0] < 0 or not each.seen[2:].any()],
        }
        self._tracks = tracks = real + rendered
        weights = [
            min(len(each.observations), _LONGEST_TRACK)
            * (1 + bool(each.labels))
            * (1 + _is_dark(each))
            for each in real
        ]
        weights += [_RENDERED_WEIGHT] * len(rendered)
        self._track_odds = np.array(weights) / sum(weights)
        self._kinds = [kind for kind in _SHARES if self._photos.get(kind, tracks)]
        if not self._kinds:
            raise InputError("there is no vehicle to learn lamps from; give other clips or photos")
        shares = np.array([_SHARES[kind] for kind in self._kinds])
        self._odds = shares / shares.sum()

    def draw(
        self, rng: np.random.Generator, *, frames: int = 45, more_tracks: float = 0
    ) -> Specimen:
        """`more_tracks` is the chance of a track, before the usual mix is consulted."""
        kind = self._kinds[rng.choice(len(self._kinds), p=self._odds)]
        if kind == "tracks" or (self._tracks and rng.random() < more_tracks):
            track = self._tracks[rng.choice(len(self._tracks), p=self._track_odds)]
            return of_track(track, rng, frames)
        return _reframed(self._photos[kind][rng.integers(len(self._photos[kind]))], rng)


def _reframed(photo: Specimen, rng: np.random.Generator) -> Specimen:
    """In a box as loose as a track's, and perhaps from farther off."""
    unit_box = np.array([0.0, 0, 1, 1])
    box = unit_box + rng.normal(0, 0.04, 4)
    window = boxes.normalize(get_patch_window(box), get_patch_window(unit_box)) * PATCH_PX
    side = int(min(rng.uniform(30, 110), PATCH_PX))
    observation = photo.observations[0]
    lamps = boxes.normalize(photo.lamps, box)
    reduced = Pyramid(observation.patch).crop_and_resize(window, (side, side))
    patch = cv2.resize(reduced, (PATCH_PX, PATCH_PX))
    observation = replace(observation, patch=patch, lamp_boxes=lamps)
    return replace(photo, observations=[observation] * len(photo.times), lamps=lamps)
