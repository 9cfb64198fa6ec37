"""The released message constants, and the enum values that they stand for."""

import pytest

from carfluent_ros import vocabulary
from carfluent_ros.io.bags.types import bag_codec

PANELS = "hood trunk door_front_left door_front_right door_rear_left door_rear_right"
PANEL_FLUENTS = " ".join(f"{panel}_opening {panel}_closing" for panel in PANELS.split())
MANOEUVRES = "lane_change_left lane_change_right turn_left turn_right"
RELEASED_VALUES = {
    "ImageState": "- ok dark blinded frozen",
    "View": "unknown front front_left left back_left back back_right right front_right",
    "CarType": "unknown sedan hatchback suv van pickup truck bus",
    "Blinker": "unknown - off left right hazard",
    "Brake": "unknown - off normal strong",
    "Manoeuvre": f"unknown none {MANOEUVRES}",
    "Part": f"- {PANELS} headlight_left headlight_right taillight_left taillight_right",
    "Status": "unknown occluded closed open off on",
    "Motion": "unknown still opening closing",
    "Fluent": f"- {PANEL_FLUENTS} {MANOEUVRES} blinker_left blinker_right hazard brake",
    "Phase": "- start end",
    "EndReason": "- finished track_lost reset",
}
"""By enum, the value for each constant from 0. A dash is a constant with no enum member."""


@pytest.mark.parametrize("enum_name", RELEASED_VALUES)
def test_enum_values_are_sent_as_the_released_constants(enum_name):
    codec = bag_codec()
    values = RELEASED_VALUES[enum_name].split()

    constants = {
        member.value: codec.get_constant(member) for member in getattr(vocabulary, enum_name)
    }

    assert constants == {value: number for number, value in enumerate(values) if value != "-"}
