"""Labelled feature sequences for the signal classifier, from patches with painted lamps."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from carfluent_ros.arrays import Floats, Image, Indices
from carfluent_ros.imaging.patches import PATCH_PX, get_patch_window
from carfluent_ros.learning.fluents.lamp_data import LampData
from carfluent_ros.learning.fluents.lamp_samples import Staging
from carfluent_ros.learning.fluents.sequences import UNKNOWN, Episode
from carfluent_ros.learning.models.signals.brake_gate import select_brake_logit, update_brake_gate
from carfluent_ros.learning.models.signals.feature_spec import MAX_LOGIT, SIGNAL_SPEC
from carfluent_ros.learning.models.signals.features import SignalInputs, extract_evidence
from carfluent_ros.learning.models.signals.state import create_initial_state
from carfluent_ros.learning.watch import Watch
from carfluent_ros.ops.coverage import rasterize_boxes
from carfluent_ros.runtime.openvino_backend import compile_graph

_MAX_FRAMES = 80
_BATCH_SIZE = 32
_BUFFER_SIZE = 8 * _BATCH_SIZE
"""This many episodes are sorted by length, so that their batches need little padding."""
_LAMP_BATCH_SIZE = 3
_BRAKE_FEATURES = [SIGNAL_SPEC.features.index(name) for name in ("braking", "brake_network")]
_BRAKE_BIAS_SIGMAS = np.array([2.5, 1.8]) / MAX_LOGIT
"""The networks were trained on these vehicles, and have larger errors on others."""
_VISIBILITY_FEATURES = [
    SIGNAL_SPEC.features.index(f"{side}_visible_fraction") for side in ("left", "right")
]
_OBSERVED_INPUTS = (
    "box",
    "view_probabilities",
    "lamp_boxes",
    "lamp_visible",
    "patch_occlusion",
    "patch_background",
)
_PATCH_WINDOW = get_patch_window(np.array([0.0, 0, 1, 1]))


class LampNetworks:
    """The lamp network and the brake network, on the CPU."""

    def __init__(self, lamps_onnx: bytes, brakes_onnx: bytes, threads: int) -> None:
        patch_shape = (PATCH_PX, PATCH_PX, 3)
        self._lamps = compile_graph(lamps_onnx, [(_LAMP_BATCH_SIZE, *patch_shape)] * 2, threads)
        self._brakes = compile_graph(brakes_onnx, [(1, *patch_shape)], threads)

    def compute_lamp_logits(self, patches: Image, reference_patches: Image) -> dict[str, Floats]:
        """Return the `cell_logits` and the `vehicle_logits` of each of `patches`."""
        batches = []
        for start in range(0, len(patches), _LAMP_BATCH_SIZE):
            rows = np.minimum(start + np.arange(_LAMP_BATCH_SIZE), len(patches) - 1)
            outputs = self._lamps(patches[rows], reference_patches[rows])
            batches.append([values.copy() for values in outputs])
        cell_logits, vehicle_logits = map(np.concatenate, zip(*batches, strict=True))
        return {
            "cell_logits": cell_logits[: len(patches)],
            "vehicle_logits": vehicle_logits[: len(patches)],
        }

    def compute_brake_logits(self, patches: Tensor, needs_network: Tensor) -> Tensor:
        """Return logits (N, 1), which are 0 on the rows where `needs_network` (N,) is 0."""
        logits = np.zeros((len(patches), 1), np.float32)
        for row in np.flatnonzero(needs_network.numpy()):
            logits[row] = self._brakes(patches.numpy()[row : row + 1])[0]
        return torch.from_numpy(logits)


@dataclass(frozen=True)
class _PaintedSequence:
    inputs: dict[str, Tensor]
    """Every field of `SignalInputs` but `brake_logit`, with one row per frame."""
    times: Floats
    states: Indices
    """(frames, 2): the blinker's and the brake's class, or `UNKNOWN`."""
    brake_bias: Floats
    """(2,): the offsets of `_BRAKE_FEATURES` before their saturation."""


def generate_signal_episodes(
    lamp_data: LampData,
    lamps_onnx: bytes,
    brakes_onnx: bytes,
    count: int,
    rng: np.random.Generator,
    threads: int,
    watch: Watch,
) -> list[Episode]:
    """Return `count` episodes with the features of `SIGNAL_SPEC`, as the signals stage has them."""
    networks = LampNetworks(lamps_onnx, brakes_onnx, threads)
    episodes: list[Episode] = []
    buffer: list[_PaintedSequence] = []
    for index in watch(range(count), "signal episodes"):
        buffer.append(_paint_sequence(lamp_data, networks, rng))
        if len(buffer) == _BUFFER_SIZE or index == count - 1:
            buffer.sort(key=lambda sequence: len(sequence.times))
            for start in range(0, len(buffer), _BATCH_SIZE):
                batch = buffer[start : start + _BATCH_SIZE]
                episodes += map(_label_features, batch, _extract_features(batch, networks))
            buffer.clear()
    return episodes


def _paint_sequence(
    lamp_data: LampData, networks: LampNetworks, rng: np.random.Generator
) -> _PaintedSequence:
    specimen = lamp_data.draw(rng, frames=_MAX_FRAMES, more_tracks=0.35)
    staging = Staging.of(specimen, rng)
    times = specimen.times
    patches = staging.film(np.arange(len(times)), rng)
    inputs = {
        name: np.array([getattr(frame, name) for frame in specimen.observations], np.float32)
        for name in _OBSERVED_INPUTS
    }
    inputs["patch_occlusion"] = np.maximum(inputs["patch_occlusion"], _draw_occlusion(times, rng))
    inputs["elapsed"] = np.diff(times, prepend=0).astype(np.float32)
    inputs |= networks.compute_lamp_logits(patches, patches[staging.earlier])
    return _PaintedSequence(
        inputs={name: torch.from_numpy(values) for name, values in inputs.items()}
        | {"patch": torch.from_numpy(patches)},
        times=times,
        states=np.column_stack([staging.blinker, staging.brake]),
        brake_bias=rng.normal(0, _BRAKE_BIAS_SIGMAS, 2),
    )


def _draw_occlusion(times: Floats, rng: np.random.Generator) -> Floats:
    """Return the coverage (frames, cells, cells) by an occluder that may hide one side."""
    start = rng.uniform(-2, 5) if rng.random() < 0.15 else np.inf
    is_present = (times > start) & (times < start + rng.uniform(0.3, 8))
    left = rng.choice([-1, 0.55])
    occluder = np.array([[left, -1, left + 1.45, 2]])
    return rasterize_boxes(np.tile(_PATCH_WINDOW, (len(times), 1)), occluder, is_present[:, None])


@torch.inference_mode()
def _extract_features(
    sequences: Sequence[_PaintedSequence], networks: LampNetworks
) -> list[Floats]:
    """Return the features (frames, C) of each of `sequences`, which are stepped as one batch."""
    lengths = torch.tensor([len(sequence.times) for sequence in sequences])
    padded = {
        name: torch.nn.utils.rnn.pad_sequence([sequence.inputs[name] for sequence in sequences])
        for name in sequences[0].inputs
    }
    state = create_initial_state(len(sequences)).features
    timer = torch.zeros(len(sequences))
    brake_logit = torch.zeros(len(sequences))
    steps = []
    for step in range(int(lengths.max())):
        inputs = {name: values[step] for name, values in padded.items()}
        gate = update_brake_gate(
            previous_timer=timer,
            previous_logit=brake_logit,
            vehicle_logits=inputs["vehicle_logits"],
            view_probabilities=inputs["view_probabilities"],
            box=inputs["box"],
            elapsed=inputs["elapsed"],
        )
        network_logits = networks.compute_brake_logits(inputs["patch"], gate.needs_network)
        brake_logit = select_brake_logit(gate.needs_network, network_logits, gate.cached_logit)
        timer = gate.timer
        evidence, state = extract_evidence(SignalInputs(**inputs, brake_logit=brake_logit), state)
        steps.append(evidence.features)
    features = torch.stack(steps, dim=1).numpy()
    return [row[:length].copy() for row, length in zip(features, lengths.tolist(), strict=True)]


def _label_features(sequence: _PaintedSequence, features: Floats) -> Episode:
    unsaturated = np.arctanh(features[:, _BRAKE_FEATURES] / 2.001)
    features[:, _BRAKE_FEATURES] = 2 * np.tanh(unsaturated + sequence.brake_bias)
    episode = Episode.timed(features, sequence.states, sequence.times)
    # A blinker on an occluded side is not a target.
    for blinker_class, feature in enumerate(_VISIBILITY_FEATURES, start=1):
        is_occluded = (episode.states[:, 0] == blinker_class) & (features[:, feature] < 0.5)
        episode.states[is_occluded, 0] = UNKNOWN
    return episode
