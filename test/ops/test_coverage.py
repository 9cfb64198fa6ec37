import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from carfluent_ros.ops import boxes
from carfluent_ros.ops.coverage import rasterize_boxes


@given(st.integers(0, 999))
def test_a_cells_coverage_is_its_clipped_sum_of_ioas(seed):
    rng = np.random.default_rng(seed)
    corners = boxes.from_centres(rng.uniform(0, 100, (7, 2)), rng.uniform(5, 90, (7, 2)))
    windows, occluders = corners[:3], corners[3:]
    selected = rng.random((3, 4)) < 0.7
    y, x = np.indices((16, 16))
    cells = boxes.denormalize(np.dstack([x, y, x + 1, y + 1]) / 16, windows[:, None, None])

    coverage = rasterize_boxes(windows, occluders, selected)

    overlaps = boxes.compute_ioa(cells[..., None, :], occluders) * selected[:, None, None]
    assert np.allclose(coverage, np.minimum(overlaps.sum(axis=-1), 1), atol=1e-5)
