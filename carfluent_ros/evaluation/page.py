"""An evaluation as one HTML page, which needs no other file and runs no script."""

import base64
from collections import defaultdict, deque
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import jinja2
import numpy as np

from carfluent_ros.arrays import Image
from carfluent_ros.evaluation.cases import Case, Judge, Verdict
from carfluent_ros.evaluation.report import COLUMNS, Report
from carfluent_ros.evaluation.take import Take
from carfluent_ros.imaging.pyramid import Pyramid
from carfluent_ros.ops import boxes
from carfluent_ros.scene import Box
from carfluent_ros.vocabulary import PAPER_FLUENTS

_THUMBNAIL, _MARGIN = (288, 192), 1.7
_DELAY_EDGES_S = np.arange(-1, 3.01, 0.25)


@dataclass
class Row:
    """One car's timeline."""

    seen: tuple[float, float] | None = None
    labelled: bool = False
    cases: dict[str, list[Case]] = field(default_factory=lambda: defaultdict(list))
    """By fluent."""


@dataclass(frozen=True)
class Timeline:
    clip: str
    start: float
    end: float
    rows: dict[int | None, Row]

    def percent(self, stamp: float) -> float:
        return round(100 * min(max((stamp - self.start) / (self.end - self.start or 1), 0), 1), 2)


class Page:
    """Takes are added one at a time, so that their scenes needn't be kept."""

    def __init__(self) -> None:
        self._timelines: list[Timeline] = []
        self._errors: list[tuple[Case, str]] = []

    def add(self, take: Take, cases: list[Case]) -> None:
        self._timelines.append(_timeline(take, cases))
        errors = (each for each in cases if each.verdict in (Verdict.MISSED, Verdict.FALSE))
        due = deque(sorted(errors, key=lambda case: case.stamp))
        for frame in take.frames() if due else ():
            while due and due[0].stamp <= frame.stamp + 1e-4:
                case = due.popleft()
                self._errors.append((case, _thumbnail(frame.image, case.box)))
            if not due:
                break
        self._errors += [(case, "") for case in due]

    def html(self, report: Report) -> str:
        environment = jinja2.Environment(
            autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
        )
        template = Path(__file__).with_name("page.html").read_text(encoding="utf-8")
        delays = [case.stamp - case.label[0] for case in report.cases if case.event and case.label]
        counts, _ = np.histogram(np.clip(delays, *_DELAY_EDGES_S[[0, -1]]), _DELAY_EDGES_S)
        return environment.from_string(template).render(
            report=report,
            columns=COLUMNS,
            answers=[*PAPER_FLUENTS, "none"],
            delays=list(zip(_DELAY_EDGES_S.tolist(), counts.tolist(), strict=False)),
            most_delays=int(counts.max()),
            timelines=self._timelines,
            errors=self._errors,
        )


def _timeline(take: Take, cases: list[Case]) -> Timeline:
    rows: dict[int | None, Row] = defaultdict(Row)
    for track in Judge(take).tracks.values():
        rows[track].labelled = True
    for case in cases:
        rows[case.car].cases[case.fluent].append(case)
    for scene in take.scenes:
        for row in (rows[car.id] for car in scene.cars if car.id in rows):
            row.seen = (row.seen or (scene.stamp,))[0], scene.stamp
    return Timeline(take.name, take.scenes[0].stamp, take.scenes[-1].stamp, dict(rows))


def _thumbnail(image: Image, box: Box | None) -> str:
    corners = np.array(box or (0, 0, image.shape[1], image.shape[0]), float)
    zoom = (boxes.get_sizes(corners) / _THUMBNAIL).max() * (_MARGIN if box else 1)
    window = boxes.from_centres(boxes.get_centres(corners), zoom * np.array(_THUMBNAIL))
    picture = Pyramid(image).crop_and_resize(window, _THUMBNAIL)
    if box is not None:
        x1, y1, x2, y2 = (boxes.normalize(corners, window) * (_THUMBNAIL * 2)).round().astype(int)
        cv2.rectangle(picture, (x1, y1), (x2, y2), (0, 190, 255), 1)
    _, jpeg = cv2.imencode(".jpg", picture, (cv2.IMWRITE_JPEG_QUALITY, 80))
    return base64.b64encode(jpeg.tobytes()).decode()
