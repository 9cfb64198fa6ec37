"""The brake network: whether a vehicle looks to be braking, in one patch.

It starts from ImageNet's features and learns from real brakes alone. So it errs on other cars than
the lamp network does, which learns mostly from painted ones, and the GRU gets both.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from carfluent_ros.learning.backbone import DEVICE, Backbone, autocast, to_batch
from carfluent_ros.learning.fit import Losses
from carfluent_ros.learning.fluents.lamp_model import cross_entropy, pooled
from carfluent_ros.learning.fluents.lamp_samples import Specimen

RATES = {"head": 2e-3, "": 2e-4}
_SIDE_PX, _MARGIN_PX, _STAGES, _WIDTH = 96, 4, 3, 112
_BATCH, _SPECIMENS, _POOL = 40, 10, 1500


class BrakeModel(nn.Module):
    def __init__(self, *, pretrained: bool) -> None:
        super().__init__()
        trunk = Backbone(stride=32, channels=8, context=False, pretrained=pretrained)
        self.frozen, self.stages = trunk.frozen, nn.Sequential(*list(trunk.stages)[:_STAGES])
        self.mean: Tensor
        self.scale: Tensor
        self.register_buffer("mean", trunk.mean)
        self.register_buffer("scale", trunk.scale)
        self.head = nn.Sequential(
            nn.Conv2d(_WIDTH, 96, 1), nn.ReLU(), nn.AvgPool2d(_SIDE_PX // 16), nn.Conv2d(96, 1, 1)
        )

    def train(self, mode: bool = True) -> "BrakeModel":
        super().train(mode)
        self.frozen.eval()
        return self

    def forward(self, patches: Tensor) -> Tensor:
        """From what `to_batch` gives, to log odds (n, 1)."""
        car = patches[..., _MARGIN_PX:-_MARGIN_PX, _MARGIN_PX:-_MARGIN_PX]
        large = functional.interpolate((car - self.mean) * self.scale, _SIDE_PX, mode="bilinear")
        odds: Tensor = self.head(self.stages(self.frozen(large))).flatten(1)
        return odds


def brake_losses(model: BrakeModel, draw: Callable[[np.random.Generator], Specimen]) -> Losses:
    def judged(rng: np.random.Generator) -> Specimen:
        """One whose brake is known, if a few tries find one."""
        for _ in range(5):
            specimen = draw(rng)
            if specimen.seen[2:].any() and specimen.brake.max() >= 0:
                break
        return replace(specimen, as_it_is=True)

    batch = pooled(judged, size=_BATCH, specimens=_SPECIMENS, each=1, pool=_POOL)

    def losses(rng: np.random.Generator) -> dict[str, Tensor]:
        now, _, _, whole = batch(rng)
        with autocast(DEVICE):
            found = model(to_batch(list(now)).to(DEVICE))
        return {"braking": cross_entropy(found, torch.from_numpy(whole[:, :1]).to(DEVICE), 1)}

    return losses
