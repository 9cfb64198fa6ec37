import numpy as np
import pytest

torch = pytest.importorskip("torch")

from graph_builders import make_random_weights, to_tensor

from carfluent_ros.aog.crop import GRID_SIZE
from carfluent_ros.learning.models.aog.placement import compute_distance_transform, find_peaks
from carfluent_ros.learning.models.aog.structure import BODY_CELLS


@pytest.mark.parametrize("seed", range(4))
def test_the_distance_transform_equals_brute_force(seed):
    rng = np.random.default_rng(seed)
    weights = make_random_weights(rng)
    views = rng.choice(8, 2, replace=False)
    anchors = weights.anchors.numpy()[views].reshape(-1, 2)
    deformation = weights.deformation.numpy()[views].reshape(-1, 4)
    responses = rng.normal(0, 3 * (1 + seed**2), (*GRID_SIZE[::-1], len(anchors)))

    result = compute_distance_transform(weights, to_tensor(responses), torch.tensor(views))

    y, x = np.indices(GRID_SIZE[::-1])[..., None]
    for scores, (body_x, body_y) in zip(result, BODY_CELLS.tolist(), strict=True):
        dx = x - body_x - anchors[:, 0]
        dy = y - body_y - anchors[:, 1]
        costs = (np.stack([dx, dx**2, dy, dy**2], axis=-1) * deformation).sum(-1)
        assert np.allclose(scores, (responses - costs).max(axis=(0, 1)), atol=1e-3)


def test_a_peak_suppresses_the_cells_within_two_of_it_in_its_own_map():
    scores = torch.zeros(*GRID_SIZE[::-1], 2)
    for (x, y), score in {(10, 20): 9, (12, 18): 8, (13, 20): 7, (10, 23): 6}.items():
        scores[y, x, 0] = score
    for (x, y), score in {(39, 0): 3, (11, 20): 2, (0, 31): 1}.items():
        scores[y, x, 1] = score

    assert find_peaks(scores, 3).tolist() == [
        [[10, 20], [13, 20], [10, 23]],
        [[39, 0], [11, 20], [0, 31]],
    ]
