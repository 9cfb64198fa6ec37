"""Each label and each reported event of a take, with the verdict on it."""

import bisect
import statistics
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from carfluent_ros.evaluation.events import LATEST_S, Span, match_events, track_of
from carfluent_ros.evaluation.take import Take
from carfluent_ros.scene import Box, Car, Event, Scene
from carfluent_ros.vocabulary import (
    MANOEUVRES,
    PANEL_FLUENTS,
    PAPER_FLUENTS,
    SIGNALS,
    Fluent,
    Phase,
    StrEnum,
)

FAMILIES = {
    "panels": tuple(PANEL_FLUENTS),
    "blinkers": SIGNALS,
    "brakes": (Fluent.BRAKE,),
    "manoeuvres": MANOEUVRES,
}
LABEL_ERRORS_S = {"blinkers": 0.15, "brakes": 0.15, "manoeuvres": 1.0}
"""How late a label may be, unless it is exact."""
_LONGEST_STEP_S = 1.0


class Verdict(StrEnum):
    FOUND = "found"
    MISSED = "missed"
    FALSE = "false"
    UNJUDGED = "unjudged"


@dataclass(frozen=True)
class Case:
    clip: str
    verdict: Verdict
    fluent: Fluent
    car: int | None
    """None if no track is on the labelled car."""
    stamp: float
    """Of the event, or of a moment that shows the miss."""
    box: Box | None
    band: str
    label: tuple[float, float] | None = None
    event: tuple[float, float] | None = None
    """From its onset to its end."""
    note: str = ""


class Judge:
    def __init__(self, take: Take) -> None:
        self._take, self._stamps = take, [scene.stamp for scene in take.scenes]
        self.tracks = {s: track_of(s, take.scenes) for s in (*take.spans, *take.ignored) if s.box}
        self._own: dict[int, list[list[Span]]] = {}
        self._ends = {
            (event.car, event.fluent, event.onset): scene.stamp
            for scene in take.scenes
            for event in scene.events
            if event.phase is Phase.END
        }

    def cases(self, families: Mapping[str, Collection[Fluent]], *, exact: bool) -> Iterator[Case]:
        take = self._take
        for family, fluents in families.items():
            early = 0 if exact else LABEL_ERRORS_S.get(family, 0)
            tally = match_events(take.spans, take.scenes, fluents, early=early)
            for (span, event), delay in zip(tally.found, tally.delays, strict=True):
                yield self._reported(Verdict.FOUND, span.start + delay, event, span)
            yield from map(self._missed, tally.missed)
            for stamp, event in tally.false:
                ignored = self._is_ignored(event.car, stamp)
                yield self._reported(Verdict.UNJUDGED if ignored else Verdict.FALSE, stamp, event)
            yield from (self._reported(Verdict.UNJUDGED, *each) for each in tally.unjudged)

    def _reported(
        self, verdict: Verdict, stamp: float, event: Event, span: Span | None = None
    ) -> Case:
        car = self._car(event.car, stamp)
        box, end = car.box if car else None, self._ends.get((event.car, event.fluent, event.onset))
        return Case(
            *(self._take.name, verdict, event.fluent, event.car, stamp, box),
            band=self._span_band(span) if span and span.box else self._take.band(box, car),
            label=(span.start, span.end) if span else None,
            event=(event.onset, self._stamps[-1] if end is None else end),
            note=span.note if span else "",
        )

    def _missed(self, span: Span) -> Case:
        track, stamp, box = self.tracks.get(span), (span.start + span.end) / 2, span.box
        if car := self._car(track, stamp):
            box = car.box
        elif box is not None:
            stamp = self._stamps[min(span.frame, len(self._stamps) - 1)]
        return Case(
            *(self._take.name, Verdict.MISSED, Fluent(span.fluent), track, stamp, box),
            band=self._span_band(span),
            label=(span.start, span.end),
            note=span.note,
        )

    def _span_band(self, span: Span) -> str:
        """The same whether it was found or not."""
        car = self._car(self.tracks.get(span), span.start)
        return self._take.band(car.box if car else span.box, car)

    def _car(self, track: int | None, stamp: float) -> Car | None:
        index = min(bisect.bisect_left(self._stamps, stamp - 1e-6), len(self._stamps) - 1)
        return next((car for car in self._take.scenes[index].cars if car.id == track), None)

    def _is_ignored(self, car: int, stamp: float) -> bool:
        """In an `ignore`, or outside all labels of a car that says when it was watched."""
        if car not in self._own:
            self._own[car] = [
                [span for span in spans if self.tracks.get(span, car) == car]
                for spans in (self._take.ignored, self._take.spans)
            ]
        ignored, spans = self._own[car]
        if any(span.start <= stamp <= span.end for span in ignored):
            return True
        watched = any(span.start <= stamp <= span.end + LATEST_S for span in spans)
        return not watched and any(span.fluent is None for span in spans)

    def judged_seconds(self) -> Counter[str]:
        """By range, for how long the cars were tracked on which an event could be false."""
        take, seconds = self._take, Counter[str]()
        every = any(span.box is None for span in take.spans)
        labelled = {self.tracks[span] for span in take.spans if span.box}
        for step, scene in steps(take.scenes):
            for car in scene.cars:
                if (every or car.id in labelled) and not self._is_ignored(car.id, scene.stamp):
                    seconds[take.band(car.box, car)] += step  # type: ignore[assignment]
        return seconds

    def answers(self) -> Iterator[tuple[Fluent, Fluent | None]]:
        """For each label of the paper's sixteen, the one of them that was active for longest.

        With one such label that is on any car at any time, as the paper names a whole clip.
        """
        acts = [span for span in self._take.spans if span.fluent in PAPER_FLUENTS]
        for span in acts:
            first = bisect.bisect_left(self._stamps, span.start)
            last = bisect.bisect_right(self._stamps, span.end + LATEST_S)
            alone = len(acts) == 1
            active = [
                fluent
                for scene in (self._take.scenes if alone else self._take.scenes[first:last])
                for car in scene.cars
                for fluent in car.fluents
                if fluent in PAPER_FLUENTS and (alone or self.tracks.get(span, car.id) == car.id)
            ]
            yield Fluent(span.fluent), statistics.mode(active) if active else None


def steps(scenes: list[Scene]) -> Iterator[tuple[float, Scene]]:
    """Each scene, after the seconds that it stands for."""
    for index, scene in enumerate(scenes):
        later = min(max(index, 1), len(scenes) - 1)
        step = scenes[later].stamp - scenes[later - 1].stamp
        yield (step if 0 < step <= _LONGEST_STEP_S else 0.0), scene
