"""Incremental CCCP: relabel some examples, cache their hard negatives, update, and repeat."""

import functools
import itertools
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import load_file, save_file

from carfluent_ros.arrays import Floats
from carfluent_ros.learning.ablation import Piece
from carfluent_ros.learning.car_samples import Sample
from carfluent_ros.learning.models.aog.weights import AogWeights
from carfluent_ros.learning.svm.dataset import SvmDataset, compute_sample_flow, extract_features
from carfluent_ros.learning.svm.pairs import find_pair_constraints
from carfluent_ros.learning.svm.solver import Solver
from carfluent_ros.learning.svm.stills import find_still_constraints
from carfluent_ros.learning.svm.terms import LinearGraphModel
from carfluent_ros.learning.watch import Watch
from carfluent_ros.system.atomic import atomic_write

ROUND_COUNT = 3
_EXAMPLES_PER_UPDATE = 1000
_SWEEP_COUNT = 8
_FINAL_SWEEP_COUNT = 60
_RIGID_DEFORMATION = torch.tensor([0.0, 1.0, 0.0, 1.0])
"""Keeps a part within the cells next to its anchor."""


def train_graph(
    initial: AogWeights, dataset: SvmDataset, checkpoint: Path, watch: Watch
) -> AogWeights:
    """Train appearance, deformation, motion and bias weights together. Resumes after any round."""
    model = _build_model(initial, dataset.without)
    solver = Solver(model.layout, dataset.cost)
    first_round = 0
    if checkpoint.exists():
        state = load_file(checkpoint)
        solver.restore(state)
        first_round = int(state["rounds"][0])
    examples: list[tuple[Sample, ...]] = [(sample,) for sample in dataset.stills]
    for track in dataset.tracks:
        examples += list(itertools.pairwise(sample for _, sample in track))[::2]
    for round_index in range(first_round, ROUND_COUNT):
        order = np.random.default_rng(round_index).permutation(len(examples)).tolist()
        for count, index in enumerate(watch(order, f"graph, round {round_index + 1}"), start=1):
            if constraints := _find_constraints(model, solver.weights, dataset, examples[index]):
                feature_vectors, losses = constraints
                negatives = list(zip(feature_vectors[1:], losses, strict=True))
                solver.add(index, feature_vectors[0], negatives)
            if count % _EXAMPLES_PER_UPDATE == 0:
                solver.solve(_SWEEP_COUNT)
        solver.solve(_FINAL_SWEEP_COUNT)
        with atomic_write(checkpoint) as path:
            save_file(solver.state() | {"rounds": np.array([round_index + 1])}, path)
    return model.build_weights(solver.weights)


def _build_model(initial: AogWeights, without: frozenset[Piece]) -> LinearGraphModel:
    fixed = {}
    if Piece.DEFORMATION in without:
        fixed["deformation"] = _RIGID_DEFORMATION.expand_as(initial.deformation)
    if Piece.MOTION in without:
        fixed["motion"] = torch.zeros_like(initial.motion)
    return LinearGraphModel(replace(initial, **fixed), frozenset(fixed))


def _find_constraints(
    model: LinearGraphModel, vector: Floats, dataset: SvmDataset, frames: tuple[Sample, ...]
) -> tuple[Floats, list[float]] | None:
    """Return the feature vectors of the true parse and the negatives, and the negatives' losses.

    `frames` is one still, or two consecutive crops of a track.
    """
    weights = model.build_weights(vector)
    features = extract_features(dataset.extractor, frames[::-1])
    if len(frames) == 2:
        flow = compute_sample_flow(frames[1:], frames[:1])
        losses = [dataset.build_loss(weights, sample) for sample in frames[::-1]]
        if (pair := find_pair_constraints(weights, features, losses, flow)) is None:
            return None
        score_pair = functools.partial(pair.score_parses, features=features, flow=flow)
        return model.compute_feature_vectors(vector, score_pair), pair.losses
    loss = dataset.build_loss(weights, frames[0]) if frames[0].car else None
    if (still := find_still_constraints(weights, features[0], loss)) is None:
        return None
    score_still = functools.partial(still.score_parses, features=features[0])
    return model.compute_feature_vectors(vector, score_still), still.losses
