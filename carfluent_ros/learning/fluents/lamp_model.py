"""The lamp network: from two patches of a vehicle, which lamps are lit and which have changed."""

from collections import deque
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from carfluent_ros.arrays import Floats
from carfluent_ros.learning.backbone import DEVICE, autocast, to_batch
from carfluent_ros.learning.fit import Losses
from carfluent_ros.learning.fluents.lamp_samples import Specimen, pairs
from carfluent_ros.learning.models.signals.feature_spec import CELL_LOGITS, VEHICLE_LOGITS

RATES = {"": 4e-3}
_BATCH, _SPECIMENS, _PAIRS, _POOL = 64, 6, 4, 6000
_LIT_WEIGHT = 8.0
"""A lamp covers a cell or two of 256."""


def _layer(inputs: int, outputs: int, stride: int = 1, size: int = 3) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, size, stride, (size - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class LampModel(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(_layer(6, 16, 2, 4), _layer(16, 32, 2))
        self.coarse = nn.Sequential(_layer(32, 48, 2), _layer(48, 48))
        self.down = _layer(48, 32, size=1)
        self.maps = nn.Sequential(_layer(32, 16), nn.Conv2d(16, len(CELL_LOGITS), 1))
        self.overall = nn.Sequential(_layer(48, 64, 2), _layer(64, 64), _layer(64, 96, size=1))
        self.whole = nn.Linear(96, len(VEHICLE_LOGITS))
        nn.init.constant_(self.maps[1].get_parameter("bias"), -4)

    def forward(self, now: Tensor, before: Tensor) -> tuple[Tensor, Tensor]:
        """Both as `to_batch` gives them."""
        now, before = self.logarithm(now), self.logarithm(before)
        return self.from_logarithms(now, now - before)

    @staticmethod
    def logarithm(levels: Tensor) -> Tensor:
        """In which a dim lamp on a dark car changes as much as a bright one in the sun."""
        return (levels + 30).log() - 4.6

    def from_logarithms(self, now: Tensor, change: Tensor) -> tuple[Tensor, Tensor]:
        # The first layer takes them apart: a CPU spends longer joining them than on the layer.
        first, *rest = self.fine[0].children()
        weights = first.get_parameter("weight")
        fine = functional.conv2d(now, weights[:, :3], stride=2, padding=1)
        fine = fine + functional.conv2d(change, 2 * weights[:, 3:], stride=2, padding=1)
        for layer in (*rest, self.fine[1]):
            fine = layer(fine)
        coarse = self.coarse(fine)
        maps = self.maps(fine + functional.interpolate(self.down(coarse), scale_factor=2.0))
        return maps, self.whole(self.overall(coarse).amax((2, 3)))


def cross_entropy(logits: Tensor, targets: Tensor, weight: float) -> Tensor:
    known = ~targets.isnan()
    losses = functional.binary_cross_entropy_with_logits(
        logits.float(),
        targets.float().nan_to_num(),
        pos_weight=logits.new_tensor(weight),
        reduction="none",
    )
    return (losses * known).mean()


def pooled(
    draw: Callable[[np.random.Generator], Specimen],
    *,
    size: int,
    specimens: int,
    each: int,
    pool: int,
) -> Callable[[np.random.Generator], tuple[Floats, ...]]:
    """Batches of `pairs`. Painting costs more than learning, so they come from a pool, to which
    each batch adds `each` pairs of so many `specimens`."""
    kept: deque[tuple[Floats, ...]] = deque(maxlen=pool)

    def batch(rng: np.random.Generator) -> tuple[Floats, ...]:
        for _ in range(specimens):
            kept.extend(zip(*pairs(draw(rng), rng, each), strict=True))
        drawn = [kept[index] for index in rng.integers(len(kept), size=size)]
        now, before, maps, whole = map(np.array, zip(*drawn, strict=True))
        if rng.random() < 0.5:
            return now[:, :, ::-1], before[:, :, ::-1], maps[..., ::-1].copy(), whole
        return now, before, maps, whole

    return batch


def lamp_losses(model: LampModel, draw: Callable[[np.random.Generator], Specimen]) -> Losses:
    batch = pooled(draw, size=_BATCH, specimens=_SPECIMENS, each=_PAIRS, pool=_POOL)

    def losses(rng: np.random.Generator) -> dict[str, Tensor]:
        now, before, maps, whole = batch(rng)
        with autocast(DEVICE):
            found = model(to_batch(list(now)).to(DEVICE), to_batch(list(before)).to(DEVICE))
        targets = (torch.from_numpy(each).float().to(DEVICE) for each in (maps, whole))
        return {
            "maps": 12 * cross_entropy(found[0], next(targets), _LIT_WEIGHT),
            "whole": 2 * cross_entropy(found[1], next(targets), 1),
        }

    return losses
