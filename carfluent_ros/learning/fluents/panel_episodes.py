"""Training sequences for the panel GRU, from the parses of labelled tracks."""

import numpy as np
import torch
from torch import Tensor

from carfluent_ros.arrays import Floats
from carfluent_ros.errors import InputError
from carfluent_ros.learning.fluents.sequences import UNKNOWN, Draw, Episode, mixed, noisy
from carfluent_ros.learning.fluents.tracks import SeenTrack
from carfluent_ros.learning.models.panels.features import (
    PANEL_SPEC,
    compute_panel_features,
    measure_panels,
)
from carfluent_ros.pipeline import TrackObservation
from carfluent_ros.vocabulary import ACTIVE, INACTIVE, OCCLUDED, PANEL_FLUENTS, PANELS, Motion

_BEFORE_AJAR_S, _AFTER_SWING_S = 0.1, 0.25
_MOST_PARSES = 40
_OPEN_MARGIN = PANEL_SPEC.features.index("open_margin")
_CUE_NOISE = 0.15
"""There are only some hundred swings to learn from."""


def panel_mix(real: list[SeenTrack], rendered: list[SeenTrack], rng: np.random.Generator) -> Draw:
    """Most panels are plainly shut, so swings and whatever looks like one are drawn more often."""
    in_renders = [
        each for track in rendered for _ in range(5) for each in _panel_episodes(track, rng)
    ]
    in_real = [
        each
        for track in real
        for _ in range(2 + len(track.observations) // 40)
        for each in _panel_episodes(track, rng)
    ]
    swings = [each for each in in_renders + in_real if (each.states > 0).any()]
    if not swings:
        raise InputError("no panel was seen to swing; give --drives, or leave out that --stage")

    def look_alikes(episodes: list[Episode]) -> list[Episode]:
        return [
            each
            for each in episodes
            if each.cues[:, _OPEN_MARGIN].max() > -0.5 and each.states.max() < 1
        ]

    draw = mixed(
        (0.13, swings),
        (0.37, look_alikes(in_renders)),
        (0.3, look_alikes(in_real)),
        (0.2, in_renders + in_real),
    )
    return noisy(draw, _CUE_NOISE)


def _panel_episodes(track: SeenTrack, rng: np.random.Generator) -> list[Episode]:
    """One for each panel, from a stretch of a track's parses. Some are left out at random."""
    parsed = [each for each in track.observations if each.parse is not None]
    # A parse's flow spans the time since the parse before it, even if that one is left out.
    flow_intervals = np.diff([each.stamp for each in parsed], prepend=0)
    indices = np.arange(len(parsed))
    indices = indices[rng.integers(max(len(parsed) - _MOST_PARSES, 0) + 3) :][:_MOST_PARSES]
    swings = [label for label in track.labels if label.fluent in PANEL_FLUENTS]
    doubt = (rng.uniform(0.5, 1.1), rng.uniform(-1.5, 1)) if swings else None
    indices = indices[rng.random(len(indices)) > 0.1]
    if len(indices) < 4:
        return []
    pace = rng.uniform(0.6, 1.25)
    selected = [parsed[index] for index in indices]
    tensors = _stack_parses(selected)
    tensors["elapsed"] = torch.from_numpy(flow_intervals[indices] * pace).float()
    if doubt:
        tensors["status_scores"] = _weaken_open_scores(tensors["status_scores"], *doubt)
        log_probabilities = (tensors["part_probabilities"] + 1e-6).log()
        tensors["part_probabilities"] = _weaken_open_scores(log_probabilities, *doubt).softmax(2)
    all_stamps = np.array([each.stamp for each in selected])
    cues = _compute_sequence_features(tensors, all_stamps * pace)
    stamps = all_stamps[1:]
    states, ages = np.zeros(cues.shape[:2], int), np.zeros(cues.shape[:2])
    for label in swings:
        part, motion = PANEL_FLUENTS[label.fluent]  # type: ignore[index]
        panel, plain = PANELS.index(part), (label.ajar_s or label.start_s) - _BEFORE_AJAR_S
        states[(stamps > label.start_s) & (stamps < label.end_s + 2 * _AFTER_SWING_S), panel] = (
            UNKNOWN
        )
        states[(stamps > plain) & (stamps < label.end_s + _AFTER_SWING_S), panel] = (
            1 if motion is Motion.OPENING else 2
        )
        ages[:, panel] = (stamps - label.start_s) * pace
    return [
        Episode(cues[:, panel], states[:, panel, None], ages[:, panel, None])
        for panel in range(len(PANELS))
    ]


def _stack_parses(observations: list[TrackObservation]) -> dict[str, Tensor]:
    """Return the inputs of the panel features but for `elapsed`, with one row per parse."""
    rows = [
        {"box": each.box, "view_probabilities": each.view_probabilities, **each.parse}
        for each in observations
        if each.parse is not None
    ]
    return {
        name: torch.from_numpy(np.array([row[name] for row in rows], np.float32))
        for name in rows[0]
    }


def _compute_sequence_features(tensors: dict[str, Tensor], stamps: Floats) -> Floats:
    """Return the features (steps - 1, 6, C) of consecutive parses, one per row of `tensors`."""
    measurement = measure_panels(tensors)
    features = compute_panel_features(
        tensors,
        measurement,
        previous_appearance=measurement.appearance.roll(1, 0),
        previous_aspect_ratio=measurement.aspect_ratio.roll(1, 0),
        interval=torch.from_numpy(np.diff(stamps, prepend=stamps[0])).float()[:, None],
    )
    return features[1:].numpy()


def _weaken_open_scores(scores: Tensor, slope: float, shift: float) -> Tensor:
    """The graph is more confident on its training renders than on a real door."""
    margin = scores[..., ACTIVE] - torch.maximum(scores[..., INACTIVE], scores[..., OCCLUDED])
    weakened = scores.clone()
    weakened[..., ACTIVE] += (slope - 1) * margin.relu() + shift
    return weakened
