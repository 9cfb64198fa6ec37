"""The state logic, on given probabilities and evidence. It needs no weights."""

import pytest

torch = pytest.importorskip("torch")

from carfluent_ros.learning.models.signals.decisions import decide_blinker, decide_brake
from carfluent_ros.learning.models.signals.features import SignalEvidence
from carfluent_ros.learning.models.signals.state import create_initial_state
from carfluent_ros.vocabulary import Blinker, Brake

OFF = (0.97, 0.01, 0.01, 0.01)
LEFT = (0.03, 0.95, 0.01, 0.01)
HAZARD = (0.03, 0.01, 0.01, 0.95)
LEFT_FLASH = (1, 0, 0, 0)
RIGHT_FLASH = (0, 1, 0, 0)


def make_row(*values):
    return torch.tensor([values], dtype=torch.float32)


def make_evidence(flashes=(0, 0, 0, 0), visible=(1, 1), colour=1, rear=1, height=60):
    return SignalEvidence(
        features=None,
        flashes=make_row(*flashes),
        visible_fractions=make_row(*visible),
        has_colour=make_row(colour),
        rear_probability=make_row(rear),
        height=make_row(height),
    )


class BlinkerRunner:
    def __init__(self):
        self._memory = create_initial_state(1).blinker
        self.decision = None

    def run_frames(self, probabilities, count=1, period=0.1, **evidence):
        """Return the state after each of `count` equal frames."""
        states = []
        for _ in range(count):
            elapsed = make_row(0 if self.decision is None else period)
            self.decision, self._memory = decide_blinker(
                make_row(*probabilities), make_evidence(**evidence), self._memory, elapsed
            )
            states.append(tuple(Blinker)[int(self.decision.state)])
        return states


@pytest.fixture
def blinker():
    return BlinkerRunner()


def run_brake(probabilities, was_active=0, **evidence):
    decision = decide_brake(
        make_row(*probabilities), make_evidence(**evidence), make_row(was_active)
    )
    return tuple(Brake)[int(decision.state)], decision


def test_the_blinker_is_off_only_after_a_whole_flash_period(blinker):
    assert blinker.run_frames(OFF, 13) == ["unknown"] * 11 + ["off"] * 2
    assert blinker.decision.confidence.item() == pytest.approx(0.97)
    assert blinker.decision.is_observable


@pytest.mark.parametrize("interruption", [{"visible": (1, 0.5)}, {"colour": 0}, {"period": 0.3}])
def test_a_frame_that_could_hide_a_flash_restarts_the_observation(blinker, interruption):
    blinker.run_frames(OFF, 13)

    assert blinker.run_frames(OFF, **interruption) == ["unknown"]
    assert blinker.decision.confidence == 0
    assert blinker.run_frames(OFF, 12) == ["unknown"] * 11 + ["off"]


def test_a_possible_first_flash_is_unknown_and_not_settled(blinker):
    blinker.run_frames(OFF, 13)
    assert blinker.decision.is_settled

    assert blinker.run_frames((0.7, 0.3, 0, 0)) == ["unknown"]
    assert not blinker.decision.is_settled


def test_a_blinker_starts_only_after_a_flash_on_its_own_side(blinker):
    assert blinker.run_frames(LEFT) == ["unknown"]
    assert blinker.run_frames(LEFT, flashes=RIGHT_FLASH) == ["unknown"]
    assert blinker.run_frames(LEFT, flashes=LEFT_FLASH) == ["left"]


@pytest.mark.parametrize(("delay_frames", "expected"), [(4, "left"), (5, "unknown")])
def test_a_flash_permits_a_start_for_half_a_second(blinker, delay_frames, expected):
    blinker.run_frames(OFF, flashes=LEFT_FLASH)
    blinker.run_frames(OFF, delay_frames - 1)

    assert blinker.run_frames(LEFT) == [expected]


def test_hazards_need_a_flash_on_both_sides(blinker):
    assert blinker.run_frames(HAZARD, flashes=LEFT_FLASH) == ["unknown"]
    assert blinker.run_frames(HAZARD, flashes=RIGHT_FLASH) == ["hazard"]


@pytest.mark.parametrize(
    ("flashes", "visible", "expected"),
    [
        ((1, 0, 1, 0), (1, 1), "left"),
        (LEFT_FLASH, (1, 1), "unknown"),
        ((1, 0, 1, 0), (1, 0), "unknown"),
    ],
)
def test_a_bright_flash_lowers_the_start_threshold(blinker, flashes, visible, expected):
    assert blinker.run_frames((0.4, 0.6, 0, 0), flashes=flashes, visible=visible) == [expected]


def test_a_blinker_stays_active_for_one_flash_period_after_its_last_flash(blinker):
    blinker.run_frames(LEFT, flashes=LEFT_FLASH)

    assert blinker.run_frames(OFF, 11) == ["left"] * 10 + ["off"]


@pytest.mark.parametrize(("visible", "expected"), [((1, 1), 0.95), ((1, 0), 0.6)])
def test_a_hidden_side_caps_a_blinkers_confidence(blinker, visible, expected):
    assert blinker.run_frames(LEFT, flashes=LEFT_FLASH, visible=visible) == ["left"]
    assert blinker.decision.confidence.item() == pytest.approx(expected)
    assert blinker.decision.probabilities[0, 0].item() == pytest.approx(expected)


def test_a_hidden_side_does_not_cap_the_confidence_of_hazards(blinker):
    assert blinker.run_frames(HAZARD, flashes=(1, 1, 0, 0), visible=(1, 0)) == ["hazard"]
    assert blinker.decision.confidence.item() == pytest.approx(0.95)


@pytest.mark.parametrize(
    "evidence", [{"visible": (0.5, 0)}, {"colour": 0}, {"rear": 0.4}, {"height": 29}]
)
@pytest.mark.parametrize("probabilities", [(1, 0, 0), (0, 1, 0)])
def test_an_unobservable_brake_is_unknown(probabilities, evidence):
    state, decision = run_brake(probabilities, **evidence)

    assert state == "unknown"
    assert decision.probabilities == -1
    assert decision.confidence == 0
    assert not decision.is_observable


@pytest.mark.parametrize(
    ("probabilities", "was_active", "expected", "confidence", "is_settled"),
    [
        ((0.9, 0.1, 0), 0, "off", 0.9, True),
        ((0.3, 0.7, 0), 0, "unknown", 0, False),
        ((0.1, 0.5, 0.4), 0, "normal", 0.9, True),
        ((0.1, 0.4, 0.5), 0, "strong", 0.9, True),
        ((0.7, 0.3, 0), 1, "normal", 0.3, False),
        ((0.9, 0.1, 0), 1, "off", 0.9, True),
    ],
)
def test_brake_hysteresis_with_one_visible_side(
    probabilities, was_active, expected, confidence, is_settled
):
    state, decision = run_brake(probabilities, was_active, visible=(1, 0))

    assert state == expected
    assert decision.confidence.item() == pytest.approx(confidence)
    assert decision.is_settled == is_settled


def test_an_active_brake_stays_active_while_it_is_occluded():
    assert run_brake((0.1, 0.9, 0), was_active=1, visible=(0, 0))[0] == "normal"
