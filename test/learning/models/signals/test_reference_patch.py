import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

torch = pytest.importorskip("torch")

from carfluent_ros.learning.models.signals.reference_patch import (
    REFERENCE_AGE_S,
    PatchHistory,
    select_reference_patch,
)


@given(st.lists(st.sampled_from([0.045, 0.05, 0.067, 0.1, 0.12, 0.4]), min_size=1, max_size=10))
def test_the_reference_is_the_newest_patch_that_is_old_enough(intervals):
    stamps = np.cumsum([0, *intervals])
    history = PatchHistory(*torch.zeros(3, 1, 64, 64, 3, dtype=torch.uint8), torch.zeros(1, 2))

    for index, elapsed in enumerate([0.0, *intervals]):
        patch = torch.full((1, 64, 64, 3), 200 + index, dtype=torch.uint8)
        reference, history = select_reference_patch(patch, history, torch.tensor([elapsed]))

        expected = max(np.flatnonzero(stamps[index] - stamps >= REFERENCE_AGE_S), default=0)
        assert reference.unique().tolist() == [200 + expected]
