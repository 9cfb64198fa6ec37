"""Properties of tracks that follow from their columns. Nothing here changes the table."""

import numpy as np

from carfluent_ros.arrays import Floats, Indices, Mask
from carfluent_ros.ops import boxes
from carfluent_ros.pipeline.table import TrackTable
from carfluent_ros.vocabulary import ACTIVE, PANELS

_HEAVY_THRESHOLD = 0.7
_UNQUESTIONED_SCORE = 0.9
"""The And-Or graph's root score can reject only a weaker detection."""
_UNQUESTIONED_NEAR_PANEL_SCORE = 0.97
_PANEL_IOU = 0.4


def get_heights(table: TrackTable, rows: Indices) -> Floats:
    return np.asarray(table.box[rows, 3] - table.box[rows, 1])


def find_heavy(table: TrackTable, rows: Indices) -> Mask:
    """Return the trucks and buses, whose parts the And-Or graph does not model."""
    return np.asarray(table.class_probabilities[rows, 0] < 1 - _HEAVY_THRESHOLD)


def find_with_parts(table: TrackTable, rows: Indices, min_height: int) -> Mask:
    return (get_heights(table, rows) >= min_height) & ~find_heavy(table, rows)


def find_readable(table: TrackTable, rows: Indices, min_height: int) -> Mask:
    is_parsed_car = (table.parse_count[rows] > 0) & table.is_car[rows]
    return is_parsed_car & find_with_parts(table, rows, min_height)


def get_part_boxes(table: TrackTable, rows: Indices) -> Floats:
    """Return (N, parts, 4) in pixels."""
    return boxes.denormalize(table.part_boxes[rows], table.patch_box[rows, None])


def filter_false_positives(
    table: TrackTable, rows: Indices, is_candidate: Mask, min_height: int
) -> Mask:
    """Return the candidates that the last stage of the cascade keeps.

    It rejects a weak detection that the graph scores as no car, or that lies on another car's open
    panel: to the detector, a wide-open door can look like a more distant car.
    """
    scores = np.where(table.is_external[rows], 1, table.score[rows])
    is_plausible = table.is_car[rows] | (scores >= _UNQUESTIONED_SCORE) | find_heavy(table, rows)
    is_kept: Mask = is_candidate & is_plausible
    is_open = table.part_probabilities[rows, : len(PANELS), ACTIVE] > 0.5
    if not is_open.any():
        return is_kept
    owners, panels = (
        is_open & (is_kept & find_readable(table, rows, min_height))[:, None]
    ).nonzero()
    panel_boxes = get_part_boxes(table, rows[owners])[np.arange(len(owners)), panels]
    is_on_panel = (
        (boxes.compute_iou(table.box[rows, None], panel_boxes) > _PANEL_IOU)
        & (table.camera_index[rows, None] == table.camera_index[rows[owners]])
        & (rows[:, None] != rows[owners])
    )
    return np.asarray(
        is_kept & ~(is_on_panel.any(axis=1) & (scores < _UNQUESTIONED_NEAR_PANEL_SCORE))
    )
