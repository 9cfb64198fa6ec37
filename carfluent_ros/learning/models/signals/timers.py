"""Timers that give the time since an event, with a zero state that means "never"."""

import torch
from torch import Tensor

from carfluent_ros.learning.models.hysteresis import TIME_EPSILON_S

_TIMER_DURATION_S = 2.0
"""Longer than every duration that is passed to `occurred_within`."""


def advance_timer(timer: Tensor, elapsed: Tensor) -> Tensor:
    """Count `timer` down by `elapsed` seconds, to no less than 0."""
    return (timer - elapsed).relu()


def restart_timer(timer: Tensor, occurred: Tensor) -> Tensor:
    """Restart `timer` where the flag `occurred` is 1."""
    return torch.maximum(timer, occurred * _TIMER_DURATION_S)


def occurred_within(timer: Tensor, duration_s: Tensor | float) -> Tensor:
    """Return 1 where `timer` was restarted less than `duration_s` seconds ago, else 0."""
    return (timer > _TIMER_DURATION_S + TIME_EPSILON_S - duration_s).float()
