"""Manoeuvres to learn from: simulated drives, measured with a real pipeline's kinds of error."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.special import softmax
from torch import Tensor

from carfluent_ros.arrays import Floats, Indices
from carfluent_ros.learning.fluents.sequences import Episode
from carfluent_ros.learning.fluents.tracks import SeenTrack
from carfluent_ros.learning.models.headings import VIEW_AZIMUTHS
from carfluent_ros.learning.models.manoeuvre_features import (
    build_kinematic_sample,
    compute_manoeuvre_features,
    measure_kinematics,
)
from carfluent_ros.ops import boxes
from carfluent_ros.synth.compose import log_uniform
from carfluent_ros.synth.traffic import (
    Act,
    Camera,
    Drive,
    Way,
    in_traffic,
    past_a_parked_car,
    standing,
    wobble,
)
from carfluent_ros.vocabulary import MANOEUVRES, SIGNALS

_SIZE = (1280, 720)
_MIN_INTERVAL_S = 0.15
"""Of the manoeuvres stage."""
_SECONDS, _LEAST_STEPS = 10.0, 8
_ODDS = (0.6, 0.12, 0.12, 0.08, 0.08)
_UNDER_WAY, _USUAL_CHANGE_S = 0.28, 5.5
_BLINKER_DELAY_S = 0.8
_OBSERVED_INPUTS = (
    "box",
    "image_size",
    "patch_box",
    "view_probabilities",
    "lamp_boxes",
    "lamp_visible",
    "occluded_fraction",
    "ego_motion",
)


def simulated(rng: np.random.Generator) -> Episode:
    while True:
        times = np.arange(0, _SECONDS, rng.uniform(_MIN_INTERVAL_S, 0.25))
        state, start = rng.choice(len(_ODDS), p=_ODDS), rng.uniform(-0.8, 6)
        act = Act(
            (None, *MANOEUVRES)[state],
            start,
            start + (rng.uniform(3, 8) if state < 3 else rng.uniform(2.2, 5)),
        )
        if not state and rng.random() < 0.3:
            drive = past_a_parked_car(rng, times, act, speed=rng.uniform(0, 16))
        else:
            drive = in_traffic(rng, times, act)
        drive, camera = _filmed(rng, drive)
        shape = _shape(rng)
        box = np.nan_to_num(camera.boxes(drive.other, shape))
        seen = (boxes.compute_ioa(box, np.array([0, 0, *_SIZE])) > 0.4) & (
            boxes.get_sizes(box)[:, 1] > 24
        )
        frames = np.flatnonzero(seen)
        frames = frames[frames - np.arange(len(frames)) == frames[:1].sum()]
        if len(frames) >= _LEAST_STEPS:
            samples = _measured(rng, drive, camera, shape, box)
            states = state * ((times > act.start) & (times < act.end))
            visible = {name: values[frames] for name, values in samples.items()}
            return _episode(visible, times[frames], states[frames])


def _to_tensors(arrays: Mapping[str, ArrayLike]) -> dict[str, Tensor]:
    return {name: torch.from_numpy(np.array(values, np.float32)) for name, values in arrays.items()}


def _episode(samples: dict[str, Tensor], stamps: Floats, states: Indices) -> Episode:
    """`samples` holds one kinematic sample per row, at `stamps`."""
    features = compute_manoeuvre_features(
        {name: values[1:] for name, values in samples.items()},
        {name: values[:-1] for name, values in samples.items()},
        torch.from_numpy(np.diff(stamps)).float()[:, None],
    )
    episode = Episode.timed(features.numpy(), states[1:, None], stamps[1:])
    # At first a lane change is no different from a bend or a weave, so it counts only later.
    changing = (episode.states == 1) | (episode.states == 2)
    length = episode.ages.max() if states[-1] == 0 else _USUAL_CHANGE_S
    episode.states[changing & (episode.ages < _UNDER_WAY * length) & (states[0] == 0)] = 0
    return episode


def _shape(rng: np.random.Generator) -> Floats:
    """The corners of a car's body and cabin, or of a truck."""
    width, length, height = rng.uniform((1.65, 3.7, 1.35), (1.95, 5, 1.9))
    cabin = 0.75, 0.5
    if rng.random() < 0.12:
        (width, length, height), cabin = rng.uniform((1.9, 5, 2.2), (2.5, 11, 3.6)), (1, 1)
    corners = np.array([(x, y, 0) for x in (-0.5, 0.5) for y in (-0.5, 0.5)]) * (width, length, 0)
    return np.vstack(
        [
            corners * (1, 0.7, 1),
            corners * (0.95, 0.95, 1) + (0, 0, 0.6 * height),
            corners * (*cabin, 1) + (0, 0, height),
        ]
    )


def _filmed(rng: np.random.Generator, drive: Drive) -> tuple[Drive, Camera]:
    """Mostly through the windscreen; sometimes from a pole, or to the side or the back."""
    kind, times = rng.random(), drive.times
    if kind < 0.1:
        aim = drive.other.places[min(times.searchsorted(drive.act.start + 1), len(times) - 1)]
        heading, distance = rng.choice([0, math.pi]) + rng.normal(0, 0.5), rng.uniform(12, 35)
        place = aim + distance * np.array([math.sin(heading), -math.cos(heading)])
        drive = replace(
            drive, own=standing(times, place[0], place[1], heading + rng.normal(0, 0.2))
        )
        camera, height = Camera.mounted(rng, drive, _SIZE), rng.uniform(1.3, 10)
        return drive, replace(
            camera, height=height, centres=camera.centres - (0, camera.focal * height / distance)
        )
    camera = Camera.mounted(rng, drive, _SIZE)
    turned = rng.choice([-1.5, -0.8, 0.8, 1.5, math.pi]) * (kind < 0.22) + rng.normal(0, 0.03)
    way = Way(camera.way.places, camera.way.headings + turned)
    return drive, replace(camera, way=way, focal=camera.focal * rng.uniform(0.7, 1.25))


def _measured(
    rng: np.random.Generator, drive: Drive, camera: Camera, shape: Floats, box: Floats
) -> dict[str, Tensor]:
    times, count = drive.times, len(drive.times)
    step = times[1]

    def noise(seconds: float) -> Floats:
        return wobble(rng, count, seconds / step)

    extent, hidden = np.tile(boxes.get_sizes(box), 2), np.zeros(count)
    slow, quick = log_uniform(rng, 0.008, 0.05), log_uniform(rng, 0.004, 0.025)
    box = box + extent * (
        slow * np.column_stack([noise(0.7) for _ in range(4)]) + quick * rng.normal(size=box.shape)
    )
    if rng.random() < 0.25:  # Something nearer cuts into its box, or a neighbour is taken in.
        hidden, side = np.clip(0.3 * noise(1.5), 0, 0.6), rng.choice([0, 2])
        box[:, side] += hidden * extent[:, 0] * (1 - side) * rng.uniform(-0.4, 1)
    if rng.random() < 0.2:  # The track jumps, or a passer-by drags it along.
        box += extent * rng.normal(0, 0.13, 4) * (noise(0.6) > 1)[:, None]
    eyes = camera.eyes(drive.other)
    azimuth = np.arctan2(-eyes[:, 0], eyes[:, 1]) + log_uniform(rng, 0.06, 0.35) * noise(1)
    azimuth += math.pi * (rng.random() < 0.06) * (noise(1.5) > 0.5)
    # The graph calls a car's view its back or its front well beyond 22°, and is slow to give it up.
    azimuth -= rng.uniform(0, 0.35) * np.sin(2 * azimuth)
    late = np.maximum(np.arange(count) - rng.integers(5), 0)
    views = softmax(rng.uniform(15, 60) * np.cos(azimuth[late, None] - VIEW_AZIMUTHS), axis=1)
    face = _face(camera, drive.other, shape, box) + log_uniform(rng, 0.008, 0.05) * np.column_stack(
        [noise(0.4), noise(0.4)]
    )
    face *= (np.abs(np.cos(azimuth)) > rng.uniform(0.3, 0.75))[:, None] * (
        noise(1) < rng.uniform(-0.5, 4)
    )[:, None]
    focus, pan, expansion, speed, known = _ego(rng, drive, camera)
    inputs = {
        "box": box,
        "image_size": np.tile(_SIZE, (count, 1)),
        "view_probabilities": views,
        "ego_motion": np.column_stack([pan, focus, expansion, speed, known]),
        "occluded_fraction": hidden * (rng.random() < 0.8),
        "blinker_probabilities": _blinkers(rng, drive),
    }
    return build_kinematic_sample(_to_tensors(inputs), *torch.from_numpy(face).float().split(1, 1))


def _face(camera: Camera, way: Way, shape: Floats, box: Floats) -> Floats:
    corners = camera.project(way.to_world(shape[4:8] * (0.8, 1, 1)))[..., 0]
    pair = np.where(camera.eyes(way)[:, 1:2] < 0, corners[:, ::2], corners[:, 1::2])
    across = np.nan_to_num(pair - box[:, :1]) / np.maximum(box[:, 2:3] - box[:, :1], 1)
    return np.column_stack([across.mean(axis=1) - 0.5, np.ptp(across, axis=1)])


def _ego(
    rng: np.random.Generator, drive: Drive, camera: Camera
) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    """The focus, pan, expansion and speed, and whether they are known."""
    times, focal = drive.times, camera.focal / _SIZE[0]
    slow, quick = (wobble(rng, len(times), seconds / times[1]) for seconds in (2, 0.2))
    askew = float(camera.way.headings[0] - drive.own.headings[0])
    speed = np.linalg.norm(np.gradient(drive.own.places, times, axis=0), axis=1)
    sweep = (
        speed
        / log_uniform(rng, 10, 300)
        * np.exp(0.3 * np.roll(slow, 9) + 0.25 * rng.normal(size=len(times)))
    )
    focus = np.array([focal * math.tan(askew), (camera.centres[0, 1] - _SIZE[1] / 2) / _SIZE[0]])
    found = (speed.mean() > 1) * -np.expm1(-(times + rng.choice([0, 5])) / log_uniform(rng, 0.2, 4))
    focus = found[:, None] * (
        np.clip(focus, -0.25, 0.25) + rng.normal(0, (0.012, 0.025)) + 0.004 * slow[:, None]
    )
    pan, known = focal * np.gradient(camera.way.headings, times), np.ones(len(times))
    if rng.random() < 0.2:
        return focus, pan * rng.uniform(0.8, 1.25), sweep * math.cos(askew), speed, known
    error = (
        log_uniform(rng, 0.0005, 0.006)
        * min(0.2 + speed.mean() / 5, 1)
        * (quick + 0.7 * slow[::-1])
    )
    known = 1.0 * (np.roll(slow, 20) < rng.choice([9, 0.5], p=(0.9, 0.1)))
    pan = (
        pan * rng.uniform(0.75, 1.05) + error + focal * sweep * math.sin(askew) * (abs(askew) > 0.3)
    )
    return focus, pan * known, sweep * math.cos(askew) * known, -np.ones(len(times)), known


def _blinkers(rng: np.random.Generator, drive: Drive) -> Floats:
    """Some signal and stay, and many go without."""
    act, chances = drive.act, np.zeros((len(drive.times), 2))
    if rng.random() < (0.55 if act.side else 0.1):
        start = act.start - rng.uniform(-0.5, 3)
        end = max(act.start + rng.uniform(-0.1, 1.1) * (act.end - act.start), start + 2)
        side = rng.integers(2) if not act.side or rng.random() < 0.02 else int(act.side < 0)
        chances[:, side] = np.interp(
            drive.times,
            start + np.array([0, 0.1, _BLINKER_DELAY_S, 1, end - start, end - start + 0.6]),
            [0, 0.4, 0.5, 1, 1, 0],
        )
    return chances


def recorded(track: SeenTrack, rng: np.random.Generator) -> Episode:
    """A stretch of a real or rendered track. Its labels stand in for its blinker."""
    stamps = track.stamps
    chosen = [int(rng.integers(max(len(stamps) - 60, 2)))]
    while len(chosen) < _SECONDS / _MIN_INTERVAL_S and (
        after := int(stamps.searchsorted(stamps[chosen[-1]] + _MIN_INTERVAL_S))
    ) < len(stamps):
        chosen.append(after)
    chosen = chosen if len(chosen) > 1 else [0, len(stamps) - 1]
    signals = track.states(SIGNALS, stamps[chosen] - _BLINKER_DELAY_S) * (rng.random() < 0.7)
    observations = [track.observations[index] for index in chosen]
    inputs = {name: [getattr(each, name) for each in observations] for name in _OBSERVED_INPUTS}
    blinkers = {"blinker_probabilities": np.column_stack([signals == 1, signals == 2])}
    samples = measure_kinematics(_to_tensors(inputs) | _to_tensors(blinkers))
    return _episode(samples, stamps[chosen], track.states(MANOEUVRES, stamps[chosen]))
