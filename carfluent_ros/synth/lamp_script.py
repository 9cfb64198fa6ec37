"""Random stories for a vehicle's lamps, and for all that could pass for them. Needs no Blender."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from carfluent_ros.arrays import Floats, Indices, Mask
from carfluent_ros.synth.compose import log_uniform

OFF, LEFT, RIGHT, HAZARD = range(4)
NORMAL, STRONG = 1, 2
SEGMENTS = 3
"""Of a sequential indicator."""


class Light(IntEnum):
    """What can shine on a patch. An indicator takes `SEGMENTS` places."""

    AMBER_LEFT = 0
    AMBER_RIGHT = SEGMENTS
    NEIGHBOUR = 2 * SEGMENTS
    STOP_LEFT = 7
    STOP_RIGHT = 8
    CENTRE_STOP = 9
    TAIL = 10
    DIMMING = 11
    """Takes away the light of the real tail lamps."""
    REFLECTION = 12
    GLINT = 13


@dataclass(frozen=True)
class LampScript:
    levels: Floats
    """(frames, lights), about 1 while lit."""
    blinker: Indices
    brake: Indices


def invent_lamps(
    rng: np.random.Generator, times: Floats, *, signals: bool, brakes: bool, tail_lamps: bool
) -> LampScript:
    """`signals` and `brakes` say whether the vehicle may be given them."""
    levels = np.zeros((len(times), max(Light) + 1), np.float32)
    lag = rng.choice([0.004, rng.uniform(0.02, 0.1)])
    brake = (
        _brake(rng, times, levels) if brakes and rng.random() < 0.45 else np.zeros(len(times), int)
    )
    blinker = np.zeros(len(times), int)
    if signals and rng.random() < 0.55:
        blinker = _signal(rng, times, levels, red=brakes and rng.random() < 0.3)
    if not (brake == STRONG).any():
        _slow_down(levels, times, lag)
    levels[:, Light.TAIL] = tail_lamps
    _distract(rng, times, levels, idle=not (brake.any() or blinker.any()))
    _waver(rng, levels)
    return LampScript(levels, blinker, brake)


def _phase(rng: np.random.Generator, times: Floats, period: float) -> Floats:
    return np.asarray((times / period + rng.random()) % 1)


def _brake(rng: np.random.Generator, times: Floats, levels: Floats) -> Indices:
    spans = np.exp(rng.uniform(np.log(0.3), np.log(rng.choice([2, 12, 12])), 24))
    pressed = (np.cumsum(spans) - rng.uniform(0, 2)).searchsorted(times) % 2 == rng.integers(2)
    state, lit = pressed.astype(int), pressed
    if rng.random() < 0.08:  # UN Regulation 48 asks for 4 ± 1 Hz.
        start = rng.uniform(-1, times[-1] - 1)
        hard = (times > start) & (times < start + rng.uniform(1.2, 4))
        state[hard] = STRONG
        lit = np.where(hard, (times - start) * rng.uniform(3.3, 4.8) % 1 < 0.5, pressed)
    working = np.array([1, 1, rng.random() < 0.7])
    if rng.random() < 0.1:
        working[rng.integers(2)] = 0
    levels[:, Light.STOP_LEFT : Light.CENTRE_STOP + 1] = lit[:, None] * working
    return np.asarray(state)


def _signal(rng: np.random.Generator, times: Floats, levels: Floats, *, red: bool) -> Indices:
    """A lone flash is no signal, and is common, so it takes a second flash to be sure."""
    # Indicators flash at 1 to 2 Hz by law, and about twice as fast with a failed bulb.
    period = rng.uniform(0.3, 0.5) if rng.random() < 0.1 else rng.uniform(0.5, 1.05)
    state = rng.choice([LEFT, RIGHT, HAZARD], p=(0.48, 0.48, 0.04) if red else (0.39, 0.39, 0.22))
    flashes = 1 if rng.random() < 0.36 else rng.integers(2, 14)
    start = rng.uniform(-0.3 * period if flashes == 1 else -1.5, max(times[-1] - 1.5, 0))
    count, duty = (times - start) / period, rng.uniform(0.36, 0.66)
    during: Mask = (count >= 0) & (count < flashes)
    sweep = np.arange(SEGMENTS) * 0.07 / period * (rng.random() < 0.15)
    lit = during[:, None] & (count[:, None] % 1 >= sweep) & (count[:, None] % 1 < duty)
    for side, amber, stop in (
        (LEFT, Light.AMBER_LEFT, Light.STOP_LEFT),
        (RIGHT, Light.AMBER_RIGHT, Light.STOP_RIGHT),
    ):
        if state in (side, HAZARD) and red:
            levels[during, stop] = lit[during, 0]
        elif state in (side, HAZARD):
            levels[:, amber : amber + SEGMENTS] = lit
    return np.asarray(state * during * (flashes > 1))


def _slow_down(levels: Floats, times: Floats, lag: float) -> None:
    """A bulb takes its time, where an LED doesn't."""
    for frame, kept in enumerate(np.exp(-np.diff(times) / lag).tolist(), start=1):
        levels[frame] += kept * (levels[frame - 1] - levels[frame])


def _waver(rng: np.random.Generator, levels: Floats) -> None:
    """No lamp is steady from a car that bumps along, and the sun may strike an unlit lens."""
    amount, sunlit = log_uniform(rng, 0.02, 0.15), rng.uniform(0, 1.5) * (rng.random() < 0.3)
    swell = np.exp(amount * rng.normal(size=len(levels)))
    levels *= swell[:, None]
    levels[:, Light.DIMMING] += 1 - swell * (1 + sunlit * (not levels[:, Light.DIMMING].any()))


def _distract(rng: np.random.Generator, times: Floats, levels: Floats, *, idle: bool) -> None:
    for light, chance in ((Light.NEIGHBOUR, 0.05), (Light.REFLECTION, 0.1)):
        if rng.random() < chance:
            levels[:, light] = _phase(rng, times, rng.uniform(0.5, 1)) < 0.5
    if rng.random() < 0.12:
        levels[:, Light.GLINT] = _phase(rng, times, log_uniform(rng, 0.3, 2)) < rng.uniform(
            0.1, 0.5
        )
    if idle and rng.random() < 0.15:  # Amber running lamps.
        levels[:, : Light.NEIGHBOUR] = 1
    if idle and rng.random() < 0.35:  # A dimmed LED, beating against the camera's frames.
        wave = np.sin(2 * np.pi * _phase(rng, times, log_uniform(rng, 0.15, 2)))
        dark = np.clip(0.5 + wave * rng.choice([0.5, 20]), 0, 1) * rng.uniform(0.5, 1)
        levels[:, Light.TAIL], levels[:, Light.DIMMING] = 1 - dark, dark
