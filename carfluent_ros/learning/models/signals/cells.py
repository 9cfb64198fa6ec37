"""The cell grid of a patch, and the assignment of its cells to the vehicle's left and right side.

Only the inner cells, which lie in the vehicle's box, can belong to a side. Most tensors of the
signals stage hold only those, flattened in row-major order.
"""

import torch
from torch import Tensor

from carfluent_ros.imaging.patches import PATCH_MARGIN, PATCH_PX
from carfluent_ros.vocabulary import VIEWS

CELL_PX = 4
GRID_CELLS = PATCH_PX // CELL_PX
CELL_COUNT = GRID_CELLS**2
INNER_ROWS = slice(1, 15)
INNER_COLUMNS = slice(2, 14)
INNER_SHAPE = (INNER_ROWS.stop - INNER_ROWS.start, INNER_COLUMNS.stop - INNER_COLUMNS.start)
INNER_CELL_COUNT = INNER_SHAPE[0] * INNER_SHAPE[1]

_AXIS = (torch.arange(GRID_CELLS) + 0.5) / GRID_CELLS * (1 + 2 * PATCH_MARGIN) - PATCH_MARGIN
CELL_X = _AXIS.repeat(GRID_CELLS)
CELL_Y = _AXIS.repeat_interleave(GRID_CELLS)
"""(CELL_COUNT,): the centre of each cell, as a fraction of the vehicle's box."""
INNER_INDICES = torch.arange(CELL_COUNT).view(GRID_CELLS, -1)[INNER_ROWS, INNER_COLUMNS].flatten()
INNER_MASK = torch.zeros(CELL_COUNT).index_fill(0, INNER_INDICES, 1)
INNER_X = CELL_X[INNER_INDICES]
INNER_Y = CELL_Y[INNER_INDICES]

REAR_AND_FRONT_VIEWS = torch.tensor(
    [[view.startswith("back"), view.startswith("front")] for view in VIEWS], dtype=torch.float32
)
"""(V, 2): masks of the views that show the rear, and the front."""
_LAMP_RADIUS_X = 0.14
_LAMP_RADIUS_Y = 0.24
"""The maximum distance from a parsed lamp to its indicator, as fractions of the box."""
_CENTRE_DISTANCE_WEIGHT = 0.01
"""Assigns a cell that lies inside two lamps to the one with the nearer centre."""
_FACING_THRESHOLD = 0.85
# In an oblique view the near corner's lamp can be anywhere in the middle, so only edges count.
_IMAGE_SIDES = (torch.stack([INNER_X < 0.3, INNER_X > 0.7]) & (INNER_Y > 0.3)).float()
_DEFAULT_SIDES = torch.stack([_IMAGE_SIDES, _IMAGE_SIDES.flip(0)]).flatten(1)
"""(2, 2 * INNER_CELL_COUNT): the side masks of a rear view and of a front view."""


def compute_facing(view_probabilities: Tensor) -> Tensor:
    """Return the probabilities (N, 2) of a rear view and of a front view."""
    return view_probabilities @ REAR_AND_FRONT_VIEWS


def select_inner_cells(cells: Tensor) -> Tensor:
    """Return the inner cells (N, C, INNER_CELL_COUNT) of `cells` (N, C, CELL_COUNT)."""
    return cells.index_select(2, INNER_INDICES)


def assign_sides(lamp_boxes: Tensor, lamp_visible: Tensor, facing: Tensor) -> Tensor:
    """Return 0/1 masks (N, 2, INNER_CELL_COUNT) of the vehicle's own left and right side.

    A cell belongs to the side of the nearest visible lamp. A row without a visible lamp uses the
    lower edges of its box, provided that `facing` is decisive.

    Args:
        lamp_boxes: (N, 4, 4) in the order of `LAMPS`, as fractions of the patch's box.
        lamp_visible: (N, 4) flags.
        facing: (N, 2) from `compute_facing`.
    """
    x1, y1, x2, y2 = lamp_boxes.split(1, dim=2)
    gap_x = torch.maximum(x1 - INNER_X, INNER_X - x2).relu() * (1 / _LAMP_RADIUS_X)
    gap_y = torch.maximum(y1 - INNER_Y, INNER_Y - y2).relu() * (1 / _LAMP_RADIUS_Y)
    offset_x = INNER_X - (x1 + x2) * 0.5
    offset_y = INNER_Y - (y1 + y2) * 0.5
    distances = (
        (gap_x * gap_x + gap_y * gap_y).sqrt()
        + _CENTRE_DISTANCE_WEIGHT * (offset_x * offset_x + offset_y * offset_y).sqrt()
        + (1 - lamp_visible.view(-1, 4, 1))
    )
    front_left, front_right, rear_left, rear_right = distances.split(1, dim=1)
    left_distance = torch.minimum(front_left, rear_left).clamp(max=1)
    right_distance = torch.minimum(front_right, rear_right)
    is_right = (right_distance < left_distance).float()
    is_left = (left_distance < 1).float() * (1 - is_right)
    use_default = (facing > _FACING_THRESHOLD).float() * (1 - lamp_visible.amax(1, keepdim=True))
    default_sides = (use_default @ _DEFAULT_SIDES).view(-1, 2, INNER_CELL_COUNT)
    return torch.cat([is_left, is_right], dim=1) + default_sides
