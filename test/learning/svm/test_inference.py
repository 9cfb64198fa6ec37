"""The SVM's feature vectors against inference's scores, and its searches against brute force."""

import functools
import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

torch = pytest.importorskip("torch")

from graph_builders import make_random_features, make_random_weights, to_tensor

from carfluent_ros.aog.crop import GRID_SIZE
from carfluent_ros.io.labels import CarLabel, PartLabel
from carfluent_ros.learning.ablation import Piece
from carfluent_ros.learning.car_samples import Sample
from carfluent_ros.learning.models.aog.hmm import score_transitions
from carfluent_ros.learning.models.aog.propagation import compute_temporal_potentials
from carfluent_ros.learning.models.aog.proposals import compute_proposals
from carfluent_ros.learning.models.aog.structure import (
    BODY_PROPOSAL_COUNT,
    PART_PROPOSAL_COUNT,
    PROPOSAL_STATUS,
    TERMINAL_COUNT,
    TERMINAL_STATUS,
)
from carfluent_ros.learning.svm.loss import LOSS, StructuredLoss
from carfluent_ros.learning.svm.pairs import PairConstraints
from carfluent_ros.learning.svm.paths import Trellis, find_best_paths, fit_transitions
from carfluent_ros.learning.svm.stills import find_still_constraints
from carfluent_ros.learning.svm.terms import LinearGraphModel, score_assignments
from carfluent_ros.learning.targets import build_targets
from carfluent_ros.vocabulary import ACTIVE, INACTIVE, PARSED_TYPES, PARTS, VIEWS, Part

DOOR = PARTS.index(Part.DOOR_FRONT_LEFT)


def make_case(seed):
    """Return a generator, a model, a weight vector away from its start, and two frames."""
    rng = np.random.default_rng(seed)
    model = LinearGraphModel(make_random_weights(rng))
    layout = model.layout
    noise = 0.1 * layout.freedom * rng.normal(size=len(layout.start))
    return rng, model, np.maximum(layout.start + noise, layout.least), make_random_features(rng, 2)


def make_loss(*without):
    parts = {
        Part.DOOR_FRONT_LEFT: PartLabel(status="open", box=(0.1, 0.3, 0.3, 0.8)),
        Part.HOOD: PartLabel(status="occluded"),
        Part.TRUNK: PartLabel(status="closed"),
    }
    car = CarLabel(box=(0.25, 0.2, 0.75, 0.95), view="back", type="suv", parts=parts)
    target = build_targets([Sample(None, car, rendered=True)])[0]
    return StructuredLoss.from_target(target, torch.ones(len(PARTS)), frozenset(without))


@pytest.mark.parametrize("seed", range(5))
def test_weights_times_features_is_the_inference_score_of_any_pair_of_parses(seed):
    rng, model, vector, features = make_case(seed)
    weights = model.build_weights(vector)
    flow = to_tensor(rng.normal(0, 2, (1, *GRID_SIZE[::-1], 2)))
    proposals = compute_proposals(weights, features)
    tree = proposals.tree
    bodies = torch.tensor(rng.integers(BODY_PROPOSAL_COUNT, size=(8, 2)))
    parts = torch.tensor(rng.integers(PART_PROPOSAL_COUNT, size=(8, 2, len(PARTS))))
    pairs = PairConstraints(tree, proposals.type_scores.argmax(2), bodies, parts, [])

    feature_vectors = model.compute_feature_vectors(
        vector, functools.partial(pairs.score_parses, features=features, flow=flow)
    )

    potentials = compute_temporal_potentials(weights, tree[:1], tree[1:], flow)
    part_indices = range(len(PARTS))
    for feature_vector, body, part in zip(feature_vectors, bodies, parts, strict=True):
        expected = potentials.body[0, body[0], body[1]]
        expected = expected + potentials.parts[0, part_indices, part[0], part[1]].sum()
        for row in range(2):
            expected += tree.body_scores[row, body[row]]
            expected += tree.part_scores[row, part_indices, body[row], part[row]].sum()
        assert vector @ feature_vector == pytest.approx(expected.item(), abs=0.01)


def sample_neighbours(parse, rng):
    """Yield parses that differ from `parse` at one node."""
    for part in rng.integers(len(PARTS), size=150):
        terminals = parse.terminals.clone()
        terminals[part] = int(rng.integers(TERMINAL_COUNT + 1))
        cells = parse.cells.clone()
        cell = cells[part].numpy() + rng.integers(-4, 5, 2)
        cells[part] = to_tensor(cell.clip(0, np.array(GRID_SIZE) - 1))
        yield replace(parse, terminals=terminals, cells=cells)
    yield from (replace(parse, type=index) for index in range(len(PARSED_TYPES)))


@pytest.mark.parametrize("seed", range(8))
def test_no_neighbouring_parse_beats_the_relabelled_truth_or_the_hardest_negative(seed):
    rng, model, vector, (features, _) = make_case(seed)
    weights = model.build_weights(vector)
    loss = make_loss()

    constraints = find_still_constraints(weights, features, loss)

    true = constraints.true
    assert (VIEWS[true.view], true.terminals[0]) == ("back", TERMINAL_COUNT)
    assert TERMINAL_STATUS[true.terminals[DOOR]] == ACTIVE
    assert (true.cells[DOOR] - torch.tensor([7.5, 17.1])).abs().max() <= 4
    scores = constraints.score_parses(weights, features)
    max_violation = (scores[1:] + torch.tensor(constraints.losses)).max()
    parses = [*sample_neighbours(true, rng), *sample_neighbours(constraints.negatives[0], rng)]
    for parse, score in zip(parses, score_assignments(weights, features, parses), strict=True):
        assert score + loss.evaluate(parse) <= max_violation + 1e-3
        assert score <= scores[0] + 1e-3 or not loss.true.contains_nodes(parse).all()


def test_in_a_crop_without_a_car_the_background_must_beat_the_best_parse():
    _, model, vector, features = make_case(0)
    weights = model.build_weights(vector)

    constraints = find_still_constraints(weights, features[0], None)

    tree = compute_proposals(weights, features[:1]).tree
    root_score = tree.body_scores[0, 0] + tree.part_scores[0, :, 0].amax(1).sum()
    scores = (
        vector
        @ model.compute_feature_vectors(
            vector, functools.partial(constraints.score_parses, features=features[0])
        ).T
    )
    assert constraints.true is None
    assert set(constraints.losses) == {LOSS}
    assert scores[0] == pytest.approx(model.layout.named(vector)["background"][0], abs=1e-4)
    assert scores[1] == pytest.approx(root_score.item(), abs=0.01)


def test_the_loss_is_for_view_type_overlap_or_status_unless_that_is_ablated():
    _, model, vector, (features, _) = make_case(0)
    true = find_still_constraints(model.build_weights(vector), features, make_loss()).true
    is_door = torch.arange(len(PARTS)) == DOOR
    parses = [
        true,
        replace(true, view=0),
        replace(true, type=0),
        replace(true, cells=true.cells + is_door[:, None] * torch.tensor([9, 0])),
        replace(true, terminals=torch.where(is_door, 0, true.terminals)),
    ]

    def list_losses(*without):
        return [make_loss(*without).evaluate(parse) / LOSS for parse in parses]

    assert list_losses() == [0, 1, 1, 1, 1]
    assert list_losses(Piece.VIEW_LOSS) == [0, 0, 0, 1, 1]
    assert list_losses(Piece.STATUS_LOSS) == [0, 1, 1, 1, 0]


@given(st.integers(0, 9999))
def test_best_paths_equal_brute_force_at_every_frame(seed):
    rng = np.random.default_rng(seed)
    evidence = rng.normal(size=(4, 1, 3))
    transitions = rng.normal(size=(3, 1, 3, 3))

    def score_path(path):
        edges = sum(transitions[t, 0, a, b] for t, (a, b) in enumerate(itertools.pairwise(path)))
        return edges + evidence[range(len(path)), 0, path].sum()

    for path in find_best_paths(torch.tensor(evidence), torch.tensor(transitions)):
        expected = max(itertools.product(range(3), repeat=len(path)), key=score_path)
        assert tuple(path[:, 0].tolist()) == expected


def test_flickering_evidence_teaches_the_hmm_to_hold_a_status():
    rng = np.random.default_rng(0)
    weights = replace(make_random_weights(rng), status_change=torch.zeros(3, 3))
    is_closed = PROPOSAL_STATUS == INACTIVE
    true = is_closed.expand(13, 6, -1)
    boxes = torch.tensor([-2.0, -2, 2, 2]).expand(*true.shape, 4)

    def make_flickering_evidence():
        looks_open = (rng.random((13, 6, 1)) < 0.5) & (np.arange(13) % 4 == 2)[:, None, None]
        is_preferred = torch.where(torch.tensor(looks_open), PROPOSAL_STATUS == ACTIVE, is_closed)
        return torch.where(is_preferred, 0, -4.0)

    def count_errors(weights, evidence):
        transitions = score_transitions(weights, boxes[:-1], boxes[1:])
        return (~is_closed[find_best_paths(evidence, transitions)[-1]]).sum()

    trellises = [Trellis(make_flickering_evidence(), boxes, true, ~true) for _ in range(12)]
    trained = fit_transitions(weights, trellises)

    held_out = make_flickering_evidence()
    assert count_errors(weights, held_out) > 3
    assert count_errors(trained, held_out) == 0
