"""The graphs' inputs for each track of a step, recorded for training and the clip classifier."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from carfluent_ros.arrays import Floats, Image, Mask
from carfluent_ros.pipeline.batch import Batch, Occluders
from carfluent_ros.pipeline.fluents import find_observed, get_manoeuvre_inputs, get_signal_inputs

RECORDED_PARSE_TENSORS = (
    "part_probabilities",
    "status_scores",
    "status_boxes",
    "flow",
    "needs_flow",
    "car_probability",
    "crop_occlusion",
)


@dataclass(frozen=True)
class TrackObservation:
    """One track in one frame. The arrays are one row of the stage inputs of the same names."""

    stamp: float
    box: Floats
    image_size: tuple[int, int]
    patch: Image
    patch_box: Floats
    view_probabilities: Floats
    lamp_boxes: Floats
    lamp_visible: Mask
    patch_occlusion: Floats
    patch_background: Floats
    occluded_fraction: float
    ego_motion: Floats
    parse: Mapping[str, Floats] | None
    """The `RECORDED_PARSE_TENSORS`, if the track was parsed in this frame and is readable."""


def build_observations(
    batch: Batch, parses: Mapping[int, Mapping[str, Floats]]
) -> dict[int, TrackObservation]:
    """Return the observations of the reported tracks, by id. `parses` is by id too."""
    table = batch.table
    indices = np.flatnonzero(find_observed(batch) & table.is_reported[batch.rows])
    occluders = Occluders(batch)
    inputs = get_signal_inputs(batch, indices, occluders)
    inputs |= get_manoeuvre_inputs(batch, indices, occluders)
    inputs |= table.backend.to_host([{"patch": inputs["patch"]}])[0]
    track_ids = table.track_id[batch.rows[indices]].tolist()
    return {
        track_id: TrackObservation(
            stamp=float(batch.stamps[index]),
            box=inputs["box"][row],
            image_size=batch.images[batch.frame_indices[index]].size,
            patch=inputs["patch"][row],
            patch_box=inputs["patch_box"][row],
            view_probabilities=inputs["view_probabilities"][row],
            lamp_boxes=inputs["lamp_boxes"][row],
            lamp_visible=inputs["lamp_visible"][row],
            patch_occlusion=inputs["patch_occlusion"][row],
            patch_background=inputs["patch_background"][row],
            occluded_fraction=float(inputs["occluded_fraction"][row]),
            ego_motion=inputs["ego_motion"][row],
            parse=parses.get(track_id),
        )
        for row, (index, track_id) in enumerate(zip(indices, track_ids, strict=True))
    }
