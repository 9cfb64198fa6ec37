"""Scores of single frames: detection, views, parts and the ids of tracks."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from carfluent_ros.evaluation.detection import Outcomes
from carfluent_ros.evaluation.measure import TIMES, Measure, mean_share, share
from carfluent_ros.io.labels import CarLabel
from carfluent_ros.ops import boxes
from carfluent_ros.scene import Car, PartState
from carfluent_ros.vocabulary import PARTS, Part, Status, View

_LEAST_IOU = 0.5
_KNOWN = (Status.CLOSED, Status.OPEN, Status.OFF, Status.ON)


class ImageScores:
    def __init__(self) -> None:
        self.detections = Outcomes()
        self._hits, self._totals = Counter[str](), Counter[str]()
        self._tracks: dict[tuple[str | None, int], int] = {}

    def add(self, truths: Sequence[CarLabel], cars: Sequence[Car], clip: str | None = None) -> None:
        """The frames of a `clip` come in order. A car that is not found has all its parts wrong."""
        for truth, car in zip(truths, _matched(truths, cars), strict=True):
            self._count("cars.found", car is not None)
            if truth.view is not View.UNKNOWN:
                self._count("cars.view", car is not None and car.view is truth.view)
            for part, label in truth.parts.items():
                state = car.parts[part] if car else PartState()
                located = _overlap(label.box, state.box) >= _LEAST_IOU
                if label.box is not None and label.status is not Status.OCCLUDED:
                    self._count(f"localisation.{part}", located)
                if label.status in _KNOWN:
                    self._add_status(part, label.status, state.status, label.box and located)
            if clip is not None and truth.id is not None and car is not None:
                self._count("switches", self._tracks.get((clip, truth.id), car.id) != car.id)
                self._tracks[clip, truth.id] = car.id

    def _add_status(self, part: Part, truth: Status, said: Status, located: bool | None) -> None:
        """As in the paper, the place must be right too, if the label has one."""
        if located is not None:
            self._count(f"status.{part}", located and said is truth)
        if truth is Status.OPEN:
            self._count("panels.open_found", said is Status.OPEN)
        elif truth is Status.CLOSED:
            self._count("panels.shut_not_open", said is not Status.OPEN)

    def _count(self, name: str, hit: bool) -> None:
        self._hits[name] += hit
        self._totals[name] += 1

    def measures(self) -> dict[str, Measure]:
        hits, totals = self._hits, self._totals
        measures = {"detection.ap50": self.detections.measure()} if self.detections.images else {}
        for name in ("cars.found", "cars.view", "panels.open_found", "panels.shut_not_open"):
            if totals[name]:
                measures[name] = share(hits[name], totals[name])
        for kind in ("localisation", "status"):
            if names := [f"{kind}.{part}" for part in PARTS if totals[f"{kind}.{part}"]]:
                counts = [hits[name] for name in names], [totals[name] for name in names]
                measures[f"{kind}.mean"] = mean_share(*counts)
                measures |= {name: share(hits[name], totals[name]) for name in names}
        if totals["switches"]:
            counted = f"on {len(self._tracks)} cars, in {totals['switches']} sightings"
            measures["tracks.id_switches"] = Measure(hits["switches"], counts=counted, unit=TIMES)
        return measures


def _overlap(a: Sequence[float] | None, b: Sequence[float] | None) -> float:
    return 0 if a is None or b is None else float(boxes.compute_iou(np.array(a), np.array(b)))


def _matched(truths: Sequence[CarLabel], cars: Sequence[Car]) -> list[Car | None]:
    wanted, found = (np.reshape([each.box for each in some], (-1, 4)) for some in (truths, cars))
    overlaps = boxes.compute_iou(wanted[:, None], found)
    overlaps *= overlaps >= _LEAST_IOU
    pairs = dict(zip(*linear_sum_assignment(overlaps, maximize=True), strict=True))
    return [
        cars[pairs[row]] if row in pairs and overlaps[row, pairs[row]] else None
        for row in range(len(truths))
    ]
