"""Edge detection on active fluents, such that every start event gets exactly one end."""

from dataclasses import dataclass

from carfluent_ros.arrays import Floats, Indices, Mask
from carfluent_ros.scene import Event
from carfluent_ros.vocabulary import EndReason, Fluent, Phase

FLUENTS = tuple(Fluent)
"""The order of the last axis of every array over all fluents."""


@dataclass(frozen=True)
class FluentSnapshot:
    """The fluents of N tracks, each array (N, len(FLUENTS))."""

    is_active: Mask
    onsets: Floats
    confidences: Floats


def generate_events(
    track_ids: Indices,
    previous: FluentSnapshot,
    current: FluentSnapshot,
    is_observable: Mask,
    unobserved_reason: EndReason = EndReason.TRACK_LOST,
) -> list[tuple[int, Event]]:
    """Return the ends and then the starts between two snapshots, each with its track's index.

    A fluent has finished only if it `is_observable`. An end repeats the onset of its start.
    """
    events = []
    for row, column in zip(*(previous.is_active & ~current.is_active).nonzero(), strict=True):
        reason = EndReason.FINISHED if is_observable[row, column] else unobserved_reason
        events.append((row, _build_event(track_ids, previous, row, column, reason)))
    for row, column in zip(*(current.is_active & ~previous.is_active).nonzero(), strict=True):
        events.append((row, _build_event(track_ids, current, row, column, None)))
    return events


def _build_event(
    track_ids: Indices, snapshot: FluentSnapshot, row: int, column: int, reason: EndReason | None
) -> Event:
    return Event(
        car=int(track_ids[row]),
        fluent=FLUENTS[column],
        phase=Phase.START if reason is None else Phase.END,
        onset=float(snapshot.onsets[row, column]),
        confidence=float(snapshot.confidences[row, column]),
        reason=reason,
    )
