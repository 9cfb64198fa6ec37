"""The rules from the classifier's outputs to active fluents and to blinker and brake states.

`off` is a claim that needs evidence. Without it, the state is `unknown`.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from carfluent_ros.learning.models.hysteresis import TIME_EPSILON_S, update_trigger
from carfluent_ros.learning.models.signals.brake_gate import MIN_BRAKE_HEIGHT_PX
from carfluent_ros.learning.models.signals.features import SignalEvidence
from carfluent_ros.learning.models.signals.timers import (
    advance_timer,
    occurred_within,
    restart_timer,
)
from carfluent_ros.vocabulary import Blinker, Brake

_MAX_FRAME_GAP_S = 0.26
"""A longer gap between frames could hide a flash."""
_MAX_FLASH_PERIOD_S = 1.1
_FLASH_VALIDITY_S = 0.5
"""A blinker can start for this long after a detected flash."""
_BLINKER_START_THRESHOLD = 0.8
_BRIGHT_BLINKER_START_THRESHOLD = 0.5
"""At night, the bloom of a bright indicator spreads past the box, like another vehicle's."""
_BLINKER_STOP_THRESHOLD = 0.15
_MAX_BLINKER_PROBABILITY_WHEN_OFF = 0.25
_MAX_BLINKER_PROBABILITY_WHEN_SETTLED = 0.2
"""Most first flashes exceed it."""
_BRAKE_START_THRESHOLD = 0.85
_BRAKE_STOP_THRESHOLD = 0.15
_ONE_SIDED_CEILING = 0.6 - 1e-7  # The nearest float32 to 0.6 is greater than 0.6.
_ONE_SIDED_CEILINGS = torch.tensor([_ONE_SIDED_CEILING, _ONE_SIDED_CEILING, 1.0])
"""With the other side hidden, a blinker may be half of the hazard lights."""

_BLINKER_INDEX = {state: float(index) for index, state in enumerate(Blinker)}
_BRAKE_INDEX = {state: float(index) for index, state in enumerate(Brake)}
_ACTIVE_BLINKER_INDICES = torch.tensor(
    [_BLINKER_INDEX[state] for state in (Blinker.LEFT, Blinker.RIGHT, Blinker.HAZARD)]
)


class BlinkerMemory(NamedTuple):
    active_blinkers: Tensor
    """(N, 3) flags, in the order of `SIGNALS`."""
    flash_timers: Tensor
    """(N, 4), restarted by the flags of `detect_flashes`."""
    is_observed: Tensor
    """(N, 1): whether a flash on either side would have been visible in the last frame."""
    observed_duration: Tensor
    """(N, 1): for how many seconds that has held."""


class Decision(NamedTuple):
    """The outputs for K fluents: the three of `SIGNALS`, or the brake."""

    probabilities: Tensor
    """(N, K); -1 for a brake whose state is unknown."""
    active: Tensor
    """(N, K) flags."""
    is_observable: Tensor
    state: Tensor
    """An index into `Blinker` or `Brake`."""
    confidence: Tensor
    is_settled: Tensor
    """Whether no start or end is imminent, and no blinker is on. These four are (N, 1)."""


def decide_blinker(
    probabilities: Tensor, evidence: SignalEvidence, memory: BlinkerMemory, elapsed: Tensor
) -> tuple[Decision, BlinkerMemory]:
    """Return the blinker's outputs and the next memory.

    Args:
        probabilities: (N, 4) from the classifier: off, then `SIGNALS`.
        evidence: Of this frame.
        memory: Returned by the previous run; zeros on the first.
        elapsed: (N, 1) seconds.
    """
    off_probability, signal_probabilities = probabilities.split([1, 3], dim=1)
    both_visible = (evidence.visible_fractions.amin(1, keepdim=True) > 0.5).float()
    is_usable = evidence.has_colour * (elapsed <= _MAX_FRAME_GAP_S).float()
    is_observed = is_usable * both_visible
    observed_duration = is_observed * memory.is_observed * (memory.observed_duration + elapsed)
    observed_duration = observed_duration.clamp(max=_MAX_FLASH_PERIOD_S)
    is_observable = (observed_duration >= _MAX_FLASH_PERIOD_S - TIME_EPSILON_S).float()

    timers = restart_timer(advance_timer(memory.flash_timers, elapsed), evidence.flashes)
    left, right, bright_left, bright_right = timers.split(1, dim=1)
    signal_timers = torch.cat([left, right, torch.minimum(left, right)], dim=1)
    bright_timers = torch.cat([bright_left, bright_right, 0 * left], dim=1)
    is_bright = occurred_within(bright_timers, _FLASH_VALIDITY_S) * both_visible
    # At a low frame rate, one dropped frame can contain a whole flash.
    keeps_flashing = occurred_within(signal_timers, _MAX_FLASH_PERIOD_S)
    active = update_trigger(
        memory.active_blinkers,
        signal_probabilities,
        start_threshold=_BLINKER_START_THRESHOLD
        + is_bright * (_BRIGHT_BLINKER_START_THRESHOLD - _BLINKER_START_THRESHOLD),
        stop_threshold=_BLINKER_STOP_THRESHOLD,
        may_start=is_usable * occurred_within(signal_timers, _FLASH_VALIDITY_S),
        may_stop=1 - keeps_flashing * (off_probability > 0.5).float(),
    )

    capped = torch.minimum(signal_probabilities, torch.maximum(both_visible, _ONE_SIDED_CEILINGS))
    active_state = (active * _ACTIVE_BLINKER_INDICES).sum(1, keepdim=True)
    is_off = (
        is_observable
        * (active_state < 0.5).float()
        * (signal_probabilities.amax(1, keepdim=True) <= _MAX_BLINKER_PROBABILITY_WHEN_OFF).float()
        * (off_probability > 0.5).float()
    )
    decision = Decision(
        probabilities=capped,
        active=active,
        is_observable=is_observable,
        state=active_state + is_off * _BLINKER_INDEX[Blinker.OFF],
        confidence=(active * capped).sum(1, keepdim=True) + is_off * off_probability,
        is_settled=(off_probability > 1 - _MAX_BLINKER_PROBABILITY_WHEN_SETTLED).float(),
    )
    return decision, BlinkerMemory(active, timers, is_observed, observed_duration)


def decide_brake(probabilities: Tensor, evidence: SignalEvidence, was_active: Tensor) -> Decision:
    """Return the brake's outputs.

    Args:
        probabilities: (N, 3) from the classifier: off, normal and strong.
        evidence: Of this frame.
        was_active: (N, 1) `Decision.active` of the previous run; zeros on the first.
    """
    _, normal, strong = probabilities.split(1, dim=1)
    probability = normal + strong
    is_observable = (
        evidence.has_colour
        * (evidence.visible_fractions.amax(1, keepdim=True) > 0.5).float()
        * (evidence.rear_probability > 0.5).float()
        * (evidence.height >= MIN_BRAKE_HEIGHT_PX).float()
    )
    active = update_trigger(
        was_active,
        probability,
        start_threshold=_BRAKE_START_THRESHOLD,
        stop_threshold=_BRAKE_STOP_THRESHOLD,
        may_start=is_observable,
    )
    is_off = is_observable * (1 - active) * (probability < 0.5).float()
    is_known = active + is_off
    active_state = torch.where(
        strong > normal, _BRAKE_INDEX[Brake.STRONG], _BRAKE_INDEX[Brake.NORMAL]
    )
    return Decision(
        probabilities=is_known * probability + (is_known - 1),
        active=active,
        is_observable=is_observable,
        state=active * active_state + is_off * _BRAKE_INDEX[Brake.OFF],
        confidence=active * probability + is_off * (1 - probability),
        is_settled=1 - is_observable * (active - (probability > 0.5).float()).abs(),
    )
