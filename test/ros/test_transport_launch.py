"""Large best-effort images, from a camera that starts after the node."""

import os
import subprocess
import sys
import unittest

import pytest
from builders import ROOT
from probe import Probe, real_launch_file, scratch_file
from rclpy.utilities import get_rmw_implementation_identifier

PROFILE, FRAMES = ROOT / "config/fastdds.xml", 60


@pytest.mark.launch_test
def generate_test_description():
    return real_launch_file()


@unittest.skipUnless("fastrtps" in get_rmw_implementation_identifier(), "it is about Fast DDS")
class TestLargeImages(unittest.TestCase):
    def setUp(self):
        self.probe = Probe()
        self.addCleanup(self.probe.close)
        assert self.probe.wait_for(lambda: self.probe.node.count_subscribers("/camera/image_raw"))

    def received(self, profile):
        before = int(self.probe.fresh_health()["frames received"])
        command = [sys.executable, ROOT / "test/ros/hd_camera.py", str(FRAMES)]
        environment = os.environ | {"FASTRTPS_DEFAULT_PROFILES_FILE": str(profile)}
        subprocess.run(command, env=environment, check=True, timeout=60)
        self.probe.pause(0.3)
        return int(self.probe.fresh_health()["frames received"]) - before

    def test_they_arrive_from_a_driver_with_the_shipped_profile(self):
        assert self.received(PROFILE) >= 0.95 * FRAMES

    def test_when_they_dont_the_log_names_the_remedy(self, proc_output):
        starved = scratch_file("small.xml")
        starved.write_text(PROFILE.read_text().replace("25165824", "524288"))

        assert self.received(starved) < 0.9 * FRAMES
        proc_output.assertWaitFor(
            "start its driver with FASTRTPS_DEFAULT_PROFILES_FILE=", timeout=9
        )
