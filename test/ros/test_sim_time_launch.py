"""Under `use_sim_time`, as with `ros2 bag play --clock` at any rate, paused, and with `--loop`."""

import unittest

import pytest
from carfluent_ros.msg import FluentEvent
from drives import drive
from probe import Probe, real_launch_file
from rosgraph_msgs.msg import Clock
from vehicle import Camera

from carfluent_ros.ros.conversions import CODEC

TIMEOUT_S = 0.3


@pytest.mark.launch_test
def generate_test_description():
    return real_launch_file(use_sim_time="true", parameters={"camera_timeout": TIMEOUT_S})


class TestSimulatedTime(unittest.TestCase):
    def test_a_fast_pass_and_a_slow_one_after_a_loop_give_the_same_events(self):
        probe = Probe()
        self.addCleanup(probe.close)
        camera, clock = Camera(probe), probe.node.create_publisher(Clock, "/clock", 1)
        camera.before = lambda header, _: clock.publish(Clock(clock=header.stamp))
        camera.connect(lambda _: clock.get_subscription_count() and probe.overlays)
        camera.restart()
        for slow in (False, True):
            for index, frame in enumerate(drive("merge")):
                assert camera.send(frame.image, frame.stamp)
                probe.pause(2 * TIMEOUT_S if slow and index in (10, 30, 40) else 0)
        probe.pause(2 * TIMEOUT_S)
        assert len(probe.events) == 3  # A pause ends nothing.

        clock.publish(Clock(clock=CODEC.time(camera.epoch + 4)))

        assert probe.wait_for(lambda: len(probe.events) == 4, 10)
        first, second = (
            [(each.fluent, each.onset, each.end_reason) for each in probe.events[at : at + 2]]
            for at in (0, 2)
        )
        assert first == second
        assert (first[0][0], first[1][2]) == (
            FluentEvent.FLUENT_BLINKER_RIGHT,
            FluentEvent.END_RESET,
        )
