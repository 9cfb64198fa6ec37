"""`dense_flow.onnx`: dense optical flow between two crops of a car, by dense inverse search.

On each of two pyramid levels, overlapping windows are tracked, and each point then takes the mean
displacement of the windows over it, weighted by how well each one explains that point's pixel.
"""

from collections.abc import Mapping

import torch
from torch import Tensor

from carfluent_ros.aog.crop import CROP_SIZE, GRID_SIZE
from carfluent_ros.learning.models.lucas_kanade import (
    LucasKanade,
    convert_to_grey,
    halve_images,
    make_grid,
    sample_images,
)
from carfluent_ros.learning.models.tracing import GraphDefinition

# With less damping or more iterations, windows on plain bodywork diverge, and the panel model takes
# that noise for a reason to doubt real motion.
_TRACKER = LucasKanade(window_px=8, damping=20.0)
_FINE_SIZE = (CROP_SIZE[0] // 2, CROP_SIZE[1] // 2)
_COARSE_WINDOWS = (6, 5)
_FINE_WINDOWS = (13, 10)
_COARSE_ITERATIONS = 2
_FINE_ITERATIONS = 1


def compute_dense_flow(crops: Tensor, other_crops: Tensor) -> Tensor:
    """Return (N, 32, 40, 2): the displacement in cells of each cell of `crops` in `other_crops`.

    Both are BGR bytes (N, 128, 160, 3).
    """
    fine = convert_to_grey(crops, CROP_SIZE, 2), convert_to_grey(other_crops, CROP_SIZE, 2)
    coarse = halve_images(fine[0], _FINE_SIZE), halve_images(fine[1], _FINE_SIZE)
    flow = _search_level(
        coarse, GRID_SIZE, _COARSE_WINDOWS, None, _COARSE_ITERATIONS, _FINE_WINDOWS
    )
    flow = _search_level(fine, _FINE_SIZE, _FINE_WINDOWS, flow, _FINE_ITERATIONS, GRID_SIZE)
    return flow.reshape(-1, *GRID_SIZE[::-1], 2) * (torch.tensor(GRID_SIZE) / 2)


def _search_level(
    images: tuple[Tensor, Tensor],
    size: tuple[int, int],
    window_counts: tuple[int, int],
    initial: Tensor | None,
    iteration_count: int,
    output_size: tuple[int, int],
) -> Tensor:
    """Return the displacements (N, 1, points, 2) at the cells of a grid of `output_size`."""
    reaches = [_TRACKER.window_px / side for side in size]
    centres = [
        torch.linspace(reach - 1, 1 - reach, count)
        for reach, count in zip(reaches, window_counts, strict=True)
    ]
    displacement, _ = _TRACKER.refine_displacement(
        images, size, make_grid(*centres), initial, iteration_count
    )
    points = make_grid(*((2 * torch.arange(count) + 1) / count - 1 for count in output_size))
    columns, rows = map(_find_windows, points.T, centres, reaches)
    windows = (rows[:, :, None] * window_counts[0] + columns[:, None]).flatten(1).T
    candidates = displacement.index_select(2, windows.flatten()).reshape(-1, *windows.shape, 2)
    source, target = images
    expected = sample_images(source, points + source[:, :, :1, :1] * 0)
    error = (sample_images(target, points + candidates) - expected).abs()
    weights = 1 / error.reshape(-1, *windows.shape, 1).clamp(min=1)
    return (candidates * weights).sum(1, keepdim=True) / weights.sum(1, keepdim=True)


def _find_windows(positions: Tensor, centres: Tensor, reach: float) -> Tensor:
    """Return (points, 2): along one axis, the windows over each point. One alone is repeated."""
    nearest = (positions[:, None] - centres).abs().topk(2, largest=False)
    return torch.where(nearest.values <= reach + 1e-6, nearest.indices, nearest.indices[:, :1])


def define_dense_flow_graph() -> GraphDefinition:
    def run_dense_flow(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return {"flow": compute_dense_flow(tensors["crop"], tensors["previous.crop"])}

    crops = torch.zeros(2, *CROP_SIZE[::-1], 3, dtype=torch.uint8)
    return GraphDefinition(run_dense_flow, {"crop": crops, "previous.crop": crops.clone()})
