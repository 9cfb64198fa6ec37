"""The effect on the table of the `signals` and `manoeuvres` stages."""

import numpy as np

from carfluent_ros.arrays import Floats, Indices, Mask
from carfluent_ros.fluents.events import FLUENTS
from carfluent_ros.imaging.patches import get_patch_window
from carfluent_ros.ops import boxes
from carfluent_ros.pipeline.batch import Batch, Occluders
from carfluent_ros.pipeline.table import TrackTable
from carfluent_ros.runtime.backend import DeviceTensors, HostTensors
from carfluent_ros.runtime.stage import Stage, StageResult
from carfluent_ros.vocabulary import MANOEUVRES, PANEL_FLUENTS, PANELS

PANEL_COLUMNS = slice(0, len(PANEL_FLUENTS))
_MANOEUVRE_COLUMNS = slice(PANEL_COLUMNS.stop, PANEL_COLUMNS.stop + len(MANOEUVRES))
_SIGNAL_COLUMNS = slice(_MANOEUVRE_COLUMNS.stop, len(FLUENTS))
_BLINKER_COLUMNS = slice(_SIGNAL_COLUMNS.start, _SIGNAL_COLUMNS.start + 2)

FLUENT_OUTPUTS = ("fluent_probabilities", "fluent_active", "fluent_ages", "fluent_observable")
_SIGNAL_OUTPUTS = (
    "blinker_state",
    "blinker_confidence",
    "brake_state",
    "brake_confidence",
    "is_settled",
    *FLUENT_OUTPUTS,
)
_MANOEUVRE_OUTPUTS = ("manoeuvre_state", "manoeuvre_confidence", *FLUENT_OUTPUTS)
_SKIPPED = StageResult({}, {})


def find_observed(batch: Batch) -> Mask:
    """Return the tracks whose fluents are read: those that have a parse."""
    return batch.table.parse_count[batch.rows] > 0


def get_signal_inputs(batch: Batch, indices: Indices, occluders: Occluders) -> DeviceTensors:
    table = batch.table
    rows = batch.rows[indices]
    windows = get_patch_window(table.patch_box[rows])
    return _get_shared_inputs(table, rows) | {
        "patch": table.get_patches(rows),
        "patch_occlusion": occluders.rasterize_nearer(indices, windows),
        "patch_background": occluders.rasterize_farther(indices, windows),
    }


def get_manoeuvre_inputs(batch: Batch, indices: Indices, occluders: Occluders) -> HostTensors:
    table = batch.table
    rows = batch.rows[indices]
    overlaps = boxes.compute_ioa(table.box[rows, None], occluders.boxes)
    ego_motions = [context.camera.ego_estimator.motion for context in batch.contexts]
    return _get_shared_inputs(table, rows) | {
        "image_size": batch.image_sizes[indices].astype(float),
        "patch_box": table.patch_box[rows],
        "occluded_fraction": (overlaps * occluders.find_nearer(indices)).sum(axis=1),
        "blinker_probabilities": np.maximum(table.fluent_probabilities[rows, _BLINKER_COLUMNS], 0),
        "ego_motion": np.array(ego_motions, float)[batch.frame_indices[indices]],
    }


def launch_signals(batch: Batch, stage: Stage, occluders: Occluders) -> tuple[Indices, StageResult]:
    """Run the stage on the observed tracks that have a new patch, on cameras that are due."""
    table = batch.table
    is_due = batch.broadcast([context.camera.patch_rate.is_due for context in batch.contexts])
    has_new_patch = table.patch_stamp[batch.rows] == batch.stamps
    indices = (is_due & has_new_patch & find_observed(batch)).nonzero()[0]
    if not len(indices):
        return indices, _SKIPPED
    rows = batch.rows[indices]
    inputs = get_signal_inputs(batch, indices, occluders)
    inputs["elapsed"] = _get_elapsed(batch.stamps[indices], table.signals_stamp[rows])
    return indices, stage.run(inputs, _SIGNAL_OUTPUTS, table.stage_states["signals"], rows)


def launch_manoeuvres(
    batch: Batch, stage: Stage, occluders: Occluders
) -> tuple[Indices, StageResult]:
    """Run the stage on the observed tracks of the cameras that are due."""
    table = batch.table
    is_due = batch.broadcast([context.camera.manoeuvre_rate.is_due for context in batch.contexts])
    indices = (is_due & find_observed(batch)).nonzero()[0]
    if not len(indices):
        return indices, _SKIPPED
    rows = batch.rows[indices]
    inputs = get_manoeuvre_inputs(batch, indices, occluders)
    inputs["elapsed"] = _get_elapsed(batch.stamps[indices], table.manoeuvres_stamp[rows])
    return indices, stage.run(inputs, _MANOEUVRE_OUTPUTS, table.stage_states["manoeuvres"], rows)


def store_signals(
    batch: Batch, indices: Indices, state: DeviceTensors, outputs: HostTensors
) -> None:
    table = batch.table
    rows = batch.rows[indices]
    table.store_state("signals", rows, state)
    table.signals_stamp[rows] = batch.stamps[indices]
    table.blinker_state[rows] = outputs["blinker_state"]
    table.blinker_confidence[rows] = outputs["blinker_confidence"]
    table.brake_state[rows] = outputs["brake_state"]
    table.brake_confidence[rows] = outputs["brake_confidence"]
    table.is_settled[rows] = outputs["is_settled"]
    store_fluents(table, rows, batch.stamps[indices], _SIGNAL_COLUMNS, outputs)


def store_manoeuvres(
    batch: Batch, indices: Indices, state: DeviceTensors, outputs: HostTensors
) -> None:
    table = batch.table
    rows = batch.rows[indices]
    table.store_state("manoeuvres", rows, state)
    table.manoeuvres_stamp[rows] = batch.stamps[indices]
    table.manoeuvre_state[rows] = outputs["manoeuvre_state"]
    table.manoeuvre_confidence[rows] = outputs["manoeuvre_confidence"]
    store_fluents(table, rows, batch.stamps[indices], _MANOEUVRE_COLUMNS, outputs)


def store_fluents(
    table: TrackTable, rows: Indices, stamps: Floats, columns: slice, outputs: HostTensors
) -> None:
    """Store one stage's `FLUENT_OUTPUTS`. An onset is fixed when its fluent becomes active."""
    table.fluent_onsets[rows, columns] = np.where(
        table.fluent_active[rows, columns],
        table.fluent_onsets[rows, columns],
        stamps[:, None] - outputs["fluent_ages"],
    )
    table.fluent_probabilities[rows, columns] = outputs["fluent_probabilities"]
    table.fluent_active[rows, columns] = outputs["fluent_active"]
    table.fluent_observable[rows, columns] = outputs["fluent_observable"]


def _get_shared_inputs(table: TrackTable, rows: Indices) -> HostTensors:
    return {
        "box": table.box[rows],
        "view_probabilities": table.view_probabilities[rows],
        "lamp_boxes": table.part_boxes[rows, len(PANELS) :],
        "lamp_visible": table.lamp_visible[rows],
    }


def _get_elapsed(stamps: Floats, last_stamps: Floats) -> Floats:
    """Return the seconds since each track's last run, and 0 before its first."""
    return np.where(last_stamps > -np.inf, stamps - last_stamps, 0)
