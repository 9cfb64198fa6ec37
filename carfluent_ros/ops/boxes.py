"""Operations on boxes: arrays whose last axis is x1, y1, x2, y2.

Functions of two box arrays broadcast over the leading axes.
"""

import cv2
import numpy as np

from carfluent_ros.arrays import Floats, Indices, Mask
from carfluent_ros.ops.jit import guvectorize_cached, njit_cached


def get_centres(boxes: Floats) -> Floats:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def get_sizes(boxes: Floats) -> Floats:
    """Return the widths and heights (..., 2)."""
    return boxes[..., 2:] - boxes[..., :2]


def compute_areas(boxes: Floats) -> Floats:
    return np.asarray(np.maximum(get_sizes(boxes), 0).prod(axis=-1))


def from_centres(centres: Floats, sizes: Floats) -> Floats:
    """Return the boxes with the given `centres` (..., 2) and `sizes` (..., 2)."""
    return np.concatenate([centres - sizes / 2, centres + sizes / 2], axis=-1)


@njit_cached(inline="always")
def _compute_area(box: Floats) -> float:
    return max(box[2] - box[0], 0) * max(box[3] - box[1], 0)


@njit_cached(inline="always")
def _compute_intersection(a: Floats, b: Floats) -> float:
    width, height = min(a[2], b[2]) - max(a[0], b[0]), min(a[3], b[3]) - max(a[1], b[1])
    return max(width, 0) * max(height, 0)


@njit_cached(inline="always")
def compute_pair_iou(a: Floats, b: Floats) -> float:
    """Return the IoU of two single boxes. Numba kernels can call it."""
    intersection = _compute_intersection(a, b)
    return intersection / max(_compute_area(a) + _compute_area(b) - intersection, 1e-9)


@njit_cached(inline="always")
def compute_pair_ioa(a: Floats, b: Floats) -> float:
    """Return the fraction of the single box `a` inside `b`. Numba kernels can call it."""
    return _compute_intersection(a, b) / max(_compute_area(a), 1e-9)


@guvectorize_cached("(n),(n)->()")
def compute_iou(a: Floats, b: Floats, out: Floats) -> None:
    """Return the intersection over union."""
    out[0] = compute_pair_iou(a, b)


@guvectorize_cached("(n),(n)->()")
def compute_ioa(a: Floats, b: Floats, out: Floats) -> None:
    """Return the intersection over the area of `a`."""
    out[0] = compute_pair_ioa(a, b)


def clip_to_image(boxes: Floats, size: tuple[int, int]) -> Floats:
    """Clip `boxes` to an image of `size` (width, height)."""
    return np.asarray(np.minimum(np.maximum(boxes, 0), np.array(size * 2, boxes.dtype)))


@guvectorize_cached("(n),(n)->(n)")
def normalize(box: Floats, reference: Floats, out: Floats) -> None:
    """Return `box` in the coordinates in which `reference` is 0, 0, 1, 1."""
    for corner in range(4):
        axis = corner % 2
        out[corner] = (box[corner] - reference[axis]) / (reference[axis + 2] - reference[axis])


@guvectorize_cached("(n),(n)->(n)")
def denormalize(box: Floats, reference: Floats, out: Floats) -> None:
    """Invert `normalize`."""
    for corner in range(4):
        axis = corner % 2
        out[corner] = box[corner] * (reference[axis + 2] - reference[axis]) + reference[axis]


def find_regions(mask: Mask) -> Floats:
    """Return the bounding box (n, 4) of each connected region of `mask`."""
    stats = cv2.connectedComponentsWithStats(mask.view(np.uint8))[2][1:].astype(float)
    return np.column_stack([stats[:, :2], stats[:, :2] + stats[:, 2:4]])


def nms(boxes: Floats, scores: Floats, max_iou: float, max_count: int | None = None) -> Indices:
    """Return the indices that greedy non-maximum suppression keeps, highest score first."""
    order = np.argsort(-scores, kind="stable")
    sorted_boxes = np.ascontiguousarray(boxes[order], np.float64)
    return order[_nms_sorted(sorted_boxes, max_iou, len(order) if max_count is None else max_count)]


@njit_cached("int64[:](float64[:, ::1], float64, int64)")
def _nms_sorted(sorted_boxes: Floats, max_iou: float, max_count: int) -> Indices:
    """Unlike OpenCV's `NMSBoxes`, stop at `max_count` and take no Python lists."""
    kept, count = np.empty(max_count, np.int64), 0
    for index in range(len(sorted_boxes)):
        if count == max_count:
            break
        for other in kept[:count]:
            if compute_pair_iou(sorted_boxes[index], sorted_boxes[other]) > max_iou:
                break
        else:
            kept[count] = index
            count += 1
    return kept[:count]
