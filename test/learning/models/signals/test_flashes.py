"""The flash detector, on synthetic patches. It needs no weights."""

import pytest

torch = pytest.importorskip("torch")

from carfluent_ros.learning.models.signals.features import SignalInputs, extract_evidence
from carfluent_ros.learning.models.signals.state import create_initial_state

AMBER = (30, 175, 255)
DIM_AMBER = (60, 90, 110)
LEFT_LAMP = (slice(28, 36), slice(12, 20))
ABOVE_LEFT_LAMP = (slice(16, 24), slice(8, 12))
TWO_FLASHES = [0] * 3 + [1] * 5 + [0] * 5 + [1] * 2


def collect_flashes(pattern, colour=AMBER, region=LEFT_LAMP, background=0.0, period=1 / 15):
    """Return whether each of the four flags is ever set, with `region` lit where `pattern` is 1."""
    state = create_initial_state(1).features
    flags = torch.zeros(4)
    for index, is_lit in enumerate(pattern):
        patch = torch.full((1, 64, 64, 3), 60, dtype=torch.uint8)
        if is_lit:
            patch[0][region] = torch.tensor(colour, dtype=torch.uint8)
        inputs = SignalInputs(
            patch=patch,
            elapsed=torch.tensor([period * (index > 0)]),
            box=torch.tensor([[0.0, 0, 80, 60]]),
            view_probabilities=torch.zeros(1, 8),
            lamp_boxes=torch.tensor([[0.05, 0.4, 0.25, 0.6], [0.75, 0.4, 0.95, 0.6]]).repeat(
                1, 2, 1
            ),
            lamp_visible=torch.tensor([[0.0, 0, 1, 1]]),
            patch_occlusion=torch.zeros(1, 16, 16),
            patch_background=torch.full((1, 16, 16), background),
            cell_logits=torch.zeros(1, 5, 16, 16),
            vehicle_logits=torch.zeros(1, 3),
            brake_logit=torch.zeros(1),
        )
        evidence, state = extract_evidence(inputs, state)
        flags = torch.maximum(flags, evidence.flashes[0])
    return flags.tolist()


def test_only_the_second_flash_is_detected():
    assert collect_flashes(TWO_FLASHES[:-2]) == [0, 0, 0, 0]
    assert collect_flashes(TWO_FLASHES) == [1, 0, 1, 0]


def test_a_dim_flash_is_not_bright():
    assert collect_flashes(TWO_FLASHES, DIM_AMBER) == [1, 0, 0, 0]


def test_a_nearly_white_flash_is_ignored():
    assert collect_flashes(TWO_FLASHES, (230, 255, 255)) == [0, 0, 0, 0]


def test_a_flash_of_half_the_box_is_ignored():
    assert collect_flashes(TWO_FLASHES, region=(slice(0, 64), slice(0, 32))) == [0, 0, 0, 0]


@pytest.mark.parametrize(("period", "expected"), [(0.067, 0), (0.1, 1)])
def test_one_dark_frame_counts_only_at_a_low_frame_rate(period, expected):
    assert collect_flashes([1, 1, 1, 0, 1], period=period)[0] == expected


@pytest.mark.parametrize(
    ("region", "background", "expected"),
    [(ABOVE_LEFT_LAMP, 0.0, 1), (ABOVE_LEFT_LAMP, 0.1, 0), (LEFT_LAMP, 0.1, 1)],
)
def test_a_flash_off_the_lamps_is_attributed_to_a_farther_vehicle(region, background, expected):
    assert collect_flashes(TWO_FLASHES, region=region, background=background)[0] == expected
