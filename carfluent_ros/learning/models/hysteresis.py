"""A batched two-threshold trigger over groups of K mutually exclusive fluents.

Masks are float32 with values 0 and 1, like all state of the exported graphs.
"""

import torch
from torch import Tensor

TIME_EPSILON_S = 1e-4
"""Tolerance for sums of float32 frame periods that equal a threshold."""


def select_most_probable(probabilities: Tensor) -> Tensor:
    """Return the one-hot mask (..., K) of the first maximum of `probabilities` (..., K)."""
    indices = torch.arange(int(probabilities.shape[-1]))
    return (probabilities.argmax(dim=-1, keepdim=True) == indices).float()


def update_trigger(
    active: Tensor,
    probabilities: Tensor,
    *,
    start_threshold: Tensor | float,
    stop_threshold: float,
    may_start: Tensor | None = None,
    may_stop: Tensor | None = None,
) -> Tensor:
    """Return the mask (..., K) of the fluents that are active after this step, at most one a group.

    An active fluent stops at a probability of `stop_threshold` or less. If none remains active,
    the most probable fluent starts in the same step at a probability of `start_threshold` or more.

    Args:
        active: (..., K) mask from the previous step; zeros at the start.
        probabilities: (..., K).
        start_threshold: A number, or (..., 1) with one value per group.
        stop_threshold: Lower than `start_threshold`.
        may_start: (..., 1) mask, or (..., K) with one value per fluent; 0 prevents a start.
        may_stop: (..., 1) mask; 0 keeps an active fluent active.
    """
    stops = (probabilities <= stop_threshold).float()
    if may_stop is not None:
        stops = stops * may_stop
    continues = active * (1 - stops)
    starts = select_most_probable(probabilities) * (probabilities >= start_threshold).float()
    if may_start is not None:
        starts = starts * may_start
    return continues + starts * (1 - continues.sum(dim=-1, keepdim=True))


def clamp_onset_age(age: Tensor, max_age: Tensor) -> Tensor:
    """Clamp a predicted `age` to [0, `max_age`], the seconds since the trigger's first update."""
    return torch.minimum(age.relu(), max_age)
