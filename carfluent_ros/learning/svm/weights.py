"""Named arrays of weights as the one vector that the SVM works on."""

from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from carfluent_ros.arrays import Floats

VectorT = TypeVar("VectorT", bound=Any)
"""A NumPy array or a torch tensor."""


@dataclass(frozen=True)
class Block:
    start: Floats
    """Where learning begins, and what the regulariser pulls towards."""
    freedom: ArrayLike = 1.0
    """The regulariser measures a change in these units, so zero fixes a weight."""
    least: ArrayLike = -np.inf


class Layout:
    def __init__(self, blocks: dict[str, Block]) -> None:
        self._shapes = {name: block.start.shape for name, block in blocks.items()}
        ends = np.cumsum([block.start.size for block in blocks.values()]).tolist()
        self._spans = [slice(*span) for span in zip([0, *ends], ends, strict=False)]
        self.start, self.freedom, self.least = (
            np.concatenate(
                [
                    np.broadcast_to(getattr(b, field), b.start.shape).ravel()
                    for b in blocks.values()
                ],
                dtype=np.float64,
            )
            for field in ("start", "freedom", "least")
        )

    def named(self, vector: VectorT) -> dict[str, VectorT]:
        """Views of `vector`: writing to one writes to it."""
        each = zip(self._shapes.items(), self._spans, strict=True)
        return {name: vector[span].reshape(shape) for (name, shape), span in each}

    def zeros(self) -> Floats:
        return np.zeros(len(self.start), np.float32)
