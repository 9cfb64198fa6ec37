"""The graph's initial temporal weights, which labelled clips then refine."""

import torch
from torch import Tensor

from carfluent_ros.learning.models.aog.structure import VIEW_DISTANCES


def make_temporal_weights() -> dict[str, Tensor]:
    """Return the fields `motion`, `view_change`, `path_weights` and `status_change`."""
    return {
        # Flow and parse agree to about two cells. The cap lets a part leave a wrong previous state.
        "motion": torch.tensor([1 / (2 * 2.0**2), 2.0]),
        # Between parses a car can move to the adjacent view, but cannot turn round.
        "view_change": (0.7 * VIEW_DISTANCES**2).clamp(max=6.0),
        # A swinging panel moves by about four cells, and changes by about half its size.
        "path_weights": torch.tensor(
            [0, 1 / (2 * 4.0**2), 0, 1 / (2 * 4.0**2), 0, 1 / (2 * 0.5**2), 0.3]
        ),
        # Opening or closing needs more evidence than one parse can give. Becoming occluded and
        # reappearing cost at least as much in sum, so occlusion is no shortcut between the two.
        "status_change": torch.tensor([[0, 5.0, 2.5], [5.0, 0, 2.5], [2.5, 3.5, 0]]),
    }
