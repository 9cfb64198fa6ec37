import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from carfluent_ros.segmentation.placement import compute_distance_transform, find_best_cells

lengths = st.integers(1, 6)


def make_case(seed, height, width):
    rng = np.random.default_rng(seed)
    scores = rng.normal(0, 3, (2, height, width))
    arrays = scores, rng.uniform(-3, 3, (2, 2)), rng.uniform(0, 1, (2, 2))
    return [values.astype(np.float32) for values in arrays]


def subtract_costs(scores, anchor, stiffness):
    y, x = np.indices(scores.shape)
    return scores - stiffness[0] * (x - anchor[0]) ** 2 - stiffness[1] * (y - anchor[1]) ** 2


@given(st.integers(0, 999), lengths, lengths, lengths, lengths)
def test_the_distance_transform_equals_brute_force(seed, height, width, row_count, column_count):
    scores, anchors, stiffness = make_case(seed, height, width)

    result = compute_distance_transform(scores, anchors, stiffness, (column_count, row_count))

    for i, row, column in np.ndindex(2, row_count, column_count):
        expected = subtract_costs(scores[i], anchors[i] + (column, row), stiffness[i]).max()
        assert abs(result[i, row, column] - expected) < 1e-3


@given(st.integers(0, 999))
def test_each_cell_is_the_best_that_is_not_adjacent_to_a_better_one(seed):
    scores, anchors, stiffness = make_case(seed, 7, 9)

    cells = find_best_cells(scores, anchors, stiffness, 3)

    for i, rank in np.ndindex(2, 3):
        totals = subtract_costs(scores[i], anchors[i], stiffness[i])
        candidates = [
            totals[y, x]
            for x, y in itertools.product(range(9), range(7))
            if (np.abs(cells[i, :rank] - (x, y)).max(axis=1) > 1).all()
        ]
        assert abs(totals[cells[i, rank, 1], cells[i, rank, 0]] - max(candidates)) < 1e-3
