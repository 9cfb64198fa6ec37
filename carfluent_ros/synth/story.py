"""A drive in which one fluent can be seen, and what the car does in each frame of it."""

import math
from dataclasses import dataclass

import numpy as np

from carfluent_ros.arrays import Floats
from carfluent_ros.errors import InputError
from carfluent_ros.ops import boxes
from carfluent_ros.synth.traffic import Act, Camera, Drive, in_traffic, past_a_parked_car
from carfluent_ros.vocabulary import DOORS, MANOEUVRES, PANEL_FLUENTS, Fluent, Motion, Part

_TRIES = 3000
_SIGNALS = {1: Fluent.BLINKER_LEFT, -1: Fluent.BLINKER_RIGHT}
_FACING = {Part.HOOD: (0, 1), Part.TRUNK: (0, -1)}
_LEAST_HEIGHT = {True: 1 / 21, False: 1 / 30}
"""As shares of the image's width, for a parked car and for one in traffic."""


@dataclass(frozen=True)
class Story:
    drive: Drive
    camera: Camera
    boxes: Floats
    """(n, 4): the other car's in each frame."""
    signal: Act | None
    """Its blinker or hazards."""
    opened: dict[Part, Floats]
    """The fraction of its travel in each frame, for the panels that are ever open."""


def invent(
    rng: np.random.Generator,
    fluent: Fluent | None,
    shape: Floats,
    panels: list[Part],
    *,
    size: tuple[int, int],
    fps: int,
) -> Story:
    """Draw drives until the car, whose points are `shape`, is in plain sight while it acts."""
    parked = fluent in PANEL_FLUENTS or (fluent is None and rng.random() < 0.6)
    for _ in range(_TRIES):
        act = _timed(rng, fluent, parked=parked)
        times = np.arange(0, act.end + 0.7, 1 / fps)
        if parked:
            drive = past_a_parked_car(rng, times, act, speed=rng.uniform(1.5, 7))
        else:
            drive = in_traffic(rng, times, act)
        camera = Camera.mounted(rng, drive, size)
        seen = camera.boxes(drive.other, shape)
        last = act.end - (act.end - act.start) / 3 * (fluent in MANOEUVRES)
        during = (times > act.start - 0.7) & (times < last + 0.2)
        inside = boxes.compute_ioa(seen[during], np.array([0, 0, *size])) > 0.97
        tall = boxes.get_sizes(seen[during])[:, 1] > _LEAST_HEIGHT[parked] * size[0]
        eyes = camera.eyes(drive.other)[during]
        if inside.all() and tall.all() and _shows(fluent, eyes):
            opened = _opened(rng, times, act, panels) if parked else {}
            return Story(drive, camera, seen, _signal(rng, act), opened)
    raise InputError(f"found no drive that shows {fluent}; check that the car is in metres")


def _timed(rng: np.random.Generator, fluent: Fluent | None, *, parked: bool) -> Act:
    start = rng.uniform(1, 1.6)
    return Act(fluent, start, start + (rng.uniform(0.7, 1.8) if parked else rng.uniform(2.6, 4.4)))


def _shows(fluent: Fluent | None, eyes: Floats) -> bool:
    """Whether the car's own body leaves the panel or the lamps in sight of `eyes` (n, 3)."""
    towards = eyes[:, :2] / np.linalg.norm(eyes[:, :2], axis=1, keepdims=True)
    if fluent in PANEL_FLUENTS:
        part = PANEL_FLUENTS[fluent][0]
        if part in DOORS:
            return bool((eyes[:, 0] * (-1 if part.endswith("left") else 1) > 1.2).all())
        return bool((towards @ _FACING[part] > -0.1).all())
    if fluent is None or fluent in MANOEUVRES:
        return True
    lengthways = -towards[:, 1] if fluent is Fluent.BRAKE else np.abs(towards[:, 1])
    return bool((lengthways > math.cos(math.radians(40))).all())


def _signal(rng: np.random.Generator, act: Act) -> Act | None:
    if act.fluent in (*_SIGNALS.values(), Fluent.HAZARD):
        return act
    if act.fluent in MANOEUVRES and rng.random() < 0.5:
        return Act(_SIGNALS[act.side], act.start - rng.uniform(0, 0.9), act.end)
    return None


def _opened(
    rng: np.random.Generator, times: Floats, act: Act, panels: list[Part]
) -> dict[Part, Floats]:
    """The panel that swings, and now and then another that stands open throughout."""
    opened: dict[Part, Floats] = {}
    if rng.random() < (0.12 if act.fluent else 0.5):
        opened[panels[rng.integers(len(panels))]] = np.full(len(times), rng.uniform(0.6, 1))
    if act.fluent in PANEL_FLUENTS:
        part, motion = PANEL_FLUENTS[act.fluent]
        way = act.progress(times)
        opened[part] = rng.uniform(0.65, 1.05) * (way if motion is Motion.OPENING else 1 - way)
    return opened
