"""The node among subscribers that stall, a segmenter that dies, and a restless manager."""

import signal
import subprocess
import sys
import unittest

import launch_testing
import numpy as np
import psutil
import pytest
from ament_index_python import get_package_prefix
from builders import SAMPLE_STARTS, sample_frames, wait_until_loaded
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from probe import Probe, real_launch_file
from sensor_msgs.msg import Image
from vehicle import Camera, under

LISTENER = """
import rclpy
from carfluent_ros.msg import CarFluentArray, FluentEvent
from sensor_msgs.msg import Image
rclpy.init()
node = rclpy.create_node("stalling")
node.create_subscription(FluentEvent, "/carfluent/events", print, 1)
node.create_subscription(Image, "/carfluent/front/overlay", lambda _: None, 1)
node.create_subscription(CarFluentArray, "/carfluent/front/fluents", lambda _: None, 1)
rclpy.spin(node)
"""
LABELS = "/carfluent/front/part_labels"


@pytest.mark.launch_test
def generate_test_description():
    return real_launch_file()


class TestFaults(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.probe = Probe()
        cls.addClassCleanup(cls.probe.close)
        cls.camera = Camera(cls.probe)
        cls.camera.connect()

    def test_a_subscriber_that_stalls_costs_the_others_nothing(self):
        with subprocess.Popen([sys.executable, "-c", LISTENER], stdout=subprocess.DEVNULL) as other:
            try:
                node = self.probe.node
                assert self.probe.wait_for(lambda: node.count_subscribers("/carfluent/events") > 1)
                self.probe.pause(0.5)
                other.send_signal(signal.SIGSTOP)
                before = len(self.probe.events)

                self.camera.play(sample_frames()[:60])
            finally:
                other.kill()

        starts = [each for each in self.probe.events[before:] if each.phase == each.PHASE_START]
        assert len(starts) == len(SAMPLE_STARTS)

    def test_part_labels_cost_nothing_until_subscribed_and_never_hold_up_fluents(self, proc_info):
        node, frame = psutil.Process(proc_info[proc_info.processes()[0]].pid), sample_frames()[0]
        self.camera.play([frame])
        assert not node.children()
        labels = []
        listener = self.probe.node.create_subscription(Image, LABELS, labels.append, 5)
        self.addCleanup(self.probe.node.destroy_subscription, listener)

        assert self.probe.wait_for(lambda: self.camera.play([frame]) and labels, 180)

        (scene,) = under(labels[0].header, self.probe.scenes)
        pixels = np.reshape(labels[0].data, (labels[0].height, labels[0].step))
        assert (labels[0].encoding, pixels.shape) == ("mono8", frame.image.shape[:2])
        assert {0, 1, 3, 4} <= set(np.unique(pixels))
        assert len(scene.cars) == 2
        (segmenter,) = node.children()
        segmenter.suspend()
        self.camera.play(sample_frames()[:10])
        segmenter.kill()
        assert self.probe.wait_for(lambda: self.camera.play([frame]) and not node.children(), 20)

    def test_fifty_activations_leave_no_thread_and_no_file_open(self, proc_info):
        node = psutil.Process(proc_info[proc_info.processes()[0]].pid)
        client, taken = self.probe.node.create_client(ChangeState, "carfluent/change_state"), []
        assert client.wait_for_service(30)
        self.probe.pause(0.3)
        for _ in range(50):
            for step in (Transition.TRANSITION_DEACTIVATE, Transition.TRANSITION_ACTIVATE):
                reply = client.call_async(ChangeState.Request(transition=Transition(id=step)))
                assert self.probe.wait_for(reply.done)
                assert reply.result().success
            taken.append((node.num_threads(), node.num_fds(), node.memory_info().rss / 1e6))

        assert (np.subtract(taken[-1], taken[4]) < (3, 3, 20)).all()
        self.camera.connect()

    def test_a_signal_while_loading_ends_a_node_quietly(self):
        script = f"{get_package_prefix('carfluent_ros')}/lib/carfluent_ros/perception_node"
        command = [script, "--ros-args", "-r", "__ns:=/other", "-p", "autostart:=true"]
        for library, number in (("numpy", signal.SIGINT), ("openvino_intel_cpu", signal.SIGTERM)):
            with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
                wait_until_loaded(process, library)
                process.send_signal(number)

                assert (process.communicate(timeout=30)[1], process.returncode) == (b"", 0)


@launch_testing.post_shutdown_test()
class TestShutdown(unittest.TestCase):
    def test_the_node_exits_cleanly(self, proc_info):
        launch_testing.asserts.assertExitCodes(proc_info)
