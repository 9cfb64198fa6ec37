"""The events of one recording, each with the trajectory of its car."""

import bisect
from collections import defaultdict, deque
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from carfluent_ros.io.labels import CarLabel, PartLabel
from carfluent_ros.io.recording import Elapsed
from carfluent_ros.scene import Box, Car, Event, Scene, to_box
from carfluent_ros.vocabulary import PANEL_FLUENTS, EndReason, Fluent, Motion, Part, Phase, Status

MARGIN_S, LONGEST_S = 1.5, 8.0
"""A trajectory runs from this long before the onset to as long after the end, or after so much."""
_EVERY_S, _REMEMBERED = 0.095, 60
_BARELY_AJAR_S, _GAP_S = 0.3, 1.0


def _map_keys(**keys: str) -> ConfigDict:
    """Configure a model whose fields are stored in `finds.json` under `keys[field name]`."""
    return ConfigDict(alias_generator=keys.__getitem__, populate_by_name=True)


class Sample(BaseModel):
    model_config = _map_keys(frame="frame", time="time", box="box", label="label")

    frame: int
    time: float
    box: Box
    label: CarLabel | None = None
    """Of a car whose panel swings."""


class Find(BaseModel):
    """Times are seconds from the recording's first frame."""

    model_config = _map_keys(
        car="car",
        fluent="fluent",
        onset="onset",
        start="start",
        stamp="stamp",
        end="end",
        end_reason="end_reason",
        confidence="confidence",
        frame="frame",
        box="box",
        range_m="range_m",
        trajectory="course",
    )

    car: int
    fluent: Fluent
    onset: float
    start: float
    """When it was recognised."""
    stamp: float
    """The same, on the recording's own clock."""
    end: float | None = None
    end_reason: EndReason | None = None
    confidence: float
    frame: int
    box: Box
    range_m: float | None = None
    trajectory: list[Sample]

    @property
    def last(self) -> float:
        """The end of its trajectory."""
        return min(np.inf if self.end is None else self.end, self.start + LONGEST_S) + MARGIN_S

    def box_at(self, time: float) -> Box | None:
        times = [each.time for each in self.trajectory]
        index = bisect.bisect_right(times, time + 1e-6)
        if not index or time - times[index - 1] > 3 * _EVERY_S:
            return None
        corners = np.transpose([each.box for each in self.trajectory])
        return to_box(np.array([np.interp(time, times, each) for each in corners]))


class Finds(BaseModel):
    model_config = _map_keys(
        format="format",
        name="name",
        topic="topic",
        frame_count="frames",
        notes="notes",
        finds="finds",
    )

    format: Literal[1]
    name: str
    topic: str
    frame_count: int
    notes: list[str]
    finds: list[Find]

    def to_json(self) -> str:
        """Return the contents of `finds.json`."""
        return self.model_dump_json(by_alias=True, exclude_defaults=True)


class Collector:
    """Its memory grows with the events, and not with the frames."""

    def __init__(self) -> None:
        self.elapsed, self._time = Elapsed(), 0.0
        self.finds: list[Find] = []
        self._numbers: dict[int, int] = {}
        """Ids from 1, whatever the pipeline has read before."""
        self._recent: dict[int, deque[tuple[int, float, Car]]] = defaultdict(
            lambda: deque(maxlen=_REMEMBERED)
        )
        self._active: dict[tuple[int, Fluent], Find] = {}
        self._followed: list[tuple[int, Find]] = []

    def add(self, frame: int, scene: Scene) -> None:
        before, time = self._time, self.elapsed(scene.stamp)
        self._time, cars = time, {car.id: car for car in scene.cars}
        for event in scene.events:
            if event.phase is Phase.START:
                self._start(event, cars[event.car], frame, scene.stamp)
            else:
                find = self._active.pop((event.car, event.fluent))
                # A reset comes with the first frame after a gap.
                find.end = before if time - before > _GAP_S else time
                find.end_reason = event.reason
        self._followed = [each for each in self._followed if time <= each[1].last]
        for car in cars.values():
            recent = self._recent[car.id]
            if not recent or abs(time - recent[-1][1]) >= _EVERY_S:
                recent.append((frame, time, car))
                for find in (find for own, find in self._followed if own == car.id):
                    find.trajectory.append(_sample(find, *recent[-1]))
        for gone in [c for c, each in self._recent.items() if abs(time - each[-1][1]) > MARGIN_S]:
            del self._recent[gone]

    def _start(self, event: Event, car: Car, frame: int, stamp: float) -> None:
        time, onset = self._time, self._time - (stamp - event.onset)
        find = Find(
            car=self._numbers.setdefault(car.id, len(self._numbers) + 1),
            fluent=event.fluent,
            onset=max(onset, 0),
            start=time,
            stamp=stamp,
            confidence=event.confidence,
            frame=frame,
            box=car.box,
            range_m=float(np.hypot(*car.pose.position[:2])) if car.pose else None,
            trajectory=[],
        )
        before = (each for each in self._recent.get(car.id, ()) if each[1] >= onset - MARGIN_S)
        find.trajectory += [_sample(find, *each) for each in before]
        self._active[car.id, event.fluent] = find
        self._followed.append((car.id, find))
        self.finds.append(find)


def _sample(find: Find, frame: int, time: float, car: Car) -> Sample:
    label = None
    if find.fluent in PANEL_FLUENTS and _is_box(car.box):
        panel, way = PANEL_FLUENTS[find.fluent]
        # The statuses lag the swing. They would teach that a door which has begun to open is shut.
        unsure = find.onset <= time < find.start + _BARELY_AJAR_S and way is Motion.OPENING
        parts = _parts(car, panel if unsure else None)
        label = CarLabel(
            box=_rounded(car.box), id=find.car, view=car.view, type=car.type, parts=parts
        )
    return Sample(frame=frame, time=time, box=_rounded(car.box), label=label)


def _parts(car: Car, but: Part | None) -> dict[Part, PartLabel]:
    return {
        part: PartLabel(
            status=state.status,
            box=_rounded(state.box) if state.box and _is_box(state.box) else None,
        )
        for part, state in car.parts.items()
        if state.status is not Status.UNKNOWN and part is not but
    }


def _is_box(box: Box) -> bool:
    return min(box[2] - box[0], box[3] - box[1]) >= 2


def _rounded(box: Box) -> Box:
    return to_box(np.round(box, 1))
