"""The part HMM's transition weights, by a structural SVM over paths of proposals."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from carfluent_ros.arrays import Floats
from carfluent_ros.learning.clip_samples import Track
from carfluent_ros.learning.models.aog.hmm import (
    bound_evidence,
    center_boxes_on_body,
    compute_evidence_weight,
    run_viterbi_step,
    score_transitions,
)
from carfluent_ros.learning.models.aog.propagation import compute_temporal_potentials, run_loopy_bp
from carfluent_ros.learning.models.aog.proposals import compute_proposals
from carfluent_ros.learning.models.aog.weights import AogWeights
from carfluent_ros.learning.svm.dataset import SvmDataset, compute_sample_flow, extract_features
from carfluent_ros.learning.svm.pairs import EXCLUSION_PENALTY, label_proposals
from carfluent_ros.learning.svm.solver import Solver
from carfluent_ros.learning.svm.weights import Block, Layout
from carfluent_ros.learning.watch import Watch
from carfluent_ros.vocabulary import PANELS

_ROUND_COUNT = 4
_SWEEP_COUNT = 200
_COST = 0.02
_LOSS_PER_FRAME = 2.0
"""Half of `MAX_EVIDENCE`."""
_FRAMES_PER_EXAMPLE = 4
"""The HMM runs online, so the true path must win at every such step, not only at a clip's end."""


@dataclass(frozen=True)
class Trellis:
    """F consecutive parses of a track. Only panels produce events, so P covers only those."""

    evidence: Tensor
    """(F, P, M)"""
    boxes: Tensor
    """(F, P, M, 4), relative to the body."""
    true: Tensor
    """(F, P, M): the proposals that agree with the labels."""
    wrong: Tensor
    """(F, P, M): the proposals that incur the loss."""


def train_part_hmm(weights: AogWeights, dataset: SvmDataset, watch: Watch) -> AogWeights:
    tracks = watch(dataset.tracks, "tracks")
    return fit_transitions(weights, [_build_trellis(weights, dataset, track) for track in tracks])


def _build_trellis(weights: AogWeights, dataset: SvmDataset, track: Track) -> Trellis:
    samples = [sample for _, sample in track]
    elapsed = torch.tensor(np.diff([stamp for stamp, _ in track]), dtype=torch.float32)
    proposals = compute_proposals(weights, extract_features(dataset.extractor, samples))
    tree = proposals.tree[1:]
    previous_tree = proposals.tree[:-1]
    flow = compute_sample_flow(samples[1:], samples[:-1])
    potentials = compute_temporal_potentials(weights, tree, previous_tree, flow)
    beliefs = run_loopy_bp(tree, previous_tree, potentials)
    evidence = compute_evidence_weight(elapsed)[:, None, None] * bound_evidence(beliefs.parts)
    body_cells = tree.body_cells[torch.arange(len(elapsed)), beliefs.body.argmax(1)]
    boxes = center_boxes_on_body(proposals.boxes[1:], body_cells)
    losses = [dataset.build_loss(weights, sample) for sample in samples[1:]]
    true, wrong = label_proposals(tree, losses)
    columns = (evidence, boxes, true.parts, wrong.parts)
    return Trellis(*(column[:, : len(PANELS)] for column in columns))


def fit_transitions(weights: AogWeights, trellises: list[Trellis]) -> AogWeights:
    """Return `weights` with `path_weights` and `status_change` fitted to `trellises`."""
    layout = Layout(
        {
            "path_weights": Block(weights.path_weights.numpy(), (0, 0.02, 0, 0.02, 0, 1, 0.5), 0),
            "status_change": Block(weights.status_change.numpy(), 1 - np.eye(3), 0),
            "constant": Block(np.ones(1), 0),
        }
    )
    solver = Solver(layout, _COST)

    def build_weights(vector: Tensor) -> AogWeights:
        fields = layout.named(vector)
        return replace(
            weights, path_weights=fields["path_weights"], status_change=fields["status_change"]
        )

    vector = torch.tensor(layout.start, dtype=torch.float32)
    for _ in range(_ROUND_COUNT):
        example_ids = itertools.count()
        for trellis in trellises:
            variable = vector.clone().requires_grad_()
            scores = score_transitions(
                build_weights(variable), trellis.boxes[:-1], trellis.boxes[1:]
            )
            edge_features = _compute_jacobian(scores, variable)
            transitions = scores.detach()
            # A jump at its maximum cost does not depend on the weights: it joins the constant.
            edge_features[..., -1] = transitions - edge_features @ vector
            for true, negative, loss in _list_constraints(trellis, transitions, edge_features):
                solver.add(next(example_ids), true, [(negative, loss)])
        solver.solve(_SWEEP_COUNT)
        vector = torch.tensor(solver.weights, dtype=torch.float32)
    return build_weights(vector)


def _compute_jacobian(outputs: Tensor, variable: Tensor) -> Tensor:
    """Return the derivatives (*outputs.shape, D) for a short `variable` (D,).

    Differentiating the backward pass takes one pass per weight, instead of one per output.
    """
    probe = torch.zeros_like(outputs, requires_grad=True)
    (gradient,) = torch.autograd.grad(outputs, variable, probe, create_graph=True)
    (jacobian,) = torch.autograd.grad(
        gradient, probe, torch.eye(len(variable)), is_grads_batched=True
    )
    return jacobian.movedim(0, -1)


def _list_constraints(
    trellis: Trellis, transitions: Tensor, edge_features: Tensor
) -> Iterator[tuple[Floats, Floats, float]]:
    """Yield the feature vectors of a true path and of its worst violator, and the latter's loss.

    `edge_features` (F - 1, P, M, M, D) has the constant's feature last.
    """
    true_paths = find_best_paths(trellis.evidence - EXCLUSION_PENALTY * ~trellis.true, transitions)
    negative_paths = find_best_paths(
        trellis.evidence + _LOSS_PER_FRAME * trellis.wrong, transitions
    )
    parts = torch.arange(trellis.evidence.shape[1])

    def sum_features(paths: Tensor) -> Floats:
        frames = torch.arange(len(paths))[:, None]
        features = edge_features[frames[:-1], parts, paths[:-1], paths[1:]].sum(0)
        features[:, -1] += trellis.evidence[frames, parts, paths].sum(0)
        return features.numpy()

    for end in range(len(true_paths) - 1, 0, -_FRAMES_PER_EXAMPLE):
        is_wrong = trellis.wrong[torch.arange(end + 1)[:, None], parts, negative_paths[end]]
        losses = (_LOSS_PER_FRAME * is_wrong.sum(0)).tolist()
        yield from zip(
            sum_features(true_paths[end]), sum_features(negative_paths[end]), losses, strict=True
        )


def find_best_paths(evidence: Tensor, transitions: Tensor) -> list[Tensor]:
    """Return, for each frame f, every part's best path (f + 1, P) that ends in that frame.

    `evidence` is (F, P, M), and `transitions` (F - 1, P, M, M) leads from each frame to the next.
    """
    scores = evidence[0]
    parts = torch.arange(len(scores))
    paths_by_state = torch.arange(scores.shape[1]).expand(1, *scores.shape)
    paths = [paths_by_state[:, parts, scores.argmax(1)]]
    for transition, frame_evidence in zip(transitions, evidence[1:], strict=True):
        predecessors = (scores[..., None] + transition).argmax(1)
        scores = run_viterbi_step(scores, transition, frame_evidence)
        paths_by_state = torch.cat(
            [paths_by_state[:, parts[:, None], predecessors], paths_by_state[-1:]]
        )
        paths.append(paths_by_state[:, parts, scores.argmax(1)])
    return paths
