"""Temperature and bias scaling of the graph's scores, fitted to real photos."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import log_softmax, logsumexp

from carfluent_ros.arrays import Floats, Mask
from carfluent_ros.learning.car_samples import Sample
from carfluent_ros.learning.models.aog.hmm import compute_status_scores
from carfluent_ros.learning.models.aog.propagation import compute_tree_beliefs
from carfluent_ros.learning.models.aog.proposals import compute_proposals
from carfluent_ros.learning.models.aog.structure import TERMINAL_STATUS
from carfluent_ros.learning.models.aog.weights import AogWeights
from carfluent_ros.learning.svm.dataset import Extractor, extract_features
from carfluent_ros.learning.targets import build_targets
from carfluent_ros.vocabulary import ACTIVE, DOORS, PANELS, PARTS, VIEWS

_SCALED_FIELDS = (
    "view_templates", "type_templates", "body_bias", "body_deformation", "part_templates",
    "deformation", "part_bias", "occluded_bias", "motion", "view_change",
)  # fmt: skip
_IS_DOOR = np.array([part in DOORS for part in PANELS])
_OBLIQUE_CONTRAST = np.array([0.5 if "_" in view else -0.5 for view in VIEWS])


@dataclass(frozen=True)
class CalibrationData:
    """The graph's scores and the labels of N cars.

    Scores are float64, because the optimiser's finite differences would vanish in float32.
    """

    status_scores: Floats
    """(N, panels, 3)"""
    allowed: Mask
    """(N, panels, 3): the statuses that agree with the label."""
    view_scores: Floats
    """(N, V)"""
    views: Floats
    """(N, V) labelled probabilities; all zero where the view is unknown."""

    @classmethod
    def from_photos(
        cls, weights: AogWeights, extractor: Extractor, photos: list[Sample]
    ) -> "CalibrationData":
        status_scores = []
        view_scores = []
        for photo in photos:
            proposals = compute_proposals(weights, extract_features(extractor, [photo]))
            status_scores.append(compute_status_scores(compute_tree_beliefs(proposals.tree).parts))
            view_scores.append(proposals.view_scores)
        targets = build_targets(photos)
        return cls(
            status_scores=torch.cat(status_scores)[:, : len(PANELS)].double().numpy(),
            allowed=targets.allowed[:, : len(PANELS)].numpy(),
            view_scores=torch.cat(view_scores).double().numpy(),
            views=targets.views.double().numpy(),
        )

    def __getitem__(self, cars: Mask) -> "CalibrationData":
        return CalibrationData(*(column[cars] for column in vars(self).values()))


@dataclass(frozen=True)
class ScoreCalibration:
    inverse_temperature: float = 1.0
    """Multiplies every score, before the biases are added."""
    door_bias: float = 0.0
    """Added to the logit of a door being open."""
    hood_trunk_bias: float = 0.0
    oblique_bias: float = 0.0
    """Added to the logit of the four oblique views against the other four."""

    @classmethod
    def fit(cls, data: CalibrationData) -> "ScoreCalibration":
        """Return the MAP estimate under a unit normal prior, which matters when labels are few."""

        def compute_negative_log_posterior(parameters: Floats) -> float:
            trial = cls(np.exp(parameters[0]), *parameters[1:])
            statuses = logsumexp(trial.calibrate_statuses(data.status_scores), -1, data.allowed)
            views = data.views * trial.calibrate_views(data.view_scores)
            return float(parameters @ parameters / 2 - statuses.sum() - views.sum())

        log_scale, *biases = minimize(compute_negative_log_posterior, np.zeros(4)).x.tolist()
        return cls(float(np.exp(log_scale)), *biases)

    @property
    def _panel_biases(self) -> Floats:
        return np.where(_IS_DOOR, self.door_bias, self.hood_trunk_bias)

    def calibrate_statuses(self, status_scores: Floats) -> Floats:
        """Return log probabilities for `status_scores` (..., panels, 3)."""
        logits = self.inverse_temperature * status_scores
        logits[..., ACTIVE] += self._panel_biases
        return np.asarray(log_softmax(logits, axis=-1))

    def calibrate_views(self, view_scores: Floats) -> Floats:
        """Return log probabilities for `view_scores` (..., V)."""
        logits = self.inverse_temperature * view_scores + self.oblique_bias * _OBLIQUE_CONTRAST
        return np.asarray(log_softmax(logits, axis=-1))

    def apply(self, weights: AogWeights) -> AogWeights:
        """Return weights whose scores are the calibrated logits, with the same car probability."""
        scale = self.inverse_temperature
        scaled = {name: scale * getattr(weights, name) for name in _SCALED_FIELDS}
        part_biases = np.pad(self._panel_biases, (0, len(PARTS) - len(PANELS)))
        scaled["part_bias"] += torch.tensor(part_biases)[:, None] * (TERMINAL_STATUS == ACTIVE)
        scaled["body_bias"] += torch.tensor(self.oblique_bias * _OBLIQUE_CONTRAST)[:, None]
        root_calibration = weights.root_calibration / torch.tensor([scale, 1.0])
        return replace(weights, root_calibration=root_calibration, **scaled)
