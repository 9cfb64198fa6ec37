from dataclasses import replace

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from graph_builders import make_random_features, make_random_weights

from carfluent_ros.aog.crop import get_nominal_centre
from carfluent_ros.learning.models.aog.propagation import compute_tree_beliefs
from carfluent_ros.learning.models.aog.proposals import (
    TOP_VIEW_COUNT,
    VIEW_SCORE_MARGIN,
    compute_proposals,
    select_roots,
)
from carfluent_ros.learning.models.aog.structure import (
    BODY_CELLS,
    BODY_PROPOSAL_COUNT,
    BODY_RANGE,
    PROPOSAL_STATUS,
    TERMINAL_STATUS,
)
from carfluent_ros.vocabulary import OCCLUDED, VIEWS


def compute_cost(weights, dx, dy):
    return sum(weights[..., i, None, None] * term for i, term in enumerate((dx, dx**2, dy, dy**2)))


def enumerate_parses(weights, features):
    """Yield (score, view, body cell, each part's status and cell) for every body.

    Only the views that pass the cascade are included.
    """
    arrays = {name: tensor.double().numpy() for name, tensor in vars(weights).items()}
    features = features.double().numpy()
    y, x = np.indices(features.shape[:2])
    appearance = np.einsum("vpkc,hwc->vpkhw", arrays["part_templates"], features)
    cells = BODY_CELLS.long().numpy()

    def score_body(view, cell):
        templates = arrays["view_templates"][view] + arrays["type_templates"]
        score = (templates @ features[cell[1], cell[0]] + arrays["body_bias"][view]).max()
        return (
            score - compute_cost(arrays["body_deformation"], *(cell - get_nominal_centre())).item()
        )

    view_scores = np.array([max(score_body(v, cell) for cell in cells) for v in range(len(VIEWS))])
    for view in np.argsort(-view_scores)[:TOP_VIEW_COUNT]:
        if view_scores[view] < view_scores.max() - VIEW_SCORE_MARGIN:
            continue
        for cell in cells:
            score = score_body(view, cell)
            anchors = (arrays["anchors"][view] + cell)[..., None, None]
            maps = appearance[view] + arrays["part_bias"][view][..., None, None]
            maps -= compute_cost(
                arrays["deformation"][view], x - anchors[:, :, 0], y - anchors[:, :, 1]
            )
            parts = []
            for part_map, occluded_score in zip(maps, arrays["occluded_bias"][view], strict=True):
                terminal, row, column = np.unravel_index(part_map.argmax(), part_map.shape)
                visible_state = [TERMINAL_STATUS[terminal], column, row]
                parts.append(visible_state if part_map.max() > occluded_score else [OCCLUDED, 0, 0])
                score += max(part_map.max(), occluded_score)
            yield score, view, tuple(cell), parts


def make_case(seed):
    rng = np.random.default_rng(seed)
    return make_random_weights(rng), make_random_features(rng)


@pytest.mark.parametrize("seed", range(3))
def test_the_best_parse_equals_brute_force(seed):
    weights, features = make_case(seed)
    score, view, body_cell, parts = max(enumerate_parses(weights, features[0]))

    tree = compute_proposals(weights, features).tree
    beliefs = compute_tree_beliefs(tree)

    root_score = tree.body_scores[0, 0] + tree.part_scores[0, :, 0].amax(1).sum()
    assert root_score.item() == pytest.approx(score, abs=1e-3)
    assert beliefs.body.argmax() == 0
    assert tree.views[0, 0] == view
    assert tuple(tree.body_cells[0, 0].tolist()) == body_cell
    best_proposals = enumerate(beliefs.parts[0].argmax(1))
    assert [[PROPOSAL_STATUS[m], *tree.cells[0, p, m]] for p, m in best_proposals] == parts


def test_the_n_best_parses_are_distinct_and_sorted():
    weights, features = make_case(7)
    scores = {
        (view, cell): score for score, view, cell, _ in enumerate_parses(weights, features[0])
    }

    tree = compute_proposals(weights, features).tree

    cells = map(tuple, tree.body_cells[0].tolist())
    parses = list(zip(tree.views[0].tolist(), cells, strict=True))
    assert len(set(parses)) == BODY_PROPOSAL_COUNT
    assert parses == sorted(parses, key=lambda parse: -scores[parse])


def test_each_plausible_view_gets_a_root_and_adjacent_cells_are_suppressed():
    width = BODY_RANGE[0]
    root_maps = torch.zeros(1, TOP_VIEW_COUNT, len(BODY_CELLS))
    root_maps[0, 0, [20, 21 + width, 22, 60, 100]] = torch.tensor([9.0, 8, 7, 6, 5])
    root_maps[0, 1, 20] = 1
    root_maps[0, 2, 50] = 99

    scores, roots = select_roots(root_maps, torch.tensor([[True, True, False]]))

    assert scores.tolist() == [[9, 7, 6, 1]]
    assert roots.tolist() == [[20, 22, 60, len(BODY_CELLS) + 20]]


def test_a_box_is_regressed_from_the_features_at_its_cell():
    weights, features = make_case(0)
    weights = replace(weights, box_bias=weights.box_bias + torch.tensor([1.0, -2, 0, 0.5]))

    proposals = compute_proposals(weights, features)

    part, terminal, proposal = 4, 1, 3
    cell = proposals.tree.cells[0, part, proposal]
    x, y = cell.long()
    regression = weights.box_weights[part, terminal] @ features[0, y, x]
    offset, log_size = (regression + weights.box_bias[part, terminal]).split(2)
    centre = cell + 0.5 + offset
    expected = torch.cat([centre - log_size.exp() / 2, centre + log_size.exp() / 2])
    assert torch.allclose(proposals.boxes[0, part, proposal], expected, atol=1e-4)
