"""Selection of the earlier patch that the lamp network compares the current patch with."""

from typing import NamedTuple

import torch
from torch import Tensor

from carfluent_ros.imaging.patches import PATCH_PX

REFERENCE_AGE_S = 0.115
"""A bulb takes about this long to light, and an emergency stop signal's flash lasts no longer."""


class PatchHistory(NamedTuple):
    """A row's last three runs, newest first. Patches are (N, PATCH_PX, PATCH_PX, 3) uint8."""

    first: Tensor
    second: Tensor
    third: Tensor
    intervals: Tensor
    """(N, 2): seconds from `second` to `first` and from `third` to `second`; 0 if there is none."""


def select_reference_patch(
    patch: Tensor, history: PatchHistory, elapsed: Tensor
) -> tuple[Tensor, PatchHistory]:
    """Return the newest patch that is at least REFERENCE_AGE_S old, or else the oldest one.

    Three earlier patches suffice while runs are at least REFERENCE_AGE_S / 3 apart.

    Args:
        patch: (N, PATCH_PX, PATCH_PX, 3) uint8.
        history: Returned by the previous run; zeros on the first.
        elapsed: (N,) seconds since the previous run; 0 on the first.

    Returns:
        The reference patch, and the history for the next run.
    """
    elapsed = elapsed.view(-1, 1)
    first_interval, second_interval = history.intervals.split(1, dim=1)
    reaches_first = (elapsed > 0).float()
    reaches_second = ((first_interval > 0) & (elapsed < REFERENCE_AGE_S)).float()
    reaches_third = ((second_interval > 0) & (elapsed + first_interval < REFERENCE_AGE_S)).float()
    # On OpenVINO, a weighted sum of flattened patches is three times as fast as `where` on images.
    current, first, second, third = (
        pixels.float().flatten(1)
        for pixels in (patch, history.first, history.second, history.third)
    )
    reference = (
        current * (1 - reaches_first)
        + first * (reaches_first - reaches_second)
        + second * (reaches_second - reaches_third)
        + third * reaches_third
    )
    intervals = torch.cat([elapsed, first_interval], dim=1)
    return _to_patch(reference), PatchHistory(patch, _to_patch(first), _to_patch(second), intervals)


def _to_patch(pixels: Tensor) -> Tensor:
    return pixels.view(-1, PATCH_PX, PATCH_PX, 3).to(torch.uint8)
