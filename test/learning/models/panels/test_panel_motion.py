"""The rules that start and confirm panel motion, with scripted GRU outputs."""

import pytest

torch = pytest.importorskip("torch")

from carfluent_ros.learning.models.panels.features import PanelMeasurement
from carfluent_ros.learning.models.panels.motion import (
    PANEL_STATE,
    advance_panel_state,
    classify_panel_motions,
    update_panel_state,
)
from carfluent_ros.learning.models.sequence import HeadOutput
from carfluent_ros.vocabulary import PANELS, Motion, Part

FRONT_DOOR = PANELS.index(Part.DOOR_FRONT_LEFT)
REAR_DOOR = PANELS.index(Part.DOOR_REAR_LEFT)
STILL = (0.98, 0.01, 0.01)
OPENING = (0.04, 0.95, 0.01)
FAST_OPENING = (0.01, 0.98, 0.01)
CLOSING = (0.04, 0.01, 0.95)


class ScriptedCar:
    def __init__(self, *, still_parses=4, margin=-8.0):
        self._state = torch.zeros(1, PANEL_STATE.size)
        for _ in range(still_parses):
            self.parse(STILL, margin=margin)

    def parse(self, front, *, rear=STILL, margin=5.0, view=0, elapsed=0.2, age=9.0):
        """Return the front door's motion. `margin` is the open margin of all panels."""
        probabilities = torch.tensor([STILL] * len(PANELS))
        probabilities[FRONT_DOOR] = torch.tensor(front)
        probabilities[REAR_DOOR] = torch.tensor(rear)
        margins = torch.full((1, len(PANELS), 1), margin)
        measurement = PanelMeasurement(
            open_probability=(margins > 0).float(),
            occluded_probability=0 * margins,
            open_margin=margins,
            open_boxes=torch.zeros(1, len(PANELS), 4),
            appearance=torch.zeros(1, len(PANELS), 5),
            height=torch.ones(1, 1),
            aspect_ratio=torch.ones(1, 1),
        )
        held_state, _ = advance_panel_state(self._state, torch.full((1, 1), elapsed))
        output = HeadOutput(probabilities.log(), torch.full((len(PANELS), 1), age))
        state, ages = update_panel_state(
            PANEL_STATE.unpack(held_state), measurement, torch.eye(8)[view][None], output
        )
        self._state = PANEL_STATE.pack(state)
        self.age = ages[0, FRONT_DOOR].item()
        self.is_confirmed_open = bool(state["confirmed_open"][0, FRONT_DOOR])
        motions = [tuple(Motion)[int(index)] for index in classify_panel_motions(state).ravel()]
        self.rear_motion = motions[REAR_DOOR]
        return motions[FRONT_DOOR]


def test_opening_starts_in_its_second_parse_and_leaves_the_panel_open():
    car = ScriptedCar()

    motions = [car.parse(output) for output in (OPENING, OPENING, STILL)]

    assert motions == ["unknown", "opening", "still"]
    assert car.is_confirmed_open


def test_small_open_margin_neither_starts_nor_confirms_an_opening():
    car = ScriptedCar()

    assert {car.parse(OPENING, margin=2.0) for _ in range(20)} == {"unknown"}
    assert not car.is_confirmed_open


def test_large_mean_margin_confirms_an_open_panel_from_the_second_parse():
    car = ScriptedCar(still_parses=1, margin=5.0)
    assert not car.is_confirmed_open

    assert car.parse(STILL) == "still"
    assert car.is_confirmed_open


def test_change_of_view_delays_a_start():
    car = ScriptedCar()
    car.parse(OPENING)

    assert [car.parse(OPENING, view=1) for _ in range(2)] == ["unknown", "opening"]


def test_nothing_starts_in_the_first_0_3_seconds():
    car = ScriptedCar(still_parses=1)

    motions = [car.parse(OPENING, elapsed=0.1) for _ in range(3)]

    assert motions == ["unknown", "unknown", "opening"]


@pytest.mark.parametrize(("closed_parses", "expected"), [(5, "closing"), (6, "unknown")])
def test_closing_starts_only_within_1_5_seconds_of_being_open(closed_parses, expected):
    car = ScriptedCar(margin=5.0)
    for _ in range(closed_parses):
        car.parse(STILL, margin=-8.0)

    car.parse(CLOSING, margin=-8.0)

    assert car.parse(CLOSING, margin=-8.0) == expected


def test_motion_of_two_confusable_doors_goes_to_the_more_probable_one():
    car = ScriptedCar()
    car.parse(OPENING, rear=FAST_OPENING)

    assert car.parse(OPENING, rear=FAST_OPENING) == "unknown"
    assert car.rear_motion == "opening"


def test_active_door_blocks_the_confusable_one_while_it_moves():
    car = ScriptedCar()
    for _ in range(2):
        car.parse(OPENING, rear=FAST_OPENING)

    assert car.parse(FAST_OPENING, rear=OPENING) == "unknown"
    assert car.parse(FAST_OPENING, rear=(0.6, 0.39, 0.01)) == "opening"


@pytest.mark.parametrize(("predicted_age", "expected"), [(0.5, 0.5), (9.0, 0.4 + 0.3)])
def test_onset_is_at_most_0_3_seconds_before_the_panel_last_appeared_closed(
    predicted_age, expected
):
    car = ScriptedCar(still_parses=10)
    for _ in range(2):
        car.parse(OPENING, age=predicted_age)

    assert car.age == pytest.approx(expected)


@pytest.mark.parametrize(("elapsed", "expected"), [(1.0, "opening"), (1.01, "unknown")])
def test_state_is_reset_after_more_than_one_second_without_a_parse(elapsed, expected):
    car = ScriptedCar()
    for _ in range(2):
        car.parse(OPENING)

    assert car.parse(OPENING, elapsed=elapsed) == expected
