"""The real launch file, replaying the sample clip."""

import unittest

import launch_testing
import pytest
from builders import SAMPLE, SAMPLE_STARTS, sample_frames
from carfluent_ros.msg import CarFluent, CarFluentArray, FluentEvent, PartState
from probe import Probe, real_launch_file

from carfluent_ros.io.video import open_recording
from carfluent_ros.messages.stamps import seconds
from carfluent_ros.pipeline import Pipeline
from carfluent_ros.playback import Playback
from carfluent_ros.ros.conversions import CODEC
from carfluent_ros.ros.gate import Gate


@pytest.mark.launch_test
def generate_test_description():
    probe = Probe()
    Gate(
        probe.node,
        "/ready",
        [f"/carfluent/{name}" for name in ("events", "front/fluents", "front/overlay")],
    )
    return real_launch_file(input=str(SAMPLE), wait_for="/ready"), {"probe": probe}


class TestWhileReplaying(unittest.TestCase):
    def test_the_last_fluent_ends(self, probe):
        def ended():
            return any(event.end_reason == FluentEvent.END_RESET for event in probe.events)

        assert probe.wait_for(
            lambda: ended() and len(probe.scenes) == open_recording(SAMPLE).length, 180
        )


@launch_testing.post_shutdown_test()
class TestWhatWasReceived(unittest.TestCase):
    def test_every_frame_is_answered_under_its_header(self, probe):
        stamps = [seconds(scene.header.stamp) for scene in probe.scenes]

        assert stamps == pytest.approx([frame.stamp for frame in sample_frames()], abs=1e-6)
        assert {(s.camera, s.image_state) for s in probe.scenes} == {
            ("front", CarFluentArray.IMAGE_OK)
        }

    def test_the_last_frame_shows_the_blinker_and_the_open_door(self, probe):
        ahead, parked = sorted(probe.scenes[-1].cars, key=lambda car: car.box[0])
        door = parked.parts[PartState.PART_DOOR_FRONT_LEFT - 1]

        assert (ahead.view, ahead.blinker) == (CarFluent.VIEW_BACK, CarFluent.BLINKER_LEFT)
        assert list(ahead.fluents) == [FluentEvent.FLUENT_BLINKER_LEFT]
        assert (door.part, door.status) == (PartState.PART_DOOR_FRONT_LEFT, PartState.STATUS_OPEN)
        assert door.p_open > 0.9
        assert not parked.has_3d

    def test_the_events_are_those_of_the_library(self, probe):
        steps = Playback(Pipeline(), open_recording(SAMPLE))
        expected = [event for step in steps for event in step.scene.events]
        received = [CODEC.read_event(event) for event in probe.events]

        def get_identity(event):
            return event.car, event.fluent, event.phase, event.reason

        assert list(map(get_identity, received)) == list(map(get_identity, expected))
        expected_onsets = [event.onset for event in expected]
        assert [event.onset for event in received] == pytest.approx(expected_onsets, abs=1e-3)
        assert [event.fluent for event in received if event.phase == "start"] == SAMPLE_STARTS

    def test_the_overlay_has_the_images_size(self, probe):
        overlay = probe.overlays[-1]
        assert (overlay.width, overlay.height, overlay.encoding) == (960, 540, "bgr8")

    def test_the_node_exits_cleanly(self, proc_info):
        launch_testing.asserts.assertExitCodes(proc_info, process="perception_node")
