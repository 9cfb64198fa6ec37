import numpy as np
import pytest

torch = pytest.importorskip("torch")

from carfluent_ros.aog.crop import GRID_SIZE
from carfluent_ros.learning.models.panels.regions import (
    compute_local_flow,
    compute_occluded_fractions,
)


def measure_flow(flow, box):
    boxes = torch.tensor([[box]]).float()
    return compute_local_flow(torch.tensor(flow[None]).float(), boxes)[0, 0].tolist()


def test_local_flow_is_invariant_to_the_affine_motion_of_the_body():
    x, y = np.meshgrid(*map(np.arange, GRID_SIZE))
    flow = np.dstack([3 + 0.2 * x, -2 + 0.2 * y])
    door = [2, 10, 9, 25]
    assert measure_flow(flow, door) == pytest.approx([0, 0, 0], abs=1e-4)

    flow[10:26, 2:10, 0] -= 5
    assert measure_flow(flow, door) == pytest.approx([5, -5, 0], abs=1e-4)


def test_local_flow_averages_the_cells_that_the_clipped_box_touches():
    flow = np.random.default_rng(0).normal(size=(*GRID_SIZE[::-1], 2))
    flow[11:27, 12:28] = 0
    cells = flow[28:, :7].reshape(-1, 2)
    speed = np.sqrt((cells**2).sum(axis=1).mean())

    result = measure_flow(flow, [-3, 28.9, 6.1, 50])

    assert result == pytest.approx([speed, *cells.mean(axis=0)], abs=1e-5)


@pytest.mark.parametrize(
    ("box", "expected"),
    [
        ([1, 1, 9, 15], 1),
        ([11, 1, 30, 15], 0),
        ([9, 4, 13, 8], 0.25),
        ([2, 15, 6, 17], 0.5),
        ([-10, 4, 30, 8], 0.5),
    ],
    ids=["inside", "beside", "across a side", "across the bottom", "beyond the crop"],
)
def test_occluded_fraction_is_the_covered_area_of_the_box(box, expected):
    occlusion = torch.zeros(1, 16, 16)
    occlusion[:, :8, :4] = 1  # The cells x < 10, y < 16 of the feature grid.

    fraction = compute_occluded_fractions(occlusion, torch.tensor([[box]]).float())

    assert fraction.item() == pytest.approx(expected, abs=1e-5)
