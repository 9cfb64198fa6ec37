"""The tracker's effect on the table: prediction, correction, and the start and end of tracks."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from carfluent_ros.arrays import Indices, Mask
from carfluent_ros.detection.detections import Detections
from carfluent_ros.imaging.patches import PATCH_SIZE, get_patch_window
from carfluent_ros.ops import boxes
from carfluent_ros.pipeline.batch import Batch
from carfluent_ros.pipeline.events import release_tracks
from carfluent_ros.pipeline.frames import FrameContext
from carfluent_ros.pipeline.table import MAX_TRACKS, TrackTable
from carfluent_ros.runtime.backend import DeviceTensors, HostTensors
from carfluent_ros.runtime.stage import Stage
from carfluent_ros.settings import Settings
from carfluent_ros.tracking import association, box_filter
from carfluent_ros.tracking.box_filter import BoxState

MIN_MATCH_SCORE = 0.25
"""A detection this weak can continue a track, though not start one."""

_CONFIRMATION_SCORE = 0.95
"""A track that starts with a lower score is reported only after its second detection."""
_MAX_PATCH_INTERVAL_S = 0.162
"""For a low-rate track. It still samples every flash of a blinker twice."""
_MAX_STEADY_ERROR = 0.12
"""Of the prediction, in box sizes. Optical flow can correct about twice as much."""
_MIN_IMAGE_IOA = 0.2
_MIN_PATCH_IOU = 0.45
"""A patch that overlaps its track's detection less has drifted, and the filter starts again."""
_SCORE_EMA_ALPHA = 0.5
_CLASS_EMA_ALPHA = 0.25
_VELOCITY_EMA_ALPHA = 0.5


@dataclass(frozen=True)
class Prediction:
    """The tracks of a batch, extrapolated to its frames."""

    state: BoxState
    flow_indices: Indices
    """The tracks on which optical flow was launched."""
    flow_outputs: DeviceTensors


def predict_tracks(batch: Batch, flow: Stage) -> Prediction:
    """Extrapolate every track, and launch optical flow on those that need a new patch."""
    table = batch.table
    rows = batch.rows
    elapsed = batch.broadcast([context.elapsed or 0 for context in batch.contexts])
    state = box_filter.predict_boxes(_get_state(table, rows), elapsed)
    rates = [context.camera.patch_rate for context in batch.contexts]
    next_ages = (
        batch.stamps + batch.broadcast([rate.period for rate in rates]) - table.patch_stamp[rows]
    )
    can_wait = ~batch.broadcast([rate.is_due for rate in rates])
    can_wait |= table.is_low_rate[rows] & (next_ages <= _MAX_PATCH_INTERVAL_S)
    indices = (~can_wait | (table.is_reported[rows] & ~table.is_steady[rows])).nonzero()[0]
    if not len(indices):
        return Prediction(state, indices, {})
    windows = get_patch_window(box_filter.get_patch_boxes(state)[indices])
    frame_indices = batch.frame_indices[indices]
    inputs = {
        "patch": table.get_patches(rows[indices]),
        "search_patch": table.backend.crop_and_resize(
            batch.images, frame_indices, windows, PATCH_SIZE
        ),
    }
    return Prediction(state, indices, flow.run(inputs, ("flow_box", "flow_valid")).outputs)


def correct_with_flow(batch: Batch, prediction: Prediction, flow: HostTensors) -> None:
    """Store `prediction`, corrected by its downloaded `flow` outputs."""
    table = batch.table
    mean, covariance = (values.copy() for values in prediction.state)
    indices = prediction.flow_indices
    if len(indices):
        rows = batch.rows[indices]
        is_valid = flow["flow_valid"] > 0
        valid = indices[is_valid]
        state = BoxState(mean[valid], covariance[valid])
        measured = boxes.denormalize(flow["flow_box"][is_valid], box_filter.get_patch_boxes(state))
        mean[valid], covariance[valid] = box_filter.fuse_flow(state, measured)
        mean[indices], covariance[indices] = box_filter.reanchor_patches(
            BoxState(mean[indices], covariance[indices]),
            batch.stamps[indices] - table.patch_stamp[rows],
        )
        error = np.abs(flow["flow_box"] - (0, 0, 1, 1)).max(axis=1)
        table.is_steady[rows] = is_valid & (error < _MAX_STEADY_ERROR)
        table.patch_stamp[rows] = batch.stamps[indices]
    _set_state(table, batch.rows, BoxState(mean, covariance))


def release_departed_tracks(batch: Batch) -> None:
    image_boxes = np.concatenate([0 * batch.image_sizes, batch.image_sizes], axis=1)
    is_inside = boxes.compute_ioa(batch.table.box[batch.rows], image_boxes) > _MIN_IMAGE_IOA
    for index in (~is_inside).nonzero()[0]:
        camera = batch.contexts[batch.frame_indices[index]].camera
        release_tracks(batch.table, camera, batch.rows[index : index + 1])


def correct_with_detections(
    table: TrackTable,
    context: FrameContext,
    detections: Detections,
    settings: Settings,
    track_ids: Iterator[int],
) -> None:
    """Match `detections` with one camera's tracks, then end and start tracks."""
    stamp = context.stamp
    detections = _filter_detections(context, detections)
    rows = table.get_rows(context.camera.index)
    track_indices, detection_indices = _match_tracks(table, rows, detections, stamp)
    matched_rows = rows[track_indices]
    table.is_detected[rows] = False
    _update_tracks(table, matched_rows, detections[detection_indices], stamp)
    table.is_confirmed[matched_rows] |= table.score[matched_rows] >= settings.min_score

    is_detected = table.is_detected[rows]
    if len(matched_rows) < len(rows):
        is_retained = (
            table.is_confirmed[rows]
            & (stamp - table.detection_stamp[rows] <= settings.track_timeout)
            & ~association.find_duplicate_tracks(table.box[rows], is_detected)
        )
        release_tracks(table, context.camera, rows[~(is_detected | is_retained)])

    is_new: Mask = (detections.scores >= settings.min_score) | detections.is_external
    is_new[detection_indices] = False
    if not detections.is_external:
        tracked = table.box[matched_rows]
        is_new[is_new] = association.find_new_vehicles(detections.boxes[is_new], tracked)
    if is_new.any():
        start_tracks(table, context, detections[is_new.nonzero()[0]], track_ids)


def start_tracks(
    table: TrackTable, context: FrameContext, detections: Detections, track_ids: Iterator[int]
) -> Indices:
    """Allocate a row for each of `detections`, and return those rows."""
    new_ids = np.array(list(itertools.islice(track_ids, len(detections.scores))), int)
    rows = table.allocate_rows(context.camera.index, new_ids)
    _set_state(table, rows, box_filter.initialize_state(detections.boxes))
    table.box[rows] = detections.boxes
    table.score[rows] = detections.scores
    table.class_probabilities[rows] = detections.class_probabilities
    table.is_confirmed[rows] = (detections.scores >= _CONFIRMATION_SCORE) | detections.is_external
    table.patch_stamp[rows] = context.stamp
    table.parse_stamp[rows] = context.stamp
    _record_detections(table, rows, detections, context.stamp)
    return rows


def limit_track_count(table: TrackTable, context: FrameContext) -> None:
    rows = table.get_rows(context.camera.index)
    if len(rows) > MAX_TRACKS:
        order = (-boxes.get_sizes(table.box[rows])[:, 1]).argsort(kind="stable")
        release_tracks(table, context.camera, rows[order[MAX_TRACKS:]])


def crop_patches(batch: Batch) -> None:
    """Store a new patch for each track whose `patch_stamp` is its frame's."""
    table = batch.table
    indices = (table.patch_stamp[batch.rows] == batch.stamps).nonzero()[0]
    if len(indices):
        rows = batch.rows[indices]
        windows = get_patch_window(table.patch_box[rows])
        frame_indices = batch.frame_indices[indices]
        patches = table.backend.crop_and_resize(batch.images, frame_indices, windows, PATCH_SIZE)
        table.patch[table.backend.to_device(rows)] = patches


def _filter_detections(context: FrameContext, detections: Detections) -> Detections:
    if len(detections.scores) > MAX_TRACKS:
        tallest = (-boxes.get_sizes(detections.boxes)[:, 1]).argsort()[:MAX_TRACKS]
        detections = detections[np.sort(tallest)]
    if len(context.ego_boxes):
        detections = detections[(~context.is_on_ego_vehicle(detections.boxes)).nonzero()[0]]
    return detections


def _match_tracks(
    table: TrackTable, rows: Indices, detections: Detections, stamp: float
) -> tuple[Indices, Indices]:
    """A track may match at its filtered box, or at its last detection's, extrapolated."""
    shift = table.detection_velocity[rows] * (stamp - table.detection_stamp[rows])[:, None]
    extrapolated = table.detection_box[rows] + np.concatenate([shift, shift], axis=1)
    has_same_id = None
    if detections.source_ids:
        source_ids = table.source_id[rows, None]
        has_same_id = (source_ids == np.array(detections.source_ids, object)) & (source_ids != "")
    return association.match_detections(
        np.array([table.box[rows], extrapolated]),
        table.is_confirmed[rows],
        detections.boxes,
        detections.scores,
        has_same_id,
    )


def _update_tracks(table: TrackTable, rows: Indices, detections: Detections, stamp: float) -> None:
    has_drifted = boxes.compute_iou(table.patch_box[rows], detections.boxes) < _MIN_PATCH_IOU
    _set_state(table, rows, box_filter.fuse_detections(_get_state(table, rows), detections.boxes))
    updated = np.where(has_drifted[:, None], detections.boxes, table.box[rows])
    shift = boxes.get_centres(updated - table.detection_box[rows])
    velocity = shift / (stamp - table.detection_stamp[rows])[:, None]
    table.detection_velocity[rows] += _VELOCITY_EMA_ALPHA * (
        velocity - table.detection_velocity[rows]
    )
    if has_drifted.any():
        drifted = rows[has_drifted]
        state = box_filter.initialize_state(updated[has_drifted], table.detection_velocity[drifted])
        _set_state(table, drifted, state)
        table.is_steady[drifted] = False
        table.patch_stamp[drifted] = stamp
    table.score[rows] += _SCORE_EMA_ALPHA * (detections.scores - table.score[rows])
    table.class_probabilities[rows] += _CLASS_EMA_ALPHA * (
        detections.class_probabilities - table.class_probabilities[rows]
    )
    _record_detections(table, rows, detections, stamp)


def _record_detections(
    table: TrackTable, rows: Indices, detections: Detections, stamp: float
) -> None:
    table.detection_box[rows] = table.box[rows]
    table.detection_stamp[rows] = stamp
    table.is_detected[rows] = True
    table.is_external[rows] = detections.is_external
    table.source_id[rows] = detections.source_ids or ""


def _get_state(table: TrackTable, rows: Indices) -> BoxState:
    return BoxState(table.box_mean[rows], table.box_covariance[rows])


def _set_state(table: TrackTable, rows: Indices, state: BoxState) -> None:
    table.box_mean[rows], table.box_covariance[rows] = state
    table.box[rows] = box_filter.get_boxes(state)
    table.patch_box[rows] = box_filter.get_patch_boxes(state)
