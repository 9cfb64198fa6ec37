"""The GRU sequence classifier with flip averaging, and its weights in `readers.safetensors`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

GRU_WEIGHT_KEYS = {
    "embedding_weight": "embed",
    "embedding_bias": "embed_bias",
    "input_weight": "input",
    "input_bias": "input_bias",
    "hidden_weight": "hidden",
    "hidden_bias": "hidden_bias",
    "output_weight": "output",
    "output_bias": "output_bias",
}
"""Maps each field of `GruWeights` to `<key>` in the safetensors key `<classifier name>.<key>`."""


@dataclass(frozen=True)
class FeatureSpec:
    """The input features and output heads of a classifier, and how a horizontal flip changes them.

    Names are labels only: a flip leaves a feature or class unchanged unless it is listed in
    `swapped_features`, `negated_features` or `swapped_classes`.

    Attributes:
        name: Prefix of the classifier's safetensors keys.
        features: Names of the C input features, in input order.
        heads: Class names of each head, the inactive class first. A head outputs one logit per
            class, followed by the seconds since the current class began.
        hidden_size: GRU units H of the shipped weights and of newly trained ones.
        swapped_features: Pairs of features that exchange values in a flipped image.
        negated_features: Features that change sign in a flipped image.
        swapped_classes: Pairs of classes that exchange logits in a flipped image.
    """

    name: str
    features: tuple[str, ...]
    heads: tuple[tuple[str, ...], ...]
    hidden_size: int
    swapped_features: tuple[tuple[str, str], ...] = field(default=(), kw_only=True)
    negated_features: tuple[str, ...] = field(default=(), kw_only=True)
    swapped_classes: tuple[tuple[str, str], ...] = field(default=(), kw_only=True)

    @property
    def output_names(self) -> tuple[str, ...]:
        return tuple(name for classes in self.heads for name in (*classes, "age"))

    def build_feature_flip_matrix(self) -> Tensor:
        """Return the matrix M (C, C) for which `features @ M` describes the flipped image."""
        return _build_flip_matrix(self.features, self.swapped_features, self.negated_features)

    def build_output_flip_matrix(self) -> Tensor:
        """Return the matrix M (O, O) for which `outputs @ M` describes the flipped image."""
        return _build_flip_matrix(self.output_names, self.swapped_classes, ())

    def get_weight_shapes(self) -> dict[str, tuple[int, ...]]:
        """Return the shape of each weight tensor, by safetensors key."""
        hidden_size = self.hidden_size
        output_count = len(self.output_names)
        shapes = {
            "embedding_weight": (len(self.features), hidden_size),
            "embedding_bias": (hidden_size,),
            "input_weight": (hidden_size, 3 * hidden_size),
            "input_bias": (3 * hidden_size,),
            "hidden_weight": (hidden_size, 3 * hidden_size),
            "hidden_bias": (3 * hidden_size,),
            "output_weight": (hidden_size, output_count),
            "output_bias": (output_count,),
        }
        return {f"{self.name}.{key}": shapes[name] for name, key in GRU_WEIGHT_KEYS.items()}


def _build_flip_matrix(
    names: Sequence[str], swapped: Sequence[tuple[str, str]], negated: Sequence[str]
) -> Tensor:
    unknown = {*negated, *(name for pair in swapped for name in pair)} - set(names)
    if unknown:
        raise ValueError(f"the flip relation names {sorted(unknown)}, which are not in {names}")
    rows = [[0.0] * len(names) for _ in names]
    partners = dict(swapped) | {second: first for first, second in swapped}
    for index, name in enumerate(names):
        column = names.index(partners[name]) if name in partners else index
        rows[index][column] = -1.0 if name in negated else 1.0
    return torch.tensor(rows)


@dataclass(frozen=True)
class GruWeights:
    """A ReLU embedding, a GRU in torch's gate order and a linear layer. Matrices are (in, out)."""

    embedding_weight: Tensor
    embedding_bias: Tensor
    input_weight: Tensor
    input_bias: Tensor
    hidden_weight: Tensor
    hidden_bias: Tensor
    output_weight: Tensor
    output_bias: Tensor

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor], prefix: str) -> "GruWeights":
        """Read `tensors["<prefix>.<key>"]`; a graph's `prefix` is `weights.<classifier name>`."""
        return cls(**{name: tensors[f"{prefix}.{key}"] for name, key in GRU_WEIGHT_KEYS.items()})

    def to_tensors(self, prefix: str) -> dict[str, Tensor]:
        """Return the weights under the keys `<prefix>.<key>`."""
        return {f"{prefix}.{key}": getattr(self, name) for name, key in GRU_WEIGHT_KEYS.items()}


class HeadOutput(NamedTuple):
    logits: Tensor
    """(M, classes)"""
    age: Tensor
    """(M, 1): seconds since the current class began, unclamped."""


class SequenceClassifier:
    """Runs a GRU on the features and on their horizontal flip, and averages the two outputs.

    Both flips and the average are linear, so they are folded into the first and last layers.
    """

    def __init__(self, spec: FeatureSpec, weights: GruWeights) -> None:
        self._spec = spec
        self._weights = weights
        flipped_embedding = spec.build_feature_flip_matrix() @ weights.embedding_weight
        self._embedding_weight = torch.cat([weights.embedding_weight, flipped_embedding], dim=1)
        self._embedding_bias = torch.cat([weights.embedding_bias, weights.embedding_bias])
        output_flip = spec.build_output_flip_matrix()
        flipped_output = weights.output_weight @ output_flip
        self._output_weight = torch.cat([weights.output_weight, flipped_output]) * 0.5
        self._output_bias = (weights.output_bias + weights.output_bias @ output_flip) * 0.5

    def step(self, features: Tensor, hidden: Tensor) -> tuple[Tensor, list[HeadOutput]]:
        """Advance M independent sequences by one step.

        Args:
            features: (M, C).
            hidden: (M, 2 * H), the unflipped state and then the flipped one; zeros at the start.

        Returns:
            The next hidden state (M, 2 * H), and the output of each head.
        """
        weights = self._weights
        size = self._spec.hidden_size
        embedded = (features @ self._embedding_weight + self._embedding_bias).relu()
        hidden = hidden.reshape(-1, size)
        from_input = embedded.reshape(-1, size) @ weights.input_weight + weights.input_bias
        from_hidden = hidden @ weights.hidden_weight + weights.hidden_bias
        input_reset, input_update, input_new = from_input.split([size] * 3, dim=1)
        hidden_reset, hidden_update, hidden_new = from_hidden.split([size] * 3, dim=1)
        reset = (input_reset + hidden_reset).sigmoid()
        update = (input_update + hidden_update).sigmoid()
        candidate = (input_new + reset * hidden_new).tanh()
        hidden = (candidate + update * (hidden - candidate)).reshape(-1, 2 * size)

        outputs = hidden @ self._output_weight + self._output_bias
        widths = [width for classes in self._spec.heads for width in (len(classes), 1)]
        columns = outputs.split(widths, dim=1)
        return hidden, list(map(HeadOutput, columns[::2], columns[1::2]))
