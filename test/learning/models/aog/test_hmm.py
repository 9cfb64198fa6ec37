import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

torch = pytest.importorskip("torch")

from graph_builders import make_random_weights, to_tensor

from carfluent_ros.learning.models.aog.hmm import (
    MAX_JUMP_COST,
    compute_status_scores,
    run_viterbi_step,
    score_transitions,
)
from carfluent_ros.learning.models.aog.structure import PART_PROPOSAL_COUNT, PROPOSAL_STATUS
from carfluent_ros.ops import boxes
from carfluent_ros.vocabulary import ACTIVE, INACTIVE, OCCLUDED

WEIGHTS = make_random_weights(np.random.default_rng(0))
BOXES = torch.tensor([0.0, 0.0, 4.0, 4.0]).expand(PART_PROPOSAL_COUNT, 4)


def make_evidence(status):
    return torch.where(status == PROPOSAL_STATUS, 0, -4.0)


@given(st.integers(0, 9999), st.integers(2, 4))
def test_online_scores_equal_the_best_of_all_paths(seed, length):
    rng = np.random.default_rng(seed)
    evidence = rng.normal(0, 3, (length, PART_PROPOSAL_COUNT))
    shape = (length, PART_PROPOSAL_COUNT, 2)
    part_boxes = to_tensor(boxes.from_centres(rng.normal(0, 2, shape), rng.uniform(2, 6, shape)))
    transitions = score_transitions(WEIGHTS, part_boxes[:-1], part_boxes[1:])
    paths = np.array(list(itertools.product(range(PART_PROPOSAL_COUNT), repeat=length)))
    frames = np.arange(length)
    path_scores = evidence[frames, paths].sum(1)
    path_scores += transitions.numpy()[frames[:-1], paths[:, :-1], paths[:, 1:]].sum(1)
    expected = path_scores.reshape(-1, PART_PROPOSAL_COUNT).max(0) - path_scores.max()

    scores = to_tensor(evidence[0])
    for transition, frame_evidence in zip(transitions, to_tensor(evidence[1:]), strict=True):
        scores = run_viterbi_step(scores, transition, frame_evidence)

    assert np.allclose(scores, expected, atol=1e-4)
    by_status = [expected[PROPOSAL_STATUS.numpy() == status].max() for status in range(3)]
    assert np.allclose(compute_status_scores(scores), by_status, atol=1e-4)


def test_a_transition_weighs_shift_scale_and_overlap():
    moved = BOXES + torch.tensor([0, 0, 2, 0])
    ds = np.log(1.5) / 2

    expected = WEIGHTS.path_weights.numpy() @ (1, 1, 0, 0, ds, ds**2, 1 - 16 / 24)

    assert score_transitions(WEIGHTS, BOXES, moved)[0, 0].item() == pytest.approx(-expected)


def test_a_jump_is_capped_and_only_counts_within_a_visible_status():
    scores = score_transitions(WEIGHTS, BOXES, BOXES + 30)

    assert scores[0, 1] == -MAX_JUMP_COST
    assert scores[-1, -1] == 0
    assert scores[-1, 2] == -WEIGHTS.status_change[OCCLUDED, ACTIVE]


def test_one_contrary_parse_keeps_the_status_and_two_change_it_however_long_it_held():
    transitions = score_transitions(WEIGHTS, BOXES, BOXES)
    scores = make_evidence(INACTIVE)
    for _ in range(2000):
        scores = run_viterbi_step(scores, transitions, make_evidence(INACTIVE))

    after_one = run_viterbi_step(scores, transitions, make_evidence(ACTIVE))
    after_two = run_viterbi_step(after_one, transitions, make_evidence(ACTIVE))

    assert compute_status_scores(after_one).argmax() == INACTIVE
    assert compute_status_scores(after_two).argmax() == ACTIVE
