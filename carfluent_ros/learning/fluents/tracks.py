"""Labelled clips as the pipeline sees them: each vehicle's observations, with its labels."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from carfluent_ros.arrays import Floats, Indices
from carfluent_ros.evaluation.events import Span, track_of
from carfluent_ros.io.clip_labels import ClipLabel
from carfluent_ros.pipeline import TrackObservation
from carfluent_ros.scene import Scene
from carfluent_ros.vocabulary import Fluent

_LEAST_OBSERVATIONS = 8

Seen = tuple[int, Scene, dict[int, TrackObservation]]
"""A frame's number in its clip, its scene and its observations."""


@dataclass(frozen=True)
class SeenTrack:
    observations: list[TrackObservation]
    labels: list[ClipLabel]
    """Empty for a vehicle that nobody judged."""

    @property
    def stamps(self) -> Floats:
        return np.array([each.stamp for each in self.observations])

    def states(self, fluents: Sequence[Fluent], stamps: Floats) -> Indices:
        """At each stamp, 0 or which of `fluents` holds, from 1."""
        states = np.zeros(len(stamps), int)
        for label in self.labels:
            if label.fluent in fluents:
                during = (stamps >= label.start_s) & (stamps <= label.end_s)
                states[during] = fluents.index(label.fluent) + 1
        return states


def tracks_of(frames: Iterable[Seen], labels: list[ClipLabel]) -> list[SeenTrack]:
    """One clip's, without the brief ones, each up to its first `ignore`."""
    numbers, scenes, observations = [], [], defaultdict(list)
    for number, scene, seen in frames:
        numbers.append(number)
        scenes.append(scene)
        for car, observation in seen.items():
            observations[car].append(observation)
    own = defaultdict(list)
    for label in labels:
        span = Span(None, 0, 0, int(np.searchsorted(numbers, label.box_frame)), label.box)
        for each in observations if label.box is None else [track_of(span, scenes)]:
            own[each].append(label)
    tracks = [SeenTrack(_judged(seen, own[car]), own[car]) for car, seen in observations.items()]
    return [track for track in tracks if len(track.observations) >= _LEAST_OBSERVATIONS]


def _judged(
    observations: list[TrackObservation], labels: list[ClipLabel]
) -> list[TrackObservation]:
    until = min((label.start_s for label in labels if label.fluent == "ignore"), default=np.inf)
    return [each for each in observations if each.stamp < until]
