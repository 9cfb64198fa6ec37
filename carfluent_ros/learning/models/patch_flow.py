"""`patch_flow.onnx`: the shift and scale of a vehicle between two patches, by sparse flow."""

import itertools
from collections.abc import Mapping

import torch
from torch import Tensor

from carfluent_ros.imaging.patches import PATCH_MARGIN, PATCH_PX, PATCH_SIZE
from carfluent_ros.learning.models.lucas_kanade import (
    LucasKanade,
    convert_to_grey,
    halve_images,
    make_grid,
)
from carfluent_ros.learning.models.tracing import GraphDefinition

_TRACKER = LucasKanade(window_px=8, damping=0.5)
_LEVEL_COUNT = 3
_ITERATIONS = 2
_POINTS_ACROSS = 5
_POINT_RANGE = 17 / (PATCH_PX / 2)
"""The outermost points, from the patch's centre. Their windows stay on the vehicle."""
_MIN_MEAN_SQUARED_GRADIENT = 0.1
_MAX_RESIDUAL_PX = 1.5
_MIN_INLIERS = 6
_MAX_SCALE = 1.25


def estimate_patch_motion(patches: Tensor, search_patches: Tensor) -> tuple[Tensor, Tensor]:
    """Find each vehicle of `patches` in `search_patches`, both BGR bytes (N, 64, 64, 3).

    Returns its box (N, 4), as fractions of the box that the search patch was cut around, and
    whether enough points agree on it (N,).
    """
    steps = torch.linspace(-_POINT_RANGE, _POINT_RANGE, _POINTS_ACROSS)
    points = make_grid(steps, steps)
    pyramid = [(convert_to_grey(patches, PATCH_SIZE), convert_to_grey(search_patches, PATCH_SIZE))]
    sizes = [(PATCH_PX >> level, PATCH_PX >> level) for level in range(_LEVEL_COUNT)]
    for size in sizes[:-1]:
        source, target = pyramid[-1]
        pyramid.append((halve_images(source, size), halve_images(target, size)))
    estimate = None
    for images, size in zip(reversed(pyramid), reversed(sizes), strict=True):
        estimate, texture = _TRACKER.refine_displacement(
            images, size, points, estimate, _ITERATIONS
        )
    assert estimate is not None
    displacement = estimate[:, 0]
    inliers = _find_inliers(points, displacement, (texture > _MIN_MEAN_SQUARED_GRADIENT).float())
    inlier_count = inliers.sum(1)
    weights = inliers[:, None] / (inlier_count[:, None, None] + 1e-6)
    # Least squares for a shift and a scale. Rotation is a nuisance that a box cannot follow.
    mean_point = weights @ points
    mean_displacement = weights @ displacement
    centred = points - mean_point
    spread = weights @ (centred * centred).sum(2, keepdim=True)
    growth = weights @ (centred * displacement).sum(2, keepdim=True) / (spread + 1e-6)
    centre = 0.5 + (mean_displacement - growth * mean_point) * (0.5 + PATCH_MARGIN)
    half_size = (1 + growth) / 2
    scale = 1 + growth.reshape(-1)
    is_valid = (inlier_count >= _MIN_INLIERS) & (scale > 1 / _MAX_SCALE) & (scale < _MAX_SCALE)
    return torch.cat([centre - half_size, centre + half_size], 2)[:, 0], is_valid.float()


def _find_inliers(points: Tensor, displacement: Tensor, usable: Tensor) -> Tensor:
    """Return (N, K): the largest consensus on a similarity through two of the `usable` points.

    This is RANSAC with a fixed set of samples. Every hypothesis's residuals are linear in the
    displacements, so one matrix gives them all.
    """
    point_count = len(points)
    positions = [complex(x, y) for x, y in points.tolist()]
    pairs = [(first, (7 * first + 8) % point_count) for first in range(point_count)]
    pairs = [(first, second) for first, second in pairs if first != second]
    operator = [[[0j] * point_count for _ in positions] for _ in pairs]
    for (index, (first, second)), point in itertools.product(enumerate(pairs), range(point_count)):
        fraction = (positions[point] - positions[first]) / (positions[second] - positions[first])
        operator[index][point][point] += 1
        operator[index][point][first] -= 1 - fraction
        operator[index][point][second] -= fraction
    real, imaginary = (
        torch.tensor([[getattr(value, part) for value in row] for rows in operator for row in rows])
        for part in ("real", "imag")
    )
    to_x = torch.stack([real, -imaginary], 2).flatten(1)
    to_y = torch.stack([imaginary, real], 2).flatten(1)
    residuals = displacement.flatten(1) @ torch.cat([to_x, to_y]).T
    squared = (residuals * residuals).reshape(-1, 2, len(pairs), point_count).sum(1)
    limit = (_MAX_RESIDUAL_PX / (PATCH_PX / 2)) ** 2
    support = (limit - squared).relu() * usable[:, None]
    best = support.sum(2).argmax(1)[:, None, None].expand(-1, 1, point_count)
    return (support.gather(1, best)[:, 0] > 0).float()


def define_patch_flow_graph() -> GraphDefinition:
    def run_patch_flow(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
        box, is_valid = estimate_patch_motion(tensors["patch"], tensors["search_patch"])
        return {"flow_box": box, "flow_valid": is_valid}

    patches = torch.zeros(2, PATCH_PX, PATCH_PX, 3, dtype=torch.uint8)
    return GraphDefinition(run_patch_flow, {"patch": patches, "search_patch": patches.clone()})
