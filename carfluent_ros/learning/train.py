"""From directories of labels to a bundle, in stages that each resume from their own checkpoint."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from carfluent_ros.aog.features import FeatureExtractor
from carfluent_ros.errors import InputError
from carfluent_ros.learning import export
from carfluent_ros.learning.ablation import Piece
from carfluent_ros.learning.calibration import CalibrationData, ScoreCalibration
from carfluent_ros.learning.car_samples import plain
from carfluent_ros.learning.clip_samples import tracks_of
from carfluent_ros.learning.data import CropMix, TrainingData
from carfluent_ros.learning.detector import FasterRcnn
from carfluent_ros.learning.fit import load_weights
from carfluent_ros.learning.hog import Hog
from carfluent_ros.learning.models.aog.weights import AogWeights
from carfluent_ros.learning.networks import Progress, train_detector, train_parts
from carfluent_ros.learning.part_model import PartModel, part_network
from carfluent_ros.learning.street_samples import StreetSampler
from carfluent_ros.learning.svm.cccp import train_graph
from carfluent_ros.learning.svm.dataset import SvmDataset
from carfluent_ros.learning.svm.paths import train_part_hmm
from carfluent_ros.learning.svm.templates import initialize_graph
from carfluent_ros.learning.targets import build_targets
from carfluent_ros.learning.temporal_weights import make_temporal_weights
from carfluent_ros.learning.watch import Watch
from carfluent_ros.runtime import bundle

Follow = Callable[[Progress, str, int], None]
"""Runs a network's training to its end, showing it under a name, out of a number of steps."""

_FINE_TUNING_LR_SCALE = 0.3
_CROPS_FOR_STATISTICS = 3000
_CROPS_PER_CAR = 4
_COST_FROM_SVMS = 0.01
_COST_FROM_NETWORK = 0.001
"""The SVM's C. A graph that was trained together with its features needs only a small change."""


@dataclass(frozen=True)
class TrainConfig:
    output_directory: Path
    base: bundle.Bundle | None
    """To fine-tune. A stage with no data, or of no steps, leaves its part of it as it is."""
    detector_steps: int
    part_steps: int
    graph_crops: int
    imagenet: bool = True
    hog: bool = False
    svm_templates: bool = False
    """Start the graph from plain SVMs, as HOG must, and not from the network's own."""
    without: frozenset[Piece] = frozenset()


class Trainer:
    def __init__(
        self, data: TrainingData, config: TrainConfig, watch: Watch, follow: Follow
    ) -> None:
        if config.base is None and not (data.streets and config.detector_steps):
            raise InputError("a new detector needs --streets and steps; or keep one with --from")
        if config.base is None and not (data.cars and (config.part_steps or config.hog)):
            raise InputError("a new part model needs --renders and steps; or keep one with --from")
        if not (data.streets or data.cars or data.clips or data.calibration):
            raise InputError("there is nothing to train on; give --streets, --photos or --clips")
        if (config.hog or config.svm_templates) and not (data.cars and config.graph_crops):
            raise InputError("a new graph needs cars to learn from; give --renders or --photos")
        self._data = data
        self._config = config
        self._watch = watch
        self._follow = follow
        self._mix = CropMix(data) if data.cars else None
        self._lr_scale = 1 if config.base is None else _FINE_TUNING_LR_SCALE

    def train_detector(self) -> tuple[bundle.DetectorSpec, dict[str, bytes]]:
        """Return the detector's specification and its two networks, if they were trained."""
        data = self._data
        config = self._config
        base = config.base
        if base is not None and not (data.streets and config.detector_steps):
            return base.detector, {}
        torch.manual_seed(0)
        model = FasterRcnn(pretrained=config.imagenet and base is None)
        if base is not None:
            export.restore(model, base.networks[bundle.PROPOSALS], base.networks[bundle.REGIONS])
        checkpoint = config.output_directory / "detector.safetensors"
        steps = config.detector_steps
        streets = StreetSampler(data.streets, data.renders)
        progress = train_detector(model, streets, checkpoint, steps=steps, lr_scale=self._lr_scale)
        self._follow(progress, "detector", steps)
        load_weights(model, checkpoint)
        return export.export_detector(model.cpu())

    def train_parts(self) -> tuple[bytes, AogWeights | None]:
        """Return the part network, and the graph's weights for its features if there are any."""
        config = self._config
        base = config.base
        mix = self._mix
        if config.hog:
            return export.export_features(Hog()), None
        if base is not None and not (mix and config.part_steps):
            return base.networks[bundle.PARTS], _read_graph_weights(base)
        assert mix is not None
        torch.manual_seed(0)
        model = PartModel(part_network(pretrained=config.imagenet and base is None))
        checkpoint = config.output_directory / "parts.safetensors"
        steps = config.part_steps
        if base is not None:
            export.restore(model.backbone, base.networks[bundle.PARTS])
            model.graph.import_weights(_read_graph_weights(base))
        elif not checkpoint.exists():
            crops = mix.crops(
                self._limit_crop_count(_CROPS_FOR_STATISTICS), np.random.default_rng(0)
            )
            model.graph.initialise(build_targets(list(crops)))
        progress = train_parts(model, mix, checkpoint, steps=steps, lr_scale=self._lr_scale)
        self._follow(progress, "parts", steps)
        load_weights(model, checkpoint)
        weights = model.cpu().graph.export_weights()
        if base is not None:
            base_weights = _read_graph_weights(base)
            temporal = {name: getattr(base_weights, name) for name in make_temporal_weights()}
            weights = replace(weights, **temporal)
        return export.export_features(model.backbone), weights

    def train_bundle(self) -> bundle.Bundle:
        """Run the remaining steps of every stage."""
        spec, networks = self.train_detector()
        part_network_onnx, weights = self.train_parts()
        weights = self._train_graph(
            part_network_onnx, None if self._config.svm_templates else weights
        )
        trained = networks | {
            bundle.PARTS: part_network_onnx,
            bundle.GRAPH_WEIGHTS: weights.to_bytes(),
        }
        base = self._config.base
        if base is None:
            return bundle.Bundle.from_files(spec, trained)
        files = base.networks | trained
        if base.networks[bundle.PARTS] != part_network_onnx:  # The classifier reads its features.
            files.pop(bundle.CLASSIFIER, None)
        return replace(base, detector=spec, networks=files)

    def _limit_crop_count(self, max_count: int) -> int:
        return min(max_count, _CROPS_PER_CAR * len(self._data.cars))

    def _train_graph(self, part_network_onnx: bytes, weights: AogWeights | None) -> AogWeights:
        """Train on the exported network's features. Without `weights`, start from plain SVMs."""
        data = self._data
        config = self._config
        watch = self._watch
        rng = np.random.default_rng(0)
        crop_count = self._limit_crop_count(config.graph_crops)
        crops = iter(()) if self._mix is None else self._mix.crops(crop_count, rng)
        dataset = SvmDataset(
            extractor=FeatureExtractor(part_network_onnx, torch.get_num_threads()),
            stills=[next(crops) for _ in watch(range(crop_count), "crops")],
            tracks=[
                track
                for directory, frames in watch(data.clips, "clips")
                for track in tracks_of(directory, frames, rng)
            ],
            cost=_COST_FROM_SVMS if weights is None else _COST_FROM_NETWORK,
            without=config.without,
        )
        weights = weights or initialize_graph(dataset, watch)
        if dataset.stills:
            checkpoint = config.output_directory / "graph.safetensors"
            weights = train_graph(weights, dataset, checkpoint, watch)
        if data.calibration:
            photos = [plain(example) for example in watch(data.calibration, "calibration")]
            calibration_data = CalibrationData.from_photos(weights, dataset.extractor, photos)
            weights = ScoreCalibration.fit(calibration_data).apply(weights)
        if Piece.HMM in config.without:
            return replace(
                weights,
                path_weights=torch.zeros_like(weights.path_weights),
                status_change=torch.zeros_like(weights.status_change),
            )
        return train_part_hmm(weights, dataset, watch) if dataset.tracks else weights


def _read_graph_weights(model: bundle.Bundle) -> AogWeights:
    return AogWeights.from_bytes(model.networks[bundle.GRAPH_WEIGHTS])
