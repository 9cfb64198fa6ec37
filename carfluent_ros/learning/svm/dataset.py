"""The structural SVM's training set."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from carfluent_ros.arrays import Floats, Image
from carfluent_ros.learning.ablation import Piece
from carfluent_ros.learning.car_samples import Sample
from carfluent_ros.learning.clip_samples import Track
from carfluent_ros.learning.models.aog.weights import AogWeights
from carfluent_ros.learning.models.dense_flow import compute_dense_flow
from carfluent_ros.learning.svm.loss import StructuredLoss
from carfluent_ros.learning.targets import build_targets, get_aspect_thresholds

Extractor = Callable[[Image], Floats]
"""Maps a crop to its features (C, H, W), which are valid until the next call."""


@dataclass(frozen=True)
class SvmDataset:
    extractor: Extractor
    stills: list[Sample]
    tracks: list[Track]
    cost: float
    """The SVM's C."""
    without: frozenset[Piece] = frozenset()

    def build_loss(self, weights: AogWeights, sample: Sample) -> StructuredLoss:
        target = build_targets([sample])[0]
        return StructuredLoss.from_target(target, get_aspect_thresholds(weights), self.without)


def extract_features(extractor: Extractor, samples: Sequence[Sample]) -> Tensor:
    """Return the features (N, H, W, C) of `samples`."""
    maps = [
        torch.from_numpy(extractor(sample.image).transpose(1, 2, 0).copy()) for sample in samples
    ]
    return torch.stack(maps)


def compute_sample_flow(samples: Sequence[Sample], previous_samples: Sequence[Sample]) -> Tensor:
    """Return the optical flow (N, H, W, 2) from each sample to its predecessor, in cells."""
    crops = torch.from_numpy(np.stack([sample.image for sample in samples]))
    previous_crops = torch.from_numpy(np.stack([sample.image for sample in previous_samples]))
    return compute_dense_flow(crops, previous_crops)
