"""A rule-based detector of off-to-on transitions of the vehicle's own lamps.

A blinker event requires such a transition, because the GRU alone gives false positives.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from carfluent_ros.learning.models.signals.cells import (
    CELL_COUNT,
    CELL_X,
    CELL_Y,
    GRID_CELLS,
    INNER_CELL_COUNT,
    INNER_MASK,
    INNER_X,
    INNER_Y,
    select_inner_cells,
)
from carfluent_ros.learning.models.signals.pooling import find_maximum
from carfluent_ros.learning.models.signals.resonators import DENORMAL_GUARD

_FALL_TIME_CONSTANT_S = 1.2
_MAX_WIPER_DURATION_S = 0.09
"""A lamp that is dark for a single frame no longer than this was covered, not switched off."""
_MIN_EDGE_LEVELS = 7.0
_MIN_RELATIVE_CHANGE = 0.35
"""A fraction of the largest change of the side, or of the neighbourhood."""
_MIN_BRIGHTNESS_RISE = 14.0
_MAX_BLUE_FRACTION = 0.42
"""Of the rise in brightness. A white specular reflection has 0.5."""
_BRIGHT_FLASH_RISE = 150.0
_MAX_LIT_CELLS = 0.23 * INNER_CELL_COUNT
"""A rise in more cells is caused by a reflection, the sun or the camera's exposure."""
_NEIGHBOURHOOD_RADIUS = 0.3
_CENTRAL_HALF_WIDTH = 0.33
_PEAK_RADIUS = 0.5 / GRID_CELLS
"""These three are fractions of the box."""

_INNER_CENTRES = torch.stack([INNER_X, INNER_Y], dim=1)
_IS_CENTRAL = ((CELL_X - 0.5).abs() < _CENTRAL_HALF_WIDTH).float()
_CELL_ATTRIBUTES = torch.stack([CELL_X, CELL_Y, INNER_MASK, _IS_CENTRAL], dim=1)
_EXCLUDED = -1e4
"""Lower than any change of a level."""


class FallHistory(NamedTuple):
    """How far each cell's chroma fell below its recent mean; both are (N, 2, INNER_CELL_COUNT)."""

    peak_fall: Tensor
    """The maximum so far, with exponential decay."""
    last_fall: Tensor


def update_fall_history(history: FallHistory, chroma_rise: Tensor, elapsed: Tensor) -> FallHistory:
    """Add a frame's `chroma_rise` (N, 2, INNER_CELL_COUNT), `elapsed` (N,) seconds later."""
    elapsed = elapsed.view(-1, 1, 1)
    fall = -chroma_rise
    confirmed = torch.where(
        elapsed > _MAX_WIPER_DURATION_S, fall, torch.minimum(fall, history.last_fall)
    )
    decayed = history.peak_fall * (elapsed * (-1 / _FALL_TIME_CONSTANT_S)).exp() + DENORMAL_GUARD
    return FallHistory(torch.maximum(decayed, confirmed), fall)


def detect_flashes(
    *,
    chroma_rise: Tensor,
    peak_fall: Tensor,
    brightness_rise: Tensor,
    blue_rise: Tensor,
    sides: Tensor,
    lamp_boxes: Tensor,
    lamp_visible: Tensor,
    patch_background: Tensor,
) -> Tensor:
    """Return flags (N, 4): a left flash, a right flash, a bright left and a bright right flash.

    Args:
        chroma_rise: (N, 2, INNER_CELL_COUNT) levels above the recent mean.
        peak_fall: `FallHistory.peak_fall`, including this frame.
        brightness_rise: (N, 1, CELL_COUNT) levels above the recent mean.
        blue_rise: (N, 1, CELL_COUNT) levels above the recent mean.
        sides: (N, 2, INNER_CELL_COUNT) from `assign_sides`.
        lamp_boxes: (N, 4, 4) as fractions of the patch's box.
        lamp_visible: (N, 4) flags.
        patch_background: (N, GRID_CELLS, GRID_CELLS) coverage by farther vehicles.
    """
    edges = torch.minimum(chroma_rise, peak_fall).amax(1, keepdim=True) * sides
    changes = torch.maximum(chroma_rise, peak_fall).amax(1, keepdim=True) * sides
    min_edge = (_MIN_RELATIVE_CHANGE * changes.amax(2)).clamp(min=_MIN_EDGE_LEVELS)
    max_edge, edge_cells = find_maximum(edges)
    has_edge = (max_edge.view(-1, 2) >= min_edge).float()
    peak_cells, is_lamp = _find_lamp_peak(edge_cells, brightness_rise, blue_rise)
    is_own = _is_own_cell(peak_cells, lamp_boxes, lamp_visible, patch_background)
    flashes = has_edge * is_lamp * is_own
    side_rise = (select_inner_cells(brightness_rise) * sides).amax(2)
    return torch.cat([flashes, flashes * (side_rise >= _BRIGHT_FLASH_RISE).float()], dim=1)


def _find_lamp_peak(
    edge_cells: Tensor, brightness_rise: Tensor, blue_rise: Tensor
) -> tuple[Tensor, Tensor]:
    """Find the cell with the largest rise near each of `edge_cells` (N, 2), inner cell indices.

    Returns:
        Its index (N, 2) in the whole grid, and flags (N, 2) for a local rise of a warm colour.
    """
    x, y = _INNER_CENTRES[edge_cells].split(1, dim=2)
    distance = torch.maximum((CELL_X - x).abs(), (CELL_Y - y).abs())
    is_near = (distance < _NEIGHBOURHOOD_RADIUS).float()
    near_rise = brightness_rise * is_near + (1 - is_near) * _EXCLUDED
    peak_rise, peak_cells = find_maximum(near_rise)
    min_rise = (-brightness_rise * is_near).amax(2, keepdim=True).clamp(min=_MIN_BRIGHTNESS_RISE)
    is_lit = (brightness_rise > _MIN_RELATIVE_CHANGE * peak_rise).float()
    blue_excess = is_lit * is_near * (blue_rise - _MAX_BLUE_FRACTION * brightness_rise)
    is_warm = (blue_excess.sum(2) < 0).float()
    is_local = ((is_lit * INNER_MASK).sum(2) < _MAX_LIT_CELLS).float()
    is_strong = (peak_rise > min_rise).float().view(-1, 2)
    return peak_cells, is_strong * is_warm * is_local


def _is_own_cell(
    cells: Tensor, lamp_boxes: Tensor, lamp_visible: Tensor, patch_background: Tensor
) -> Tensor:
    """Return flags (N, 2) for `cells` (N, 2) whose light is attributed to the vehicle itself.

    The edges of a box show the background. There, a light that is on a farther vehicle and on
    none of the parsed lamps is attributed to the farther vehicle.
    """
    x, y, is_inner, is_central = _CELL_ATTRIBUTES[cells].split(1, dim=2)
    x1, y1, x2, y2 = lamp_boxes.transpose(1, 2).split(1, dim=1)
    gap = torch.maximum(torch.maximum(x1 - x, x - x2), torch.maximum(y1 - y, y - y2))
    is_on_lamp = ((gap < _PEAK_RADIUS).float() * lamp_visible.view(-1, 1, 4)).amax(2)
    background = patch_background.reshape(-1, CELL_COUNT).gather(1, cells)
    is_ambiguous = (background > 0).float() * lamp_visible.amax(1, keepdim=True)
    is_foreign = is_ambiguous * (1 - is_on_lamp) * (1 - is_central.view(-1, 2))
    return torch.mul(is_inner.view(-1, 2), 1 - is_foreign)
