"""Scoring against labels in the training formats: photos, and the frames of clips."""

import bisect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from carfluent_ros.detection.detections import Detections
from carfluent_ros.evaluation.detection import LEAST_SCORE
from carfluent_ros.evaluation.events import Span
from carfluent_ros.evaluation.images import ImageScores
from carfluent_ros.evaluation.recorded import Recorded
from carfluent_ros.evaluation.take import Take, slim
from carfluent_ros.imaging.images import read_image
from carfluent_ros.io.coco import Street
from carfluent_ros.io.labels import ImageLabel
from carfluent_ros.pipeline import Pipeline
from carfluent_ros.scene import Detection, Frame, Scene
from carfluent_ros.vocabulary import Fluent

LEAST_HEIGHT_PX = 40
"""Of the vehicles that average precision counts."""
_SAME_FRAME_S, _A_DATE_S = 0.04, 1e6


def score_street(street: Street, pipeline: Pipeline, scores: ImageScores) -> None:
    found = pipeline.detect(read_image(street.path), LEAST_SCORE)
    scores.detections.add(street, found, min_height=LEAST_HEIGHT_PX)


def score_photo(
    folder: Path, label: ImageLabel, pipeline: Pipeline, scores: ImageScores, *, given: bool
) -> None:
    """With the labels' boxes `given`, the detector is left out, as in the paper."""
    cars = [car.box for car in label.cars] if given else None
    scores.add(label.cars, pipeline.parse_photo(read_image(folder / label.file), cars=cars).cars)
    if not (given or label.partial):
        score_street(_street(folder, label), pipeline, scores)


def play_clip(
    folder: Path,
    labels: Sequence[ImageLabel],
    pipeline: Pipeline,
    scores: ImageScores,
    *,
    given: bool = False,
) -> Take:
    """Its frames are in order."""
    pipeline.reset()
    scenes, name = [], labels[0].clip or folder.name
    for label, frame in zip(labels, _frames(folder, labels), strict=True):
        supplied = [Detection(car.box) for car in label.cars] if given else None
        scene = pipeline.process(replace(frame, detections=supplied))
        scores.add(label.cars, scene.cars, name)
        if not (given or label.partial):
            found = pipeline.detect(frame.image, LEAST_SCORE)
            scores.detections.add(_street(folder, label), found, min_height=LEAST_HEIGHT_PX)
        scenes.append(slim(scene))
    return _take(folder, labels, scenes, range(len(scenes)))


def recorded_clip(
    folder: Path, labels: Sequence[ImageLabel], recorded: Recorded, scores: ImageScores
) -> Take:
    """A labelled frame that the node dropped has no cars."""
    scenes, name = [], labels[0].clip or folder.name
    stamps = [label.stamp or 0.0 for label in labels]
    nearest: dict[int, tuple[float, Scene]] = {}
    zero = stamps[0] if stamps[0] > _A_DATE_S else 0.0
    for scene, origin in recorded.scenes(name, zero, stamps[-1] - zero):
        scenes.append(slim(scene, origin - zero))
        now = scenes[-1].stamp
        first, last = (bisect.bisect(stamps, now + way * _SAME_FRAME_S) for way in (-1, 1))
        for index in range(first, last):
            if abs(stamps[index] - now) < nearest.get(index, (np.inf,))[0]:
                nearest[index] = abs(stamps[index] - now), scene
    for index, label in enumerate(labels):
        cars = nearest[index][1].cars if index in nearest else ()
        scores.add(label.cars, cars, name)
        if label.partial:
            continue
        found = replace(
            Detections.from_boxes([car.box for car in cars]),
            scores=np.array([car.score for car in cars]),
        )
        scores.detections.add(_street(folder, label), found, min_height=LEAST_HEIGHT_PX)
    played = [scene.stamp for scene in scenes]
    return _take(
        folder, labels, scenes, [bisect.bisect(played, at - _SAME_FRAME_S) for at in stamps]
    )


def _street(folder: Path, label: ImageLabel) -> Street:
    corners = np.array([car.box for car in label.cars], np.float32).reshape(-1, 4)
    return Street(folder / label.file, corners, np.zeros(len(corners), np.int64))


def _frames(folder: Path, labels: Sequence[ImageLabel]) -> Iterator[Frame]:
    return (Frame(read_image(folder / each.file), each.stamp or 0.0) for each in labels)


def _take(
    folder: Path, labels: Sequence[ImageLabel], scenes: list[Scene], places: Sequence[int]
) -> Take:
    """`places` has the index of each label's scene."""
    return Take(
        labels[0].clip or folder.name,
        scenes,
        _spans(labels, places),
        next(_frames(folder, labels)).size[0],
        frames=lambda: _frames(folder, labels),
    )


def _spans(labels: Sequence[ImageLabel], places: Sequence[int]) -> list[Span]:
    """One for each car that says what its fluents are, and for each unbroken run of a fluent."""
    runs: dict[tuple[int, Fluent | None], list[Span]] = defaultdict(list)
    seen_at: dict[int, float] = {}
    for place, label in zip(places, labels, strict=True):
        stamp = label.stamp or 0.0
        for car in label.cars:
            if car.id is None or "fluents" not in car.model_fields_set:
                continue
            for fluent in (None, *(each for each, sure in car.fluents.items() if sure >= 0.5)):
                run = runs[car.id, fluent]
                if run and run[-1].end == seen_at[car.id]:
                    run[-1] = replace(run[-1], end=stamp)
                else:
                    run.append(Span(fluent, stamp, stamp, place, car.box, car=str(car.id)))
            seen_at[car.id] = stamp
    return [span for run in runs.values() for span in run]
