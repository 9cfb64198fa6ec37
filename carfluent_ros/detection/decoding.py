"""Faster R-CNN's box decoding and suppression, which run on the host between its two graphs."""

import math

import numpy as np

from carfluent_ros.arrays import Floats, Indices
from carfluent_ros.detection.detections import MIN_SIDE_PX, Detections
from carfluent_ros.ops import boxes
from carfluent_ros.ops.jit import guvectorize_cached

_PROPOSAL_NMS_IOU = 0.7
_DETECTION_NMS_IOU = 0.55
_VOTING_IOU = 0.6
_MAX_LOG_SCALE = math.log(1000 / 16)


@guvectorize_cached("(n),(n)->(n)")
def apply_deltas(reference: Floats, deltas: Floats, out: Floats) -> None:
    """Apply R-CNN's box coding: a shift in units of the box's size, and a log scale."""
    for axis in range(2):
        size = reference[axis + 2] - reference[axis]
        centre = reference[axis] + size * (0.5 + deltas[axis])
        half_size = size * math.exp(min(deltas[axis + 2], _MAX_LOG_SCALE)) / 2
        out[axis] = centre - half_size
        out[axis + 2] = centre + half_size


def tile_anchors(
    cell_anchors: Floats, map_size: tuple[int, int], input_size: tuple[int, int]
) -> Floats:
    """Return the anchors (H * W * A, 4) of a level of `map_size`, from one cell's (A, 4)."""
    y, x = np.indices(map_size[::-1]).reshape(2, -1, 1)
    strides = np.array(input_size * 2) // (map_size * 2)
    anchors = np.stack([x, y, x, y], axis=-1) * strides + cell_anchors
    return np.asarray(anchors.reshape(-1, 4), np.float32)


def decode_proposals(
    anchors: Floats, logits: Floats, deltas: Floats, image_size: tuple[int, int], max_count: int
) -> tuple[Floats, Floats]:
    """Return up to `max_count` proposals (n, 4) of one level, and their logits."""
    proposals = boxes.clip_to_image(apply_deltas(anchors, deltas), image_size)
    valid = _find_large_enough(proposals)
    kept = valid[boxes.nms(proposals[valid], logits[valid], _PROPOSAL_NMS_IOU, max_count)]
    return proposals[kept], logits[kept]


def decode_detections(
    proposals: Floats,
    probabilities: Floats,
    deltas: Floats,
    image_size: tuple[int, int],
    min_score: float,
) -> Detections:
    """Refine and suppress `proposals` (n, 4), with all vehicles as one class.

    `probabilities` is (n, 4) and `deltas` is (n, 4, 4), by class with the background first.
    """
    scores = probabilities[:, 1:].sum(axis=1)
    classes = probabilities[:, 1:] / np.maximum(scores, 1e-9)[:, None]
    mean_deltas = (classes[:, None] @ deltas[:, 1:])[:, 0]
    refined = boxes.clip_to_image(apply_deltas(proposals, mean_deltas), image_size)
    valid = _find_large_enough(refined)
    valid = valid[scores[valid] >= min_score]
    refined = refined[valid]
    scores = np.minimum(scores[valid], 1)
    kept = boxes.nms(refined, scores, _DETECTION_NMS_IOU)
    # Box voting: each box becomes the mean of those it overlaps, which steadies it over frames.
    votes = (boxes.compute_iou(refined[kept, None], refined) > _VOTING_IOU) * scores**2
    voted = votes @ refined / votes.sum(axis=1, keepdims=True)
    return Detections(voted, scores[kept], classes[valid[kept]])


def _find_large_enough(corners: Floats) -> Indices:
    sizes = boxes.get_sizes(corners)
    return (np.minimum(sizes[:, 0], sizes[:, 1]) >= MIN_SIDE_PX).nonzero()[0]
