from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

torch = pytest.importorskip("torch")

from graph_builders import make_random_weights, to_tensor

from carfluent_ros.aog.crop import GRID_SIZE
from carfluent_ros.learning.models.aog.propagation import (
    ParseTree,
    Potentials,
    compute_temporal_potentials,
    compute_tree_beliefs,
    run_loopy_bp,
)
from carfluent_ros.learning.models.aog.proposals import compute_proposals

BODY_COUNT = 3
PROPOSAL_COUNT = 4
DOOR = (12, 18)
DECOY = (22, 18)
PREVIOUS_DOOR = (20, 18)


def make_random_tree(rng, row_count, part_count):
    body_scores = rng.normal(size=(row_count, BODY_COUNT))
    part_scores = rng.normal(size=(row_count, part_count, BODY_COUNT, PROPOSAL_COUNT))
    part_scores += rng.normal(size=(row_count, part_count, 1, PROPOSAL_COUNT))
    return ParseTree(None, None, to_tensor(body_scores), None, to_tensor(part_scores))


def make_random_problem(seed, row_count, part_count):
    rng = np.random.default_rng(seed)
    trees = [make_random_tree(rng, row_count, part_count) for _ in range(2)]
    potentials = Potentials(
        to_tensor(rng.normal(size=(row_count, BODY_COUNT, BODY_COUNT))),
        to_tensor(rng.normal(size=(row_count, part_count, PROPOSAL_COUNT, PROPOSAL_COUNT))),
    )
    return *trees, potentials


@given(st.integers(0, 9999))
def test_tree_beliefs_are_the_exact_max_marginals(seed):
    tree = make_random_tree(np.random.default_rng(seed), 1, 2)
    first, second = tree.part_scores[0]
    joint = tree.body_scores[0, :, None, None] + first[:, :, None] + second[:, None, :]
    joint -= joint.max()

    beliefs = compute_tree_beliefs(tree)

    assert torch.allclose(beliefs.body[0], joint.amax((1, 2)), atol=1e-5)
    expected = torch.stack([joint.amax((0, 2)), joint.amax((0, 1))])
    assert torch.allclose(beliefs.parts[0], expected, atol=1e-5)


def test_on_one_loop_converged_beliefs_give_the_exact_best_assignment():
    tree, previous_tree, potentials = make_random_problem(0, 300, 1)
    frame, previous_frame = (
        t.body_scores[..., None] + t.part_scores[:, 0] for t in (tree, previous_tree)
    )
    joint = frame[:, :, :, None, None] + previous_frame[:, None, None]
    joint += potentials.body[:, :, None, :, None] + potentials.parts[:, 0, None, :, None, :]
    expected = joint.amax((3, 4)).flatten(1).argmax(1)

    def get_best_states(beliefs):
        return beliefs.body.argmax(1) * PROPOSAL_COUNT + beliefs.parts[:, 0].argmax(1)

    beliefs = run_loopy_bp(tree, previous_tree, potentials)

    later = run_loopy_bp(tree, previous_tree, potentials, round_count=12)
    converged = (later.parts - beliefs.parts).abs().amax((1, 2)) < 1e-3
    assert converged.sum() > 240
    assert torch.equal(get_best_states(beliefs)[converged], expected[converged])
    assert (get_best_states(compute_tree_beliefs(tree)) != expected).sum() > 50


@pytest.mark.parametrize("round_count", [2, 10])
def test_the_factored_rounds_equal_plain_message_passing(round_count):
    tree, previous_tree, potentials = make_random_problem(1, 20, 3)
    frames = [
        (previous_tree, potentials.body.mT, potentials.parts.mT),
        (tree, potentials.body, potentials.parts),
    ]
    body_message = torch.zeros_like(tree.body_scores)
    part_messages = torch.zeros_like(tree.part_scores[:, :, 0])
    for round_index in range(round_count):
        frame, body_edge, part_edges = frames[round_index % 2]
        expected = compute_tree_beliefs(
            replace(
                frame,
                body_scores=frame.body_scores + body_message,
                part_scores=frame.part_scores + part_messages[:, :, None],
            )
        )
        body_message = ((expected.body - body_message)[..., None] + body_edge).amax(1)
        part_messages = ((expected.parts - part_messages)[..., None] + part_edges).amax(2)

    beliefs = run_loopy_bp(tree, previous_tree, potentials, round_count)

    assert torch.allclose(beliefs.body, expected.body, atol=1e-3)
    assert torch.allclose(beliefs.parts, expected.parts, atol=1e-3)


@pytest.fixture
def weights():
    """Part 0's inactive terminal responds to channel 0, and may lie anywhere."""
    weights = make_random_weights(np.random.default_rng(0), channel_count=2)
    templates = torch.zeros_like(weights.part_templates)
    templates[:, 0, 0, 0] = 1
    zeroed = {
        name: getattr(weights, name) * 0 for name in ("deformation", "part_bias", "occluded_bias")
    }
    return replace(weights, part_templates=templates, **zeroed)


def build_tree(weights, responses):
    features = torch.zeros(1, *GRID_SIZE[::-1], 2)
    for (x, y), response in responses.items():
        features[0, y, x, 0] = response
    return compute_proposals(weights, features).tree


def locate_door(weights, tree, previous_tree, displacement):
    flow = to_tensor(displacement).expand(1, *GRID_SIZE[::-1], 2)
    potentials = compute_temporal_potentials(weights, tree, previous_tree, flow)
    beliefs = run_loopy_bp(tree, previous_tree, potentials)
    return tuple(tree.cells[0, 0, beliefs.parts[0, 0].argmax()].tolist())


def test_the_motion_term_corrects_a_parse_that_prefers_a_decoy(weights):
    previous_tree = build_tree(weights, {PREVIOUS_DOOR: 8})
    tree = build_tree(weights, {DOOR: 6, DECOY: 7})
    displacement = np.subtract(PREVIOUS_DOOR, DOOR)

    assert locate_door(weights, tree, previous_tree, displacement) == DOOR
    # Without flow, the decoy is nearer to the door's previous cell.
    assert locate_door(weights, tree, previous_tree, (0, 0)) == DECOY
    without_motion = replace(weights, motion=torch.zeros(2))
    assert locate_door(without_motion, tree, previous_tree, displacement) == DECOY


def test_strong_evidence_overrides_a_wrong_previous_parse(weights):
    previous_tree = build_tree(weights, {DECOY: 8})
    tree = build_tree(weights, {DOOR: 9, DECOY: 3})

    assert locate_door(weights, tree, previous_tree, (0, 0)) == DOOR
