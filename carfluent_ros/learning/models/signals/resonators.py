"""A bank of damped complex resonators (a sliding DFT) that measures periodic flashing."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

# Indicators flash at 1 to 2 Hz by law, and about twice as fast with a failed bulb.
FREQUENCIES_HZ = (0.95, 1.15, 1.35, 1.55, 1.75, 2.0, 2.4, 2.85, 3.3)
TIME_CONSTANTS_S = (0.7, 2.0)
RESONATOR_COUNT = len(TIME_CONSTANTS_S) * len(FREQUENCIES_HZ)
DENORMAL_GUARD = 1e-9
"""Added to a decaying state, which would otherwise reach slow denormal numbers."""

_ANGULAR_FREQUENCIES = 2 * math.pi * torch.tensor(FREQUENCIES_HZ * len(TIME_CONSTANTS_S))
_DECAY_RATES = -1 / torch.tensor(TIME_CONSTANTS_S).repeat_interleave(len(FREQUENCIES_HZ))


class Phasors(NamedTuple):
    """The state of the bank. Both parts are (N, signals * RESONATOR_COUNT, cells)."""

    real: Tensor
    imaginary: Tensor


def update_resonators(phasors: Phasors, changes: Tensor, elapsed: Tensor) -> tuple[Phasors, Tensor]:
    """Advance `phasors` by `elapsed` (N,) seconds and add `changes` (N, signals, cells).

    Returns:
        The new phasors, and the squared amplitudes (N, signals * 2, cells) at the strongest
        frequency, with the short and the long time constant. A single step has the amplitude of
        its change, and every further step that is in phase adds to it.
    """
    signal_count = int(changes.shape[1])
    cell_count = int(changes.shape[2])
    elapsed = elapsed.view(-1, 1)
    decay = (elapsed * _DECAY_RATES).exp()
    angle = elapsed * _ANGULAR_FREQUENCIES
    cosine = (decay * angle.cos()).view(-1, 1, RESONATOR_COUNT, 1)
    sine = (decay * angle.sin()).view(-1, 1, RESONATOR_COUNT, 1)
    old_real = phasors.real.view(-1, signal_count, RESONATOR_COUNT, cell_count)
    old_imaginary = phasors.imaginary.view(-1, signal_count, RESONATOR_COUNT, cell_count)
    real = cosine * old_real - sine * old_imaginary + (changes + DENORMAL_GUARD)[:, :, None]
    imaginary = sine * old_real + cosine * old_imaginary
    power = (real * real + imaginary * imaginary).view(
        -1, signal_count * len(TIME_CONSTANTS_S), len(FREQUENCIES_HZ), cell_count
    )
    state_shape = (-1, signal_count * RESONATOR_COUNT, cell_count)
    return Phasors(real.view(state_shape), imaginary.view(state_shape)), power.amax(2)
