"""Matching a recording's events to labelled ones."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from carfluent_ros.ops import boxes
from carfluent_ros.scene import Box, Event, Scene
from carfluent_ros.vocabulary import Fluent, Phase

_LEAST_IOU, _EVERY = 0.4, -1
LATEST_S = 1.0
"""How long after a fluent's labelled end its start event still counts."""


@dataclass(frozen=True)
class Span:
    """A label: what the car with `box` in frame `frame` does. No `box` means every car."""

    fluent: Fluent | None
    """None for a car that was watched, and did nothing that is being scored."""
    start: float
    end: float
    frame: int = 0
    box: Box | None = None
    car: str = ""
    """The label's own name for it."""
    note: str = ""


@dataclass
class Tally:
    delays: list[float] = field(default_factory=list)
    """For each label found, the seconds from its start to its event."""
    found: list[tuple[Span, Event]] = field(default_factory=list)
    missed: list[Span] = field(default_factory=list)
    false: list[tuple[float, Event]] = field(default_factory=list)
    """With their stamps: on labelled cars, and matching no label or one already found."""
    unjudged: list[tuple[float, Event]] = field(default_factory=list)
    """On cars without a label."""


def track_of(span: Span, scenes: Sequence[Scene]) -> int | None:
    """The id of the labelled car, looking a few frames on in case it isn't yet confirmed."""
    for scene in scenes[span.frame : span.frame + 4]:
        overlaps = {
            car.id: float(boxes.compute_iou(np.array(car.box), np.array(span.box)))
            for car in scene.cars
        }
        if max(overlaps.values(), default=0) >= _LEAST_IOU:
            return max(overlaps, key=lambda car: overlaps[car])
    return None


def match_events(
    spans: Sequence[Span],
    scenes: Sequence[Scene],
    fluents: Collection[Fluent] = tuple(Fluent),
    *,
    early: float = 0.0,
) -> Tally:
    """Events of other `fluents` are passed over. Labels may be up to `early` seconds late."""
    tally, waiting = Tally(), defaultdict(list)
    cars = [_EVERY if span.box is None else track_of(span, scenes) for span in spans]
    for car, span in zip(cars, spans, strict=True):
        if span.fluent in fluents:
            waiting[car, span.fluent].append(span)
    labelled, starts = set(cars), ((s.stamp, e) for s in scenes for e in s.events)
    for stamp, event in starts:
        if event.phase is not Phase.START or event.fluent not in fluents:
            continue
        fitting = [
            (span, own)
            for own in (waiting[event.car, event.fluent], waiting[_EVERY, event.fluent])
            for span in own
            if span.start - early <= stamp <= span.end + LATEST_S
        ]
        if fitting:
            # One that is under way comes before one that is just over, whatever the rows' order.
            span, own = min(fitting, key=lambda each: (stamp > each[0].end, each[0].start))
            own.remove(span)
            tally.delays.append(stamp - span.start)
            tally.found.append((span, event))
        else:
            (tally.false if labelled & {event.car, _EVERY} else tally.unjudged).append(
                (stamp, event)
            )
    tally.missed = [span for own in waiting.values() for span in own]
    return tally
