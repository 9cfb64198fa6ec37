"""The events of a step, and the ends of the fluents of tracks that are released."""

import numpy as np

from carfluent_ros.arrays import Indices
from carfluent_ros.fluents.events import FluentSnapshot, generate_events
from carfluent_ros.pipeline.batch import Batch
from carfluent_ros.pipeline.camera import CameraState
from carfluent_ros.pipeline.table import TrackTable
from carfluent_ros.vocabulary import EndReason


def update_events(batch: Batch) -> None:
    """Queue each camera's new events. The fluents of a lost but retained track stay as they are."""
    table = batch.table
    rows = batch.rows
    previous = _get_reported_fluents(table, rows)
    is_reported = table.is_reported[rows, None]
    is_active = table.fluent_active[rows] & is_reported
    current = FluentSnapshot(
        is_active=is_active | (previous.is_active & ~batch.is_active[:, None]),
        onsets=np.where(previous.is_active, previous.onsets, table.fluent_onsets[rows]),
        confidences=np.where(is_active, table.fluent_probabilities[rows], previous.confidences),
    )
    is_observable = table.fluent_observable[rows] & is_reported
    for index, event in generate_events(table.track_id[rows], previous, current, is_observable):
        batch.contexts[batch.frame_indices[index]].camera.pending_events.append(event)
    table.event_active[rows] = current.is_active
    table.event_onsets[rows] = current.onsets
    table.event_confidences[rows] = current.confidences


def end_fluents(table: TrackTable, camera: CameraState, rows: Indices, reason: EndReason) -> None:
    """Queue an end for each fluent of `rows` whose start was reported."""
    previous = _get_reported_fluents(table, rows)
    none = np.zeros_like(previous.is_active)
    current = FluentSnapshot(none, previous.onsets, previous.confidences)
    events = generate_events(table.track_id[rows], previous, current, none, reason)
    camera.pending_events += [event for _, event in events]
    table.event_active[rows] = False


def release_tracks(
    table: TrackTable, camera: CameraState, rows: Indices, reason: EndReason = EndReason.TRACK_LOST
) -> None:
    if table.event_active[rows].any():
        end_fluents(table, camera, rows, reason)
    table.release_rows(rows)


def _get_reported_fluents(table: TrackTable, rows: Indices) -> FluentSnapshot:
    return FluentSnapshot(
        table.event_active[rows], table.event_onsets[rows], table.event_confidences[rows]
    )
