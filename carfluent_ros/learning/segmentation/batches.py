"""Training a network on crops that other processes prepare, so that a GPU need not wait."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from carfluent_ros.learning.backbone import DEVICE
from carfluent_ros.learning.fit import fit
from carfluent_ros.learning.networks import Progress, on_device

Draw = Callable[[np.random.Generator], tuple[NDArray[Any], ...]]
"""One example: its crop, then its targets."""


class _Examples(Dataset[tuple[NDArray[Any], ...]]):
    def __init__(self, draw: Draw, seed: int) -> None:
        self._draw, self._seed = draw, seed

    def __getitem__(self, index: int) -> tuple[NDArray[Any], ...]:
        return self._draw(np.random.default_rng([self._seed, index]))


def _batches(draw: Draw, seed: int, size: int, steps: int) -> Iterator[list[Tensor]]:
    on_gpu = DEVICE.type == "cuda"
    cv2.setNumThreads(0)
    loader = DataLoader(
        _Examples(draw, seed),
        size,
        sampler=range(steps * size),
        num_workers=torch.get_num_threads() if on_gpu else 0,
        pin_memory=on_gpu,
    )
    for batch in loader:
        crops, *targets = (each.to(DEVICE, non_blocking=True) for each in batch)
        yield [crops.permute(0, 3, 1, 2).float(), *targets]


def train_on(
    model: nn.Module, draw: Draw, rates: dict[str, float], path: Path, *, steps: int, batch: int
) -> Progress:
    """`model` takes a batch and returns its losses. It resumes from the checkpoint `path`."""
    stream: list[Iterator[list[Tensor]]] = []

    def losses(rng: np.random.Generator) -> dict[str, Tensor]:
        if not stream:  # Seeded by its first step, so that a resumed run sees new crops.
            stream.append(_batches(draw, int(rng.integers(2**32)), batch, steps))
        return dict(model(*next(stream[0])))

    return fit(on_device(model), losses, rates, steps=steps, checkpoint=path)
