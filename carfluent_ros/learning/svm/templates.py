"""Initial weights for any features: plain SVMs as templates, and ridge regression for boxes."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from carfluent_ros.aog.crop import GRID_SIZE
from carfluent_ros.arrays import Floats
from carfluent_ros.learning.graph_weights import AogParameters
from carfluent_ros.learning.models.aog.weights import AogWeights
from carfluent_ros.learning.svm.dataset import SvmDataset
from carfluent_ros.learning.svm.loss import LOSS
from carfluent_ros.learning.svm.solver import Solver
from carfluent_ros.learning.svm.weights import Block, Layout
from carfluent_ros.learning.targets import build_targets
from carfluent_ros.learning.watch import Watch
from carfluent_ros.vocabulary import PARTS

_MAX_CROP_COUNT = 6000
_MAX_POSITIVE_COUNT = 400
_MAX_NEGATIVE_COUNT = 1600
_COST = 0.02
_SWEEP_COUNT = 30
_RIDGE_PENALTY = 30.0
_UNLABELLED = -1


def initialize_graph(dataset: SvmDataset, watch: Watch) -> AogWeights:
    """Fit one SVM for each view, each type, and each part's view, status and aspect cluster.

    A part's negatives are the same view's other parts and statuses, and random cells.
    """
    samples = [sample for sample in dataset.stills if sample.car][:_MAX_CROP_COUNT]
    targets = build_targets(samples)
    rng = np.random.default_rng(0)
    parameters = AogParameters(len(dataset.extractor(samples[0].image)))
    parameters.initialise(targets)
    weights = parameters.export_weights()
    terminals = parameters.match_terminals(targets).numpy()
    views = np.where(targets.views.any(dim=1), targets.views.argmax(dim=1), _UNLABELLED)
    centres = targets.centres.numpy()
    sizes = targets.sizes.numpy()

    part_positions = centres + rng.normal(0, np.maximum(0.1 * sizes, 0.5))
    random_positions = rng.uniform(0, GRID_SIZE, centres.shape)
    positions = np.hstack([part_positions, random_positions, targets.body.numpy()[:, None]])
    cells = positions.round().astype(int).clip(0, np.array(GRID_SIZE) - 1)
    features = np.array(
        [
            dataset.extractor(samples[index].image)[:, cells[index, :, 1], cells[index, :, 0]].T
            for index in watch(range(len(samples)), "templates")
        ]
    )
    for templates, biases, labels in (
        (weights.view_templates, weights.body_bias, views),
        (weights.type_templates, weights.body_bias.T, targets.types.numpy()),
    ):
        for index in range(len(templates)):
            positives = features[labels == index, -1]
            negatives = features[(labels != index) & (labels != _UNLABELLED), -1]
            templates[index], bias = _fit_svm(positives, negatives, rng)
            biases[index] += bias
    for view, part, terminal in np.ndindex(*weights.part_bias.shape):
        matches = terminals[:, part, terminal]
        is_negative = np.ones(features.shape[:2], bool) & (views == view)[:, None]
        is_negative[:, : len(PARTS)] &= targets.located.numpy()
        is_negative[matches, part] = False
        negative_indices = rng.permutation(np.argwhere(is_negative))[:_MAX_NEGATIVE_COUNT]
        weights.part_templates[view, part, terminal], bias = _fit_svm(
            features[matches & (views == view), part], features[tuple(negative_indices.T)], rng
        )
        weights.part_bias[view, part, terminal] += bias
    box_targets = np.dstack([centres - cells[:, : len(PARTS)], np.log(sizes)])
    for part, terminal in np.ndindex(*weights.box_bias.shape[:2]):
        if (matches := terminals[:, part, terminal]).any():
            weights.box_weights[part, terminal], weights.box_bias[part, terminal] = _fit_ridge(
                features[matches, part], box_targets[matches, part]
            )
    return replace(weights, occluded_bias=weights.occluded_bias - 2)


def _fit_svm(
    positives: Floats, negatives: Floats, rng: np.random.Generator
) -> tuple[Tensor, float]:
    """Return a template (C,) and a bias that separate the classes by the structural SVM's loss."""
    layout = Layout(
        {"template": Block(np.zeros(positives.shape[1])), "bias": Block(np.zeros(1), 5)}
    )
    solver = Solver(layout, _COST)
    rows = [np.append(row, 1) for row in rng.permutation(positives)[:_MAX_POSITIVE_COUNT]]
    rows += [-np.append(row, 1) for row in rng.permutation(negatives)[:_MAX_NEGATIVE_COUNT]]
    for index, row in enumerate(rows):
        solver.add(index, row, [(layout.zeros(), LOSS / 2)])
    solver.solve(_SWEEP_COUNT)
    return torch.tensor(solver.weights[:-1]), float(solver.weights[-1])


def _fit_ridge(features: Floats, box_targets: Floats) -> tuple[Tensor, Tensor]:
    """Return the weights (4, C) and biases (4,) that predict `box_targets` from `features`."""
    feature_mean = features.mean(axis=0)
    target_mean = box_targets.mean(axis=0)
    centred = features - feature_mean
    penalty = (_RIDGE_PENALTY * centred.var() + 1e-6) * np.eye(len(feature_mean))
    weights = np.linalg.solve(
        centred.T @ centred + penalty, centred.T @ (box_targets - target_mean)
    )
    return torch.tensor(weights.T), torch.tensor(target_mean - feature_mean @ weights)
