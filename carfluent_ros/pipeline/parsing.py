"""The `parse` stage's effect on the table: which tracks it runs on, and where its outputs go."""

import math
from collections.abc import Sequence

import numpy as np

from carfluent_ros.aog.crop import get_crop_window
from carfluent_ros.arrays import Indices
from carfluent_ros.ops import boxes
from carfluent_ros.pipeline import queries, scheduler
from carfluent_ros.pipeline.batch import Batch, Occluders
from carfluent_ros.pipeline.fluents import FLUENT_OUTPUTS, PANEL_COLUMNS, store_fluents
from carfluent_ros.pipeline.frames import FrameContext
from carfluent_ros.pipeline.models import LoadedModels
from carfluent_ros.pipeline.table import MIN_TRACK_HEIGHT_PX
from carfluent_ros.runtime.backend import HostTensors
from carfluent_ros.settings import Settings
from carfluent_ros.vocabulary import OCCLUDED, PANELS

_OUTPUTS = (
    "view_probabilities",
    "type_probabilities",
    "is_car",
    "part_probabilities",
    "part_boxes",
    "part_statuses",
    "panel_motions",
    "panel_possibly_open",
    *FLUENT_OUTPUTS,
)
_MAX_PARSE_AGE_S = 1.2
"""After this long without a parse, all that was read of a track becomes unknown."""
_MIN_FORWARD_COSINE = math.cos(math.radians(45))


def expire_model_state(batch: Batch) -> None:
    """Reset the tracks whose last parse is too old, or that are lost and have no active fluent."""
    table = batch.table
    rows = batch.rows
    is_lost = ~batch.is_active & ~table.fluent_active[rows].any(axis=1)
    is_stale = batch.stamps - table.parse_stamp[rows] > _MAX_PARSE_AGE_S
    expired = ((table.parse_count[rows] > 0) & (is_lost | is_stale)).nonzero()[0]
    if len(expired):
        table.reset_model_state(rows[expired])
        table.parse_stamp[rows[expired]] = batch.stamps[expired]


def schedule_parses(batch: Batch, settings: Settings) -> Indices:
    """Return the indices in `batch` of the tracks to parse, and mark the low-rate tracks."""
    table = batch.table
    heights = queries.get_heights(table, batch.rows)
    is_eligible = batch.is_active & (heights >= min(MIN_TRACK_HEIGHT_PX, settings.min_height))
    is_unparsed = table.parse_count[batch.rows] == 0
    is_idle = is_unparsed & ~is_eligible
    table.parse_stamp[batch.rows[is_idle]] = batch.stamps[is_idle]
    path_x = batch.broadcast([_get_path_column(context) for context in batch.contexts])
    priority = scheduler.compute_priorities(
        table.box[batch.rows], path_x, table.is_near[batch.rows]
    )
    age = batch.stamps - table.parse_stamp[batch.rows]
    has_parts = queries.find_with_parts(table, batch.rows, settings.min_height)
    is_moving = table.panel_possibly_open[batch.rows] & table.is_car[batch.rows] & has_parts
    is_near = np.zeros(len(batch.rows), bool)
    selected = []
    for context, span in batch.iterate_frames():
        indices = span.start + is_eligible[span].nonzero()[0]
        rows = batch.rows[indices]
        candidates = scheduler.ParseCandidates(
            priority=priority[indices],
            age=age[indices],
            parse_count=table.parse_count[rows],
            is_large=heights[indices] >= settings.min_height,
            has_parts=has_parts[indices],
            is_detected=table.is_detected[rows],
            panel_possibly_open=is_moving[indices],
        )
        schedule = scheduler.select_tracks_to_parse(
            candidates,
            context.camera.timing,
            max_count=settings.max_parsed,
            near_count=settings.near_cars,
        )
        selected.append(indices[schedule.selected])
        is_near[indices] = schedule.is_near
    table.is_near[batch.rows] = is_near
    is_quiet = is_unparsed | (table.is_settled[batch.rows] & ~is_moving)
    table.is_low_rate[batch.rows] = is_quiet & ~is_near
    return np.concatenate(selected)


def parse_tracks(
    batch: Batch,
    indices: Indices,
    models: LoadedModels,
    min_height: int,
    *,
    is_photo: bool = False,
    extra_outputs: Sequence[str] = (),
) -> HostTensors:
    """Run the `parse` stage on the tracks `indices` of `batch`, and return its outputs.

    The table changes only after the stage has succeeded.
    """
    table = batch.table
    rows = batch.rows[indices]
    stamps = batch.stamps[indices]
    windows = get_crop_window(table.box[rows], models.specs.crop_margins)
    frame_indices = batch.frame_indices[indices]
    inputs = {
        "crop": table.backend.crop_and_resize(
            batch.images, frame_indices, windows, models.crop_size
        ),
        "box": table.box[rows],
        "elapsed": (stamps - table.parse_stamp[rows]) * (table.parse_count[rows] > 0),
        "has_parts": queries.find_with_parts(table, rows, min_height),
        "is_photo": np.full(len(rows), is_photo),
        "crop_occlusion": Occluders(batch).rasterize_nearer(indices, windows),
    }
    state = table.stage_states["parse"]
    result = models.parse.run(inputs, (*_OUTPUTS, *extra_outputs), state, rows)
    (outputs,) = table.backend.to_host([result.outputs])

    table.store_state("parse", rows, result.state)
    table.parse_stamp[rows] = stamps
    table.parse_count[rows] += 1
    table.view_probabilities[rows] = outputs["view_probabilities"]
    table.type_probabilities[rows] = outputs["type_probabilities"]
    table.is_car[rows] = outputs["is_car"]
    table.part_probabilities[rows] = outputs["part_probabilities"]
    part_boxes = boxes.denormalize(outputs["part_boxes"], windows[:, None])
    table.part_boxes[rows] = boxes.normalize(part_boxes, table.patch_box[rows, None])
    table.part_statuses[rows] = outputs["part_statuses"]
    table.panel_motions[rows] = outputs["panel_motions"]
    table.panel_possibly_open[rows] = outputs["panel_possibly_open"]
    has_lamps = table.is_car[rows] & ~queries.find_heavy(table, rows)
    is_visible = outputs["part_probabilities"][:, len(PANELS) :, OCCLUDED] < 0.5
    table.lamp_visible[rows] = is_visible & has_lamps[:, None]
    store_fluents(table, rows, stamps, PANEL_COLUMNS, outputs)
    return outputs


def _get_path_column(context: FrameContext) -> float:
    """Return the image column along which we drive, or NaN if the camera faces sideways."""
    calibration = context.frame.calibration
    if calibration is None:
        return context.image.size[0] * (0.5 + context.camera.ego_estimator.motion.focus_x)
    forward_x, _, forward_z = calibration.rotation[0].tolist()
    if abs(forward_z) < _MIN_FORWARD_COSINE:
        return math.nan
    return float(calibration.lens.centre[0] + calibration.lens.focal[0] * forward_x / forward_z)
