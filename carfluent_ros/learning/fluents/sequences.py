"""Training a `SequenceClassifier` on sequences of cues, by cross-entropy on every step."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from carfluent_ros.arrays import Floats, Indices
from carfluent_ros.errors import InputError
from carfluent_ros.learning.fit import Losses
from carfluent_ros.learning.models.sequence import (
    FeatureSpec,
    GruWeights,
    HeadOutput,
    SequenceClassifier,
)

UNKNOWN = -1
RATES = {"": 6e-3}
_BATCH = 96
_OLDEST_S = 4.0
"""An age matters only until the event has started."""


@dataclass(frozen=True)
class Episode:
    cues: Floats
    """(steps, cues)"""
    states: Indices
    """(steps, groups), or `UNKNOWN`."""
    ages: Floats
    """(steps, groups): the seconds since each state began."""

    @classmethod
    def timed(cls, cues: Floats, states: Indices, stamps: Floats) -> "Episode":
        """With ages from the last step at which each group was not active."""
        began = np.maximum.accumulate(
            np.where(states <= 0, np.roll(stamps, -1)[:, None], stamps[0])
        )
        return cls(cues, states, np.maximum(stamps[:, None] - began, 0))


Draw = Callable[[np.random.Generator], Episode]


def mixed(*pools: tuple[float, list[Episode]]) -> Draw:
    """Draws from each pool that has any episode, by its weight."""
    weights = np.cumsum([weight * bool(episodes) for weight, episodes in pools])
    if not weights[-1]:
        raise InputError("the clips show no car for long enough; give others")

    def draw(rng: np.random.Generator) -> Episode:
        _, episodes = pools[int(weights.searchsorted(rng.random() * weights[-1], side="right"))]
        return episodes[rng.integers(len(episodes))]

    return draw


def noisy(draw: Draw, amount: float) -> Draw:
    """With noise and an offset on every cue, so that no episode can be learned by heart."""

    def disturbed(rng: np.random.Generator) -> Episode:
        episode = draw(rng)
        noise = rng.standard_normal(episode.cues.shape, np.float32)
        return replace(episode, cues=episode.cues + amount * (noise + 0.5 * noise[0, ::-1]))

    return disturbed


class SequenceModel(nn.Module):
    """Trainable `GruWeights`. Its torch layers only hold and initialise the parameters."""

    def __init__(self, spec: FeatureSpec) -> None:
        super().__init__()
        self.spec = spec
        self.embed = nn.Linear(len(spec.features), spec.hidden_size)
        self.gru = nn.GRU(spec.hidden_size, spec.hidden_size)
        self.output = nn.Linear(spec.hidden_size, len(spec.output_names))

    def get_weights(self) -> GruWeights:
        return GruWeights(
            embedding_weight=self.embed.weight.T,
            embedding_bias=self.embed.bias,
            input_weight=self.get_parameter("gru.weight_ih_l0").T,
            input_bias=self.get_parameter("gru.bias_ih_l0"),
            hidden_weight=self.get_parameter("gru.weight_hh_l0").T,
            hidden_bias=self.get_parameter("gru.bias_hh_l0"),
            output_weight=self.output.weight.T,
            output_bias=self.output.bias,
        )

    def forward(self, features: Tensor) -> list[HeadOutput]:
        """Return the output (steps, n, ...) of each head for `features` (steps, n, C)."""
        classifier = SequenceClassifier(self.spec, self.get_weights())
        hidden = features.new_zeros(features.shape[1], 2 * self.spec.hidden_size)
        outputs_by_step = []
        for step_features in features:
            hidden, outputs = classifier.step(step_features, hidden)
            outputs_by_step.append(outputs)
        return [
            HeadOutput(*map(torch.stack, zip(*head_outputs, strict=True)))
            for head_outputs in zip(*outputs_by_step, strict=True)
        ]


def sequence_losses(model: SequenceModel, draw: Draw) -> Losses:
    def losses(rng: np.random.Generator) -> dict[str, Tensor]:
        episodes = [draw(rng) for _ in range(_BATCH)]
        cues = pad_sequence([torch.from_numpy(each.cues).float() for each in episodes])
        states = pad_sequence(
            [torch.from_numpy(each.states) for each in episodes], padding_value=UNKNOWN
        )
        ages = pad_sequence([torch.from_numpy(each.ages).float() for each in episodes])
        terms = {}
        for index, output in enumerate(model(cues)):
            state = states[..., index].ravel()
            age = ages[..., index].ravel()
            entropy = functional.cross_entropy(
                output.logits.flatten(0, 1), state, ignore_index=UNKNOWN, reduction="sum"
            )
            timed = (state > 0) & (age < _OLDEST_S)
            age_error = functional.smooth_l1_loss(
                output.age.ravel()[timed], age[timed], beta=0.1, reduction="sum"
            )
            terms[f"group {index}"] = (entropy + 0.3 * age_error) / (state >= 0).sum().clamp(min=1)
        return terms

    return losses
