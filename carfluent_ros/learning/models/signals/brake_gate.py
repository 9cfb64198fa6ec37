"""The rate limit of the brake network, which costs more than the lamp network."""

from typing import NamedTuple

import torch
from torch import Tensor

from carfluent_ros.learning.models.signals.cells import compute_facing
from carfluent_ros.learning.models.signals.feature_spec import MAX_LOGIT
from carfluent_ros.learning.models.signals.timers import (
    advance_timer,
    occurred_within,
    restart_timer,
)

MIN_BRAKE_HEIGHT_PX = 30
"""On a smaller vehicle, the centre stop lamp is less than a pixel high."""
_MIN_REAR_PROBABILITY = 0.2
_DEFAULT_INTERVAL_S = 0.3
_CONFIDENT_INTERVAL_S = 0.6
_SMALL_VEHICLE_INTERVAL_S = 1.5
_CONFIDENT_LOGIT = 3.0
_TRANSITION_LOGIT = -1.0


class BrakeGate(NamedTuple):
    """All fields are (N,)."""

    needs_network: Tensor
    timer: Tensor
    """Restarted when the network runs."""
    cached_logit: Tensor
    """The brake logit of a row on which the network does not run."""


def update_brake_gate(
    *,
    previous_timer: Tensor,
    previous_logit: Tensor,
    vehicle_logits: Tensor,
    view_probabilities: Tensor,
    box: Tensor,
    elapsed: Tensor,
) -> BrakeGate:
    """Decide on which rows the brake network runs: at intervals, and at every brake transition.

    Args:
        previous_timer: (N,) `BrakeGate.timer` of the previous run; 0 on the first.
        previous_logit: (N,) `select_brake_logit` of the previous run; 0 on the first.
        vehicle_logits: (N, 3) from the lamp network, in the order of `VEHICLE_LOGITS`.
        view_probabilities: (N, V).
        box: (N, 4) in pixels.
        elapsed: (N,) seconds.
    """
    braking, brake_rise, brake_fall = vehicle_logits.split(1, dim=1)
    _, top, _, bottom = box.split(1, dim=1)
    logit = previous_logit.view(-1, 1)
    agreement = torch.maximum(torch.minimum(braking, logit), -torch.maximum(braking, logit))
    interval = torch.where(agreement > _CONFIDENT_LOGIT, _CONFIDENT_INTERVAL_S, _DEFAULT_INTERVAL_S)
    interval = interval * (torch.maximum(brake_rise, brake_fall) <= _TRANSITION_LOGIT).float()
    interval = torch.where(bottom - top < MIN_BRAKE_HEIGHT_PX, _SMALL_VEHICLE_INTERVAL_S, interval)
    is_rear = (compute_facing(view_probabilities)[:, :1] >= _MIN_REAR_PROBABILITY).float()
    timer = advance_timer(previous_timer, elapsed).view(-1, 1)
    needs_network = is_rear * (1 - occurred_within(timer, interval))
    return BrakeGate(
        needs_network=needs_network.view(-1),
        timer=restart_timer(timer * is_rear, needs_network).view(-1),
        cached_logit=(is_rear * logit + (is_rear - 1) * MAX_LOGIT).view(-1),
    )


def select_brake_logit(
    needs_network: Tensor, network_logit: Tensor, cached_logit: Tensor
) -> Tensor:
    """Return the current logit (N,). `network_logit` (N, 1) is read only where the network ran."""
    return torch.where(needs_network > 0.5, network_logit.view(-1), cached_logit)
