"""The real launch file, replaying a bag."""

import unittest

import launch_testing
import pytest
from drives import drive
from probe import Probe, real_launch_file, scratch_file
from recorder import IMAGES, door_records, record, records

from carfluent_ros.io.bags.files import Choice
from carfluent_ros.io.video import open_recording
from carfluent_ros.messages.stamps import nanoseconds
from carfluent_ros.pipeline import Pipeline
from carfluent_ros.playback import Playback
from carfluent_ros.ros.conversions import CODEC
from carfluent_ros.ros.gate import Gate


@pytest.mark.launch_test
def generate_test_description():
    other = records(drive("shut")[:2], calibrated=False, topic="/rear/image/compressed")
    bag = record(scratch_file("drive.bag"), [*door_records(30, 70), *other], "ROS1")
    probe = Probe()
    Gate(probe.node, "/ready", ["/carfluent/events", "/carfluent/front/fluents"])
    arguments = {"input": str(bag), "image_topic": IMAGES, "target_frame": "odom"}
    return real_launch_file(wait_for="/ready", **arguments), {"probe": probe, "bag": bag}


class TestWhileReplaying(unittest.TestCase):
    def test_every_frame_is_answered(self, probe):
        assert probe.wait_for(lambda: len(probe.scenes) == 40 and len(probe.events) > 1, 120)


@launch_testing.post_shutdown_test()
class TestWhatWasReceived(unittest.TestCase):
    def test_the_events_and_poses_are_those_of_the_command_line(self, probe, bag):
        steps = list(Playback(Pipeline(), open_recording(bag, choice=Choice(IMAGES))))

        def essence(event):
            return event.car, event.fluent, event.phase, round(event.onset, 3), event.reason

        assert [essence(CODEC.read_event(each)) for each in probe.events] == [
            essence(event) for step in steps for event in step.scene.events
        ]
        for step, scene in zip(steps, probe.scenes, strict=True):
            driven = 5 * (step.index + 30) / 15
            assert nanoseconds(scene.header.stamp) == nanoseconds(step.frame.header.stamp)
            assert [car.pose.pose.position.x - driven for car in scene.cars] == pytest.approx(
                [car.pose.position[0] for car in step.scene.cars], abs=0.02
            )
