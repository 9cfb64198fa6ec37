"""Training the two networks: the detector, and the part network through the graph's scores."""

from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from carfluent_ros.learning.backbone import DEVICE, to_batch
from carfluent_ros.learning.data import CropMix
from carfluent_ros.learning.detector import FasterRcnn
from carfluent_ros.learning.fit import fit
from carfluent_ros.learning.part_model import PartModel
from carfluent_ros.learning.street_samples import StreetSampler
from carfluent_ros.learning.targets import build_targets

Progress = Iterator[tuple[int, dict[str, float]]]
Model = TypeVar("Model", bound=nn.Module)

_DETECTOR_LEARNING_RATES = {"backbone.stages": 5e-4, "": 1.2e-3}
_PART_LEARNING_RATES = {"backbone.stages": 6e-4, "graph.box": 1e-3, "graph": 6e-3, "": 2.5e-3}


def on_device(model: Model) -> Model:
    return model.to(DEVICE, memory_format=torch.channels_last)  # type: ignore[call-overload,no-any-return]


def train_detector(
    model: FasterRcnn, streets: StreetSampler, checkpoint: Path, *, steps: int, lr_scale: float
) -> Progress:
    def compute_losses(rng: np.random.Generator) -> dict[str, Tensor]:
        images, targets = streets.batch(rng)
        device_targets = [
            {name: value.to(DEVICE) for name, value in target.items()} for target in targets
        ]
        return dict(model(images.to(DEVICE), device_targets))

    rates = {name: lr_scale * rate for name, rate in _DETECTOR_LEARNING_RATES.items()}
    return fit(on_device(model), compute_losses, rates, steps=steps, checkpoint=checkpoint)


def train_parts(
    model: PartModel, mix: CropMix, checkpoint: Path, *, steps: int, lr_scale: float
) -> Progress:
    def compute_losses(rng: np.random.Generator) -> dict[str, Tensor]:
        samples = mix.batch(rng)
        crops = to_batch([sample.image for sample in samples]).to(DEVICE)
        return dict(model(crops, build_targets(samples, DEVICE)))

    rates = {name: lr_scale * rate for name, rate in _PART_LEARNING_RATES.items()}
    return fit(on_device(model), compute_losses, rates, steps=steps, checkpoint=checkpoint)
