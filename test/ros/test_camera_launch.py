"""The real launch file, fed by cameras good and bad."""

import array
import itertools
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import cv2
import launch_testing
import pytest
from builders import ROOT, SAMPLE, sample_frames
from carfluent_ros.msg import FluentEvent
from lifecycle_msgs.msg import Transition
from probe import Probe, real_launch_file
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header

from carfluent_ros.ros.conversions import CODEC, image_to_ros

TOPIC = "/test_camera/image"
PARAMETERS = "/**: {ros__parameters: {camera: rear, image_topic: /overridden, camera_timeout: 3}}"
EPOCHS = itertools.count(1_800_000_000, 100)


@pytest.mark.launch_test
def generate_test_description():
    folder = tempfile.TemporaryDirectory()
    file = Path(folder.name, "parameters.yaml")
    file.write_text(PARAMETERS)
    return real_launch_file(image_topic=TOPIC, params_file=str(file)), {"folder": folder}


def as_jpeg(image, header):
    data = array.array("B", cv2.imencode(".jpg", image)[1].tobytes())
    return CompressedImage(header=header, format="bgr8; jpeg compressed bgr8", data=data)


class TestCameras(unittest.TestCase):
    def setUp(self):
        self.probe = Probe(camera="rear")
        self.addCleanup(self.probe.close)

    def connect(self, message_type=Image, qos=100, encode=image_to_ros):
        """Returns the sample's messages, stamped later than any before, once the node answers."""
        self.camera = self.probe.node.create_publisher(message_type, TOPIC, qos)
        frames = sample_frames()
        stamps = itertools.islice(EPOCHS, 120)
        hellos = (encode(frames[0].image, Header(stamp=CODEC.time(at))) for at in stamps)
        assert any(self.send(hello, seconds=0.5) for hello in hellos)
        epoch = next(EPOCHS)
        return [
            encode(f.image, Header(stamp=CODEC.time(epoch + f.stamp), frame_id="optical"))
            for f in frames
        ]

    def send(self, message, seconds=20):
        self.camera.publish(message)
        return self.answered(message, seconds)

    def answered(self, message, seconds=20):
        return self.probe.wait_for(
            lambda: any(s.header == message.header for s in self.probe.scenes), seconds
        )

    def start_blinker(self):
        assert all(self.send(message) for message in self.connect()[:40])
        assert self.probe.wait_for(lambda: self.probe.events)
        assert self.probe.events[0].fluent == FluentEvent.FLUENT_BLINKER_LEFT

    def assert_blinker_was_reset(self):
        assert self.probe.wait_for(lambda: len(self.probe.events) == 2, 20)
        start, end = self.probe.events
        assert (end.track_id, end.onset, end.camera) == (start.track_id, start.onset, "rear")
        assert end.end_reason == FluentEvent.END_RESET

    def test_a_best_effort_jpeg_camera_needs_no_setting(self):
        messages = self.connect(CompressedImage, qos_profile_sensor_data, as_jpeg)

        assert all(self.send(message) for message in messages[:6])
        assert len(self.probe.scenes[-1].cars) == 2

    def test_bad_frames_are_counted_and_the_node_lives_on(self):
        first, second, *_ = self.connect()
        assert self.send(first)
        before = int(self.probe.fresh_health()["bad frames"])
        truncated = Image(header=second.header, width=64, height=64, step=192, encoding="bgr8")
        depth = Image(
            header=second.header, width=1, height=1, step=4, encoding="32FC1", data=[0] * 4
        )
        for bad in (truncated, depth):
            assert not self.send(bad, seconds=0.3)

        health = self.probe.fresh_health()

        assert int(health["bad frames"]) == before + 2
        assert "32FC1" in health["message"]
        assert self.send(second)

    def test_a_camera_that_never_stamps_is_answered_once_and_not_after_each_time_out(self):
        unstamped = self.connect()[0]
        unstamped.header = Header()
        assert self.send(unstamped)
        answers = len(self.probe.scenes)
        for _ in range(8):
            self.camera.publish(unstamped)
            self.probe.pause(0.5)

        assert len(self.probe.scenes) == answers
        assert "stamp its images" in self.probe.fresh_health()["message"]

    def test_a_flood_drops_old_frames_and_keeps_the_newest(self):
        messages = self.connect(CompressedImage, encode=as_jpeg)
        before = len(self.probe.scenes)
        for message in messages:
            self.camera.publish(message)

        assert self.answered(messages[-1])
        assert len(self.probe.scenes) - before < len(messages)

    def test_a_replay_leaves_a_live_node_alone(self):
        first, second, *_ = self.connect()
        assert self.send(first)
        script = [sys.executable, ROOT / "scripts/ros2_launch.py"]
        command = [*script, "carfluent_ros", "perception.launch.py", f"input:={SAMPLE}"]

        replay = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120
        )

        assert replay.returncode == 2
        assert "another carfluent node" in replay.stdout
        assert self.send(second)

    def test_a_camera_that_stops_ends_active_fluents(self):
        self.start_blinker()

        self.assert_blinker_was_reset()
        assert self.probe.fresh_health()["message"] == f"no images on {TOPIC}"

    def test_deactivating_ends_fluents_and_the_node_comes_back(self):
        self.start_blinker()

        assert self.probe.change_state(Transition.TRANSITION_DEACTIVATE)
        self.assert_blinker_was_reset()
        for transition in ("CLEANUP", "CONFIGURE", "ACTIVATE"):
            assert self.probe.change_state(getattr(Transition, f"TRANSITION_{transition}"))
        assert self.send(self.connect()[0])


@launch_testing.post_shutdown_test()
class TestShutdown(unittest.TestCase):
    def test_the_node_exits_cleanly(self, proc_info, folder):
        folder.cleanup()
        launch_testing.asserts.assertExitCodes(proc_info)
