"""Each labelled car of a clip as the crops that the pipeline would cut while tracking it."""

from pathlib import Path

import numpy as np

from carfluent_ros.aog.crop import CROP_SIZE, get_crop_window
from carfluent_ros.errors import InputError
from carfluent_ros.imaging.images import read_image
from carfluent_ros.imaging.pyramid import Pyramid
from carfluent_ros.io.labels import LABEL_FILE, ImageLabel, by_clip, read_labels
from carfluent_ros.learning.car_samples import Sample
from carfluent_ros.ops import boxes
from carfluent_ros.synth.compose import as_seen

Track = list[tuple[float, Sample]]
"""With their stamps."""

_LEAST_GAP_S, _MOST_GAP_S = 0.095, 1.2
_LEAST_PARSES, _MOST_PARSES = 3, 40
"""A longer track is learned from in pieces."""
_BOX_JITTER = 0.02


def read_clips(folder: Path) -> list[list[ImageLabel]]:
    """The frames of each clip in a folder, in order."""
    clips = by_clip(read_labels(folder), folder / LABEL_FILE)
    if not any(car.id is not None for frames in clips for f in frames for car in f.cars):
        raise InputError(f"{folder / LABEL_FILE} has no car with an id; see docs/labels.md")
    return clips


def tracks_of(folder: Path, frames: list[ImageLabel], rng: np.random.Generator) -> list[Track]:
    tracks: list[Track] = []
    latest: dict[int, Track] = {}
    last = -np.inf
    for frame in frames:
        stamp = frame.stamp or 0
        if stamp - last < _LEAST_GAP_S:
            continue
        last, image = stamp, Pyramid(read_image(folder / frame.file))
        bounds = np.array([0, 0, *image.size], float)
        for car in frame.cars:
            if car.id is None or not car.parts:
                continue
            track = latest.get(car.id)
            if track is None or stamp - track[-1][0] > _MOST_GAP_S or len(track) == _MOST_PARSES:
                track = latest[car.id] = []
                tracks.append(track)
            box = np.array(car.box)
            window = get_crop_window(
                box + rng.normal(0, _BOX_JITTER, 4) * np.tile(boxes.get_sizes(box), 2)
            )
            seen = as_seen(
                car,
                window,
                boxes.clip_to_image(boxes.normalize(bounds, window), (1, 1)),
                np.zeros(4),
            )
            track.append(
                (stamp, Sample(image.crop_and_resize(window, CROP_SIZE), seen, rendered=False))
            )
    return [track for track in tracks if len(track) >= _LEAST_PARSES]
