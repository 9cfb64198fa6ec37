"""Assignment of one image's detections to its tracks."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from carfluent_ros.arrays import Floats, Indices, Mask
from carfluent_ros.ops import boxes
from carfluent_ros.ops.boxes import compute_pair_ioa, compute_pair_iou
from carfluent_ros.ops.jit import njit_cached

_MIN_IOU = 0.3
_UNCONFIRMED_WEIGHT = 0.7
_MIN_IOU_WITH_SAME_ID = 0.1
_SAME_ID_BONUS = 0.4
"""Some detectors renumber their boxes in every frame, so an equal id alone is no match."""
_DUPLICATE_IOU = 0.7
_NESTED_IOA = 0.85


def match_detections(
    hypotheses: Floats,
    is_confirmed: Mask,
    detection_boxes: Floats,
    scores: Floats,
    has_same_id: Mask | None = None,
) -> tuple[Indices, Indices]:
    """Return the matched track indices, ascending, and the index of each one's detection.

    `hypotheses` (H, N, 4) holds alternative boxes for N tracks, of which the best counts.
    `has_same_id` (N, M) marks the pairs whose external ids are equal.
    """
    overlap = boxes.compute_iou(hypotheses[:, :, None], detection_boxes).max(axis=0)
    weights = np.where(is_confirmed, 1, _UNCONFIRMED_WEIGHT)[:, None]
    gain = (overlap >= _MIN_IOU) * overlap * (1 + scores) * weights
    if has_same_id is not None:
        gain += has_same_id * (overlap > _MIN_IOU_WITH_SAME_ID) * _SAME_ID_BONUS
    track_indices, detection_indices = linear_sum_assignment(gain, maximize=True)
    matched = gain[track_indices, detection_indices] > 0
    return track_indices[matched], detection_indices[matched]


def find_duplicate_tracks(track_boxes: Floats, is_detected: Mask) -> Mask:
    """Return the tracks that lie on an older detected one, whose detections they would take.

    `track_boxes` (N, 4) is ordered from the oldest track to the newest.
    """
    order = np.arange(len(track_boxes))
    overlaps = boxes.compute_iou(track_boxes[:, None], track_boxes) > _DUPLICATE_IOU
    return np.asarray((overlaps & is_detected & (order < order[:, None])).any(axis=1))


@njit_cached("b1[::1](f8[:, :], f8[:, :])")
def find_new_vehicles(candidates: Floats, tracked: Floats) -> Mask:
    """Return which `candidates` (M, 4) are nested with no `tracked` box or earlier new one.

    A nested box is a fragment of a vehicle, or a looser box around it.
    """
    corners = np.concatenate((tracked, candidates))
    is_kept = np.ones(len(corners), np.bool_)
    for index in range(len(tracked), len(corners)):
        box = corners[index]
        for other in range(index):
            ioa = max(compute_pair_ioa(box, corners[other]), compute_pair_ioa(corners[other], box))
            is_nested = ioa > _NESTED_IOA and compute_pair_iou(box, corners[other]) > _MIN_IOU
            if is_kept[other] and is_nested:
                is_kept[index] = False
    return is_kept[len(tracked) :]
