import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

torch = pytest.importorskip("torch")

from carfluent_ros.learning.models.signals.resonators import (
    RESONATOR_COUNT,
    Phasors,
    update_resonators,
)


@given(st.floats(8, 60), st.floats(1, 2), st.integers(0, 99))
def test_flashes_accumulate_and_a_single_step_decays_at_any_frame_rate(fps, hertz, seed):
    stamps = np.cumsum(np.random.default_rng(seed).uniform(0.7, 1.3, round(4 * fps)) / fps)
    signals = torch.tensor(np.column_stack([stamps * hertz % 1 < 0.5, stamps > 2, 0 * stamps]))
    phasors = Phasors(*torch.zeros(2, 1, RESONATOR_COUNT, 3))

    for change, elapsed in zip(signals.diff(dim=0), torch.tensor(stamps).diff(), strict=True):
        phasors, power = update_resonators(phasors, change.float().view(1, 1, 3), elapsed.float())

    flashing, stepped, steady = power[0, 1].sqrt()
    assert flashing > 2
    assert 0.25 < stepped < 0.5
    assert steady < 1e-3


def test_phasors_never_decay_to_denormal_numbers():
    phasors = Phasors(*torch.ones(2, 1, RESONATOR_COUNT, 1))

    for _ in range(300):
        phasors, power = update_resonators(phasors, torch.zeros(1, 1, 1), torch.tensor([0.93]))

    assert power.min() > torch.finfo(torch.float32).tiny
