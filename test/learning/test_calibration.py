from dataclasses import astuple

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from graph_builders import make_random_features, make_random_weights

from carfluent_ros.learning.calibration import CalibrationData, ScoreCalibration
from carfluent_ros.learning.models.aog.hmm import compute_status_scores
from carfluent_ros.learning.models.aog.proposals import compute_proposals
from carfluent_ros.learning.models.aog.scoring import compute_car_logits
from carfluent_ros.vocabulary import PANELS


def test_the_fit_recovers_the_parameters_that_generated_the_labels():
    rng = np.random.default_rng(0)
    expected = ScoreCalibration(0.6, 1.5, -1.0, 0.8)
    scores = rng.normal(0, 3, (8000, 6, 3))
    statuses = (expected.calibrate_statuses(scores) + rng.gumbel(size=scores.shape)).argmax(-1)
    view_scores = rng.normal(0, 3, (8000, 8))
    views = (expected.calibrate_views(view_scores) + rng.gumbel(size=(8000, 8))).argmax(-1)

    fitted = ScoreCalibration.fit(
        CalibrationData(scores, np.eye(3, dtype=bool)[statuses], view_scores, np.eye(8)[views])
    )

    assert astuple(fitted) == pytest.approx(astuple(expected), abs=0.08)


@pytest.fixture
def case():
    rng = np.random.default_rng(0)
    return make_random_weights(rng), make_random_features(rng)


def test_calibrated_weights_give_the_calibrated_status_probabilities(case):
    weights, features = case
    calibration = ScoreCalibration(0.7, 0.4, -0.3)

    before = compute_proposals(weights, features).tree
    after = compute_proposals(calibration.apply(weights), features).tree

    assert before.views[0, 0] == after.views[0, 0]
    assert torch.equal(before.body_cells[0, 0], after.body_cells[0, 0])
    scores_before, scores_after = (
        compute_status_scores(tree.part_scores[0, : len(PANELS), 0]) for tree in (before, after)
    )
    expected = np.exp(calibration.calibrate_statuses(scores_before.numpy()))
    # The biases reorder the runner-up parses, which can move a part's peaks.
    has_same_cells = (before.cells == after.cells)[0, : len(PANELS)].flatten(1).all(1).numpy()
    assert has_same_cells[:2].any()
    assert has_same_cells[2:].any()
    probabilities = scores_after.softmax(1).numpy()
    assert np.allclose(probabilities[has_same_cells], expected[has_same_cells], atol=1e-3)


def test_the_temperature_leaves_the_car_logit_unchanged(case):
    weights, features = case

    def compute_car_logit(weights):
        tree = compute_proposals(weights, features).tree
        root_score = tree.body_scores[0, 0] + tree.part_scores[0, :, 0].amax(1).sum()
        return compute_car_logits(weights, root_score).item()

    calibrated = ScoreCalibration(0.7).apply(weights)

    assert compute_car_logit(calibrated) == pytest.approx(compute_car_logit(weights), abs=1e-3)


def test_calibrated_weights_give_the_calibrated_view_probabilities(case):
    weights, features = case
    calibration = ScoreCalibration(0.7, oblique_bias=1.2)

    before = compute_proposals(weights, features).view_scores
    after = compute_proposals(calibration.apply(weights), features).view_scores

    expected = np.exp(calibration.calibrate_views(before.numpy()))
    assert np.allclose(after.softmax(1), expected, atol=1e-3)
