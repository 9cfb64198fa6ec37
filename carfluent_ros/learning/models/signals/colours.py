"""Per-cell colour levels of a patch, in 8-bit intensity levels."""

from typing import NamedTuple

import torch
from torch import Tensor

from carfluent_ros.imaging.patches import PATCH_PX
from carfluent_ros.learning.models.signals.cells import (
    CELL_COUNT,
    CELL_PX,
    GRID_CELLS,
    INNER_CELL_COUNT,
    INNER_COLUMNS,
    INNER_ROWS,
)
from carfluent_ros.learning.models.signals.pooling import WindowPool
from carfluent_ros.learning.models.signals.resonators import DENORMAL_GUARD

_RECENT_TIME_CONSTANT_S = 0.12
_BASELINE_TIME_CONSTANT_S = 1.5
_ROW_STRIDE = 3 * PATCH_PX
_CELL_STARTS = torch.arange(GRID_CELLS) * CELL_PX
_SMOOTHED_ROWS = range(3, 62)
"""The pixel rows that the pooling windows of the inner cells cover."""
_INNER_TOPS = _CELL_STARTS[INNER_ROWS] - _SMOOTHED_ROWS.start
_INNER_LEFTS = _CELL_STARTS[INNER_COLUMNS]
_GLOW_POOL = WindowPool(PATCH_PX, _INNER_TOPS, _INNER_LEFTS, (CELL_PX, CELL_PX))
_CHROMA_POOL = WindowPool(PATCH_PX, _INNER_TOPS - 1, _INNER_LEFTS - 1, (7, 7))
"""Its windows are wider than a cell, which tolerates a lamp that drifts."""
_CELL_CORNERS = (_CELL_STARTS[:, None] * _ROW_STRIDE + 3 * _CELL_STARTS).flatten()
"""The index of each cell's first blue value in a flattened patch."""
_CELL_COLUMNS = torch.arange(GRID_CELLS * _ROW_STRIDE).view(CELL_COUNT, -1).T.flatten().int()
"""Reorders the pixel columns of all cells from (cell, x, channel) to (x, channel, cell)."""


class CellColours(NamedTuple):
    chroma: Tensor
    """(N, 2, INNER_CELL_COUNT): the local maxima of yellow minus blue, and of red minus blue."""
    glow: Tensor
    """(N, 1, INNER_CELL_COUNT): the mean of red minus blue, weighted by red."""
    brightness: Tensor
    """(N, 1, CELL_COUNT): mean red plus mean green."""
    blue: Tensor
    """(N, 1, CELL_COUNT): mean blue."""
    log_exposure: Tensor
    """(N, 1): the logarithm of the patch's mean blue, which lamps barely change."""
    has_colour: Tensor
    """(N, 1): 0 for a monochrome patch."""


class ColourHistory(NamedTuple):
    """The last values and the exponential moving averages of fields of `CellColours`."""

    last_chroma: Tensor
    recent_chroma: Tensor
    recent_glow: Tensor
    baseline_glow: Tensor
    recent_brightness: Tensor
    recent_blue: Tensor
    last_log_exposure: Tensor


def compute_cell_colours(patches: Tensor) -> CellColours:
    """Return the colour levels of `patches` (N, PATCH_PX, PATCH_PX, 3), uint8 BGR."""
    pixels = patches.float().view(-1, PATCH_PX * _ROW_STRIDE)
    blue, green, red = _smooth_pixels(pixels).split(1, dim=1)
    redness = (red - blue).relu()
    yellowness = (torch.minimum(red, green) - blue).relu()
    glow = (redness * red * (1 / 255) + 0.5).floor()
    plane_shape = (-1, len(_SMOOTHED_ROWS), PATCH_PX)
    chroma = torch.cat([yellowness, redness], dim=1).view(plane_shape)
    cell_chroma = _CHROMA_POOL.reduce_windows(chroma, torch.amax)
    cell_glow = _GLOW_POOL.reduce_windows(glow.view(plane_shape), torch.sum) * (1 / CELL_PX**2)

    column_sums = pixels.view(-1, CELL_PX, _ROW_STRIDE).sum(1).view(-1, GRID_CELLS * _ROW_STRIDE)
    sums = column_sums.index_select(1, _CELL_COLUMNS).view(-1, CELL_PX, 3 * CELL_COUNT).sum(1)
    means = sums.view(-1, 3, CELL_COUNT) * (1 / CELL_PX**2)
    mean_blue, mean_green, mean_red = means.split(1, dim=1)
    corner_blue = pixels.index_select(1, _CELL_CORNERS)
    corner_red = pixels.index_select(1, _CELL_CORNERS + 2)
    return CellColours(
        chroma=cell_chroma.view(-1, 2, INNER_CELL_COUNT),
        glow=cell_glow.round().view(-1, 1, INNER_CELL_COUNT),
        brightness=mean_green.round() + mean_red.round(),
        blue=mean_blue.round(),
        log_exposure=(mean_blue.mean(2) + 10).log(),
        has_colour=(corner_red - corner_blue).abs().clamp(max=1).amax(1, keepdim=True),
    )


def _smooth_pixels(pixels: Tensor) -> Tensor:
    """Return the planes (N, 3, _SMOOTHED_ROWS * PATCH_PX) of flattened interleaved `pixels`.

    A value is the mean of the 2 x 2 pixels that end at it, rounded up. Column 0 is not valid.
    """
    start = _SMOOTHED_ROWS.start * _ROW_STRIDE
    stop = _SMOOTHED_ROWS.stop * _ROW_STRIDE
    first, *others = (
        pixels[:, start - offset : stop - offset] for offset in (0, 3, _ROW_STRIDE, _ROW_STRIDE + 3)
    )
    smoothed = (sum(others, first) * 0.25 + 0.875).floor()
    return smoothed.view(-1, len(_SMOOTHED_ROWS) * PATCH_PX, 3).transpose(1, 2)


def initialize_colour_history(
    history: ColourHistory, colours: CellColours, elapsed: Tensor
) -> ColourHistory:
    """Set the all-zero `history` of rows on their first run (`elapsed` is 0) to `colours`."""
    is_first = (elapsed <= 0).float().view(-1, 1, 1)
    return ColourHistory(
        last_chroma=history.last_chroma + is_first * colours.chroma,
        recent_chroma=history.recent_chroma + is_first * colours.chroma,
        recent_glow=history.recent_glow + is_first * colours.glow,
        baseline_glow=history.baseline_glow + is_first * colours.glow,
        recent_brightness=history.recent_brightness + is_first * colours.brightness,
        recent_blue=history.recent_blue + is_first * colours.blue,
        last_log_exposure=history.last_log_exposure + is_first.view(-1, 1) * colours.log_exposure,
    )


def update_colour_history(
    history: ColourHistory, colours: CellColours, elapsed: Tensor
) -> ColourHistory:
    """Add `colours` to `history`, `elapsed` (N,) seconds after its last update."""
    elapsed = elapsed.view(-1, 1, 1)
    recent_alpha = 1 - (elapsed * (-1 / _RECENT_TIME_CONSTANT_S)).exp()
    baseline_alpha = 1 - (elapsed * (-1 / _BASELINE_TIME_CONSTANT_S)).exp()
    return ColourHistory(
        last_chroma=colours.chroma,
        recent_chroma=_update_mean(history.recent_chroma, colours.chroma, recent_alpha),
        recent_glow=_update_mean(history.recent_glow, colours.glow, recent_alpha),
        baseline_glow=_update_mean(history.baseline_glow, colours.glow, baseline_alpha),
        recent_brightness=_update_mean(history.recent_brightness, colours.brightness, recent_alpha),
        recent_blue=_update_mean(history.recent_blue, colours.blue, recent_alpha),
        last_log_exposure=colours.log_exposure,
    )


def _update_mean(mean: Tensor, levels: Tensor, alpha: Tensor) -> Tensor:
    return mean + alpha * (levels - mean) + DENORMAL_GUARD
