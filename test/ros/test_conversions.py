from dataclasses import replace

import pytest
from builders import sample_frames
from carfluent_ros.msg import CarFluent, CarFluentArray, FluentEvent, PartState
from hypothesis import given
from hypothesis import strategies as st
from rclpy.serialization import deserialize_message, serialize_message
from std_msgs.msg import Header

from carfluent_ros import vocabulary
from carfluent_ros.ros.conversions import CODEC
from carfluent_ros.scene import Event


@pytest.mark.parametrize(
    ("message", "prefix", "words"),
    [
        (CarFluentArray, "IMAGE", vocabulary.ImageState),
        (CarFluent, "VIEW", vocabulary.View),
        (CarFluent, "TYPE", vocabulary.CarType),
        (CarFluent, "BLINKER", vocabulary.Blinker),
        (CarFluent, "BRAKE", vocabulary.Brake),
        (CarFluent, "MANOEUVRE", vocabulary.Manoeuvre),
        (PartState, "PART", vocabulary.Part),
        (PartState, "STATUS", vocabulary.Status),
        (PartState, "MOTION", vocabulary.Motion),
        (FluentEvent, "FLUENT", vocabulary.Fluent),
        (FluentEvent, "PHASE", vocabulary.Phase),
        (FluentEvent, "END", vocabulary.EndReason),
    ],
)
def test_every_word_has_a_constant_of_its_own_and_unknown_is_zero(message, prefix, words):
    names = {"UNKNOWN", *(word.name for word in words)}

    assert len({getattr(message, f"{prefix}_{name}") for name in names}) == len(names)
    assert getattr(message, f"{prefix}_UNKNOWN") == 0


@given(
    st.builds(
        Event,
        car=st.integers(1, 2**32 - 1),
        onset=st.integers(0, 2 * 10**12).map(lambda ms: ms / 1000),
        confidence=st.floats(0, 1, width=32),
        reason=st.none() | st.sampled_from(vocabulary.EndReason),
    )
)
def test_an_event_survives_the_wire(event):
    wire = serialize_message(CODEC.event(event, Header(), "front"))

    again = CODEC.read_event(deserialize_message(wire, FluentEvent))

    assert vars(again) == vars(event) | {"onset": pytest.approx(event.onset, abs=1e-6)}


def test_a_cars_brake_and_manoeuvre_reach_its_message(pipeline):
    scene = pipeline.process(sample_frames()[0])
    car = replace(
        scene.cars[0],
        brake=vocabulary.Brake.STRONG,
        brake_confidence=0.5,
        manoeuvre=vocabulary.Manoeuvre.TURN_LEFT,
        manoeuvre_confidence=0.75,
    )

    wire = serialize_message(CODEC.scene(replace(scene, cars=(car,)), Header(), "front"))

    (sent,) = deserialize_message(wire, CarFluentArray).cars
    assert (sent.brake, sent.brake_confidence) == (CarFluent.BRAKE_STRONG, 0.5)
    assert (sent.manoeuvre, sent.manoeuvre_confidence) == (CarFluent.MANOEUVRE_TURN_LEFT, 0.75)
