"""Conversion of table rows to the public `Car` objects."""

import itertools
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from carfluent_ros.arrays import Floats, Indices, Mask
from carfluent_ros.fluents.events import FLUENTS
from carfluent_ros.pipeline import queries
from carfluent_ros.pipeline.batch import Batch
from carfluent_ros.scene import Car, PartState
from carfluent_ros.vocabulary import (
    ACTIVE,
    PANELS,
    PARTS,
    Blinker,
    Brake,
    CarType,
    Fluent,
    Manoeuvre,
    Motion,
    Part,
    Status,
    StrEnum,
    View,
)


def _list_members(enumeration: type[StrEnum]) -> NDArray[np.object_]:
    """Return the members as an array, which a column of indices can index."""
    members = np.empty(len(enumeration), object)
    members[:] = list(enumeration)
    return members


_VIEWS = _list_members(View)
_TYPES = _list_members(CarType)
_STATUSES = _list_members(Status)
_MOTIONS = _list_members(Motion)
_BLINKERS = _list_members(Blinker)
_BRAKES = _list_members(Brake)
_MANOEUVRES = _list_members(Manoeuvre)
_TRUCK_INDEX = list(CarType).index(CarType.TRUCK)
_OCCLUDED_INDEX = list(Status).index(Status.OCCLUDED)
_HAS_BOX = np.array([status not in (Status.UNKNOWN, Status.OCCLUDED) for status in Status])
_UNKNOWN_PARTS = dict.fromkeys(PARTS, PartState())


def build_cars(batch: Batch, min_height: int) -> list[tuple[Car, ...]]:
    """Return the reported cars of each frame of `batch`."""
    table = batch.table
    indices = table.is_reported[batch.rows].nonzero()[0]
    rows = batch.rows[indices]
    is_readable = queries.find_readable(table, rows, min_height)
    readable_parts = _build_parts(batch, indices[is_readable])
    readable = is_readable.tolist()
    views = (1 + table.view_probabilities[rows].argmax(axis=1)) * (table.parse_count[rows] > 0)
    types = np.where(
        queries.find_heavy(table, rows),
        _TRUCK_INDEX + table.class_probabilities[rows, 1:].argmax(axis=1),
        (1 + table.type_probabilities[rows].argmax(axis=1)) * is_readable,
    )
    probabilities = table.fluent_probabilities[rows]
    values = probabilities.tolist()
    # The arguments are columns, in the order of the fields of `Car`.
    cars = map(
        Car,
        table.track_id[rows].tolist(),
        map(tuple, _clip_boxes(table.box[rows], batch.image_sizes[indices]).tolist()),
        table.score[rows].tolist(),
        _VIEWS[views],
        _TYPES[types],
        readable,
        [next(readable_parts) if is_read else _UNKNOWN_PARTS.copy() for is_read in readable],
        _BLINKERS[table.blinker_state[rows]],
        table.blinker_confidence[rows].tolist(),
        _select_fluents(values, table.fluent_active[rows]),
        _BRAKES[table.brake_state[rows]],
        table.brake_confidence[rows].tolist(),
        _MANOEUVRES[table.manoeuvre_state[rows]],
        table.manoeuvre_confidence[rows].tolist(),
        _select_fluents(values, probabilities >= 0),
        table.source_id[rows],
    )
    counts = np.bincount(batch.frame_indices[indices], minlength=len(batch.contexts))
    return [tuple(itertools.islice(cars, count)) for count in counts.tolist()]


def _build_parts(batch: Batch, indices: Indices) -> Iterator[dict[Part, PartState]]:
    table = batch.table
    rows = batch.rows[indices]
    statuses = table.part_statuses[rows]
    p_open = table.part_probabilities[rows, :, ACTIVE]
    corners = _clip_boxes(queries.get_part_boxes(table, rows), batch.image_sizes[indices, None])
    for index, context in enumerate(batch.contexts):
        if len(context.ego_boxes):
            # The graph would guess at a part that the ego mask has painted over.
            is_masked = (batch.frame_indices[indices, None] == index) & _HAS_BOX[statuses]
            is_masked[is_masked] = context.is_on_ego_vehicle(corners[is_masked])
            statuses[is_masked] = _OCCLUDED_INDEX
            p_open[is_masked] = 0
    has_box = _HAS_BOX[statuses]
    motions = np.zeros_like(statuses)
    motions[:, : len(PANELS)] = table.panel_motions[rows]
    pairs = zip(corners.reshape(-1, 4).tolist(), has_box.ravel().tolist(), strict=True)
    states = map(
        PartState,
        _STATUSES[statuses.ravel()],
        p_open.ravel().tolist(),
        [tuple(box) if is_visible else None for box, is_visible in pairs],
        _MOTIONS[(motions * has_box).ravel()],
    )
    return iter([dict(zip(PARTS, states, strict=False)) for _ in rows])


def _select_fluents(values: list[list[float]], is_selected: Mask) -> list[dict[Fluent, float]]:
    return [
        dict(itertools.compress(zip(FLUENTS, row, strict=True), selected))
        for row, selected in zip(values, is_selected.tolist(), strict=True)
    ]


def _clip_boxes(corners: Floats, image_sizes: Indices) -> Floats:
    limits = np.concatenate([image_sizes, image_sizes], axis=-1)
    return np.asarray(np.minimum(np.maximum(corners, 0), limits))
