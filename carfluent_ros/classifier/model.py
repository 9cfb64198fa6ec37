"""PCA, VLAD and one-vs-rest SVMs over the paper's 16 fluents."""

from dataclasses import dataclass

import numpy as np
from safetensors.numpy import load, save

from carfluent_ros.arrays import Floats
from carfluent_ros.classifier.describe import Description
from carfluent_ros.classifier.features import Feature, Fusion
from carfluent_ros.vocabulary import PAPER_FLUENTS, Fluent

VLAD_FEATURES = (Feature.TPS, Feature.TRAJECTORIES)
_VLAD_KEYS = {"pca_mean": "mean", "pca_components": "components", "centres": "centres"}
"""Maps each field of `Vlad` to `<key>` in the safetensors key `<feature>.<key>`."""
_SVM_KEY = "svm.{fusion}"


def _normalize_l2(vector: Floats) -> Floats:
    return np.asarray(vector / (np.linalg.norm(vector) + 1e-9))


@dataclass(frozen=True)
class Vlad:
    pca_mean: Floats
    """(length,)"""
    pca_components: Floats
    """(reduced length, length)"""
    centres: Floats
    """(centre count, reduced length)"""

    def encode(self, rows: Floats) -> Floats:
        """Return the sum of the residuals at each centre, square-rooted and L2-normalised."""
        reduced = (rows - self.pca_mean) @ self.pca_components.T
        nearest = ((self.centres**2).sum(axis=1) - 2 * reduced @ self.centres.T).argmin(axis=1)
        sums = np.zeros_like(self.centres)
        np.add.at(sums, nearest, reduced - self.centres[nearest])
        return _normalize_l2(np.sign(sums) * np.sqrt(np.abs(sums))).ravel()


def encode_description(
    vlads: dict[Feature, Vlad], description: Description
) -> dict[Feature, Floats]:
    """Return one vector of fixed length for each feature of `description`."""
    return {feature: vlad.encode(description[feature]) for feature, vlad in vlads.items()} | {
        Feature.CNN: _normalize_l2(description[Feature.CNN]),
        Feature.STREAMING: description[Feature.STREAMING],
    }


def fuse_vectors(vectors: dict[Feature, Floats], fusion: Fusion) -> Floats:
    """Concatenate the `vectors` that `fusion` uses, and a 1 for the SVM's bias."""
    selected = [vectors[feature] for feature in fusion.features]
    return np.concatenate([*selected, [1]], dtype=np.float32)


@dataclass(frozen=True)
class Prediction:
    track_id: int
    fluent: Fluent
    score: float
    """The SVM's decision value. Below zero, `fluent` is only the best of 16 rejected classes."""


@dataclass(frozen=True)
class Classifier:
    vlads: dict[Feature, Vlad]
    svms: dict[Fusion, Floats]
    """(16, length) each."""

    def predict_fluents(self, cars: dict[int, Description], fusion: Fusion) -> list[Prediction]:
        """Return the best-scoring fluent of each car, in order of decreasing score."""
        predictions = []
        for track_id, description in cars.items():
            vector = fuse_vectors(encode_description(self.vlads, description), fusion)
            scores = self.svms[fusion] @ vector
            fluent = PAPER_FLUENTS[int(scores.argmax())]
            predictions.append(Prediction(track_id, fluent, float(scores.max())))
        return sorted(predictions, key=lambda prediction: -prediction.score)

    def to_bytes(self) -> bytes:
        """Return the contents of `classifier.safetensors`."""
        arrays = {
            _SVM_KEY.format(fusion=fusion): weights.astype(np.float16)
            for fusion, weights in self.svms.items()
        }
        for feature, vlad in self.vlads.items():
            arrays |= {f"{feature}.{key}": getattr(vlad, name) for name, key in _VLAD_KEYS.items()}
        return save({key: np.ascontiguousarray(values) for key, values in arrays.items()})

    @classmethod
    def from_bytes(cls, data: bytes) -> "Classifier":
        arrays = {key: values.astype(np.float32) for key, values in load(data).items()}
        vlads = {
            feature: Vlad(**{name: arrays[f"{feature}.{key}"] for name, key in _VLAD_KEYS.items()})
            for feature in VLAD_FEATURES
        }
        return cls(vlads, {fusion: arrays[_SVM_KEY.format(fusion=fusion)] for fusion in Fusion})
