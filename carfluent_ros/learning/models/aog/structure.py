"""The nodes of the And-Or graph and the states that they can take.

    root (Or: view, type) ── car (And) ─┬─ body (terminal)
                                        └─ part (Or: status) x 10 ─┬─ closed or off (terminal)
                                                                   ├─ open or on, tall (terminal)
                                                                   ├─ open or on, wide (terminal)
                                                                   └─ occluded (a bias only)

Shapes in this package use N rows, V views, T types, P parts, K terminals per part, C feature
channels, H x W cells per crop, R cells in the body's range, B body proposals and M proposals per
part. A cell is (x, y) in the crop's feature map, stored as float32.
"""

import torch
from torch import Tensor

from carfluent_ros.vocabulary import ACTIVE, INACTIVE, OCCLUDED, VIEWS

IMPOSSIBLE = -1e9
"""The score of an excluded state. It is finite, so that differences of scores are never NaN."""

TERMINAL_STATUS = torch.tensor([INACTIVE, ACTIVE, ACTIVE])
TERMINAL_COUNT = len(TERMINAL_STATUS)

BODY_PROPOSAL_COUNT = 4
PEAKS_PER_TERMINAL = 2
PROPOSAL_TERMINAL = torch.arange(TERMINAL_COUNT * PEAKS_PER_TERMINAL + 1) // PEAKS_PER_TERMINAL
"""(M,): each terminal's peaks, then the occluded proposal, whose entry is `TERMINAL_COUNT`."""
PART_PROPOSAL_COUNT = len(PROPOSAL_TERMINAL)
PROPOSAL_STATUS = torch.cat([TERMINAL_STATUS, torch.tensor([OCCLUDED])])[PROPOSAL_TERMINAL]
PROPOSAL_VISIBLE = PROPOSAL_STATUS != OCCLUDED
STATUS_MASKS = torch.where(torch.arange(3)[:, None] == PROPOSAL_STATUS, 0.0, IMPOSSIBLE)
"""(3, M): adding row s to the scores of a part's proposals excludes those not of status s."""

_VIEW_DIFFERENCES = (torch.arange(len(VIEWS))[:, None] - torch.arange(len(VIEWS))).abs()
VIEW_DISTANCES = torch.minimum(_VIEW_DIFFERENCES, len(VIEWS) - _VIEW_DIFFERENCES)
"""(V, V): the angle between two views, in steps of 45 degrees."""


def list_cells(origin: tuple[int, int], size: tuple[int, int]) -> Tensor:
    """Return the cells (width * height, 2) of the rectangle at `origin`, in row-major order."""
    columns = torch.arange(size[0]) + origin[0]
    rows = torch.arange(size[1]) + origin[1]
    return torch.cartesian_prod(rows, columns).flip(1).float()


BODY_ORIGIN = (12, 14)
BODY_RANGE = (16, 9)
"""Width and height of the rectangle of cells that the body's centre may take."""
BODY_CELLS = list_cells(BODY_ORIGIN, BODY_RANGE)
"""(R, 2)"""
