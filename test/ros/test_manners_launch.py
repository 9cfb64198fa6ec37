"""Parameters and the lifecycle, as a user's tools meet them."""

import subprocess
import unittest

import psutil
import pytest
from drives import drive
from launch_ros.actions import SetParameter
from lifecycle_msgs.msg import Transition
from nav_msgs.msg import Odometry
from probe import Probe, real_launch_file, scratch_file
from rcl_interfaces.srv import DescribeParameters, SetParameters
from rclpy.parameter import Parameter
from vehicle import Camera

from carfluent_ros.ros.settings import NodeSettings
from launch import LaunchDescription


@pytest.mark.launch_test
def generate_test_description():
    description = real_launch_file(parameters={"track_timeout": 1, "odometry_topic": "/odom"})
    # As a stack gives its own parameters to all its nodes.
    return LaunchDescription([SetParameter("base_frame_id", "base"), description])


class TestManners(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.probe = Probe()
        cls.addClassCleanup(cls.probe.close)
        cls.camera = Camera(cls.probe)
        cls.camera.connect()

    def set(self, name, value):
        change = [Parameter(name, value=value).to_parameter_msg()]
        return self.probe.call(SetParameters, "set_parameters", parameters=change).results[0]

    def go(self, *transitions):
        for name in transitions:
            assert self.probe.change_state(getattr(Transition, f"TRANSITION_{name}"))

    def test_a_threshold_changes_under_running_tracks(self):
        frames = drive("door")
        before = self.camera.play(frames[:3])[-1].cars[0]

        assert self.set("min_height", 500).successful
        after = self.camera.send(frames[3].image, frames[3].stamp).cars[0]
        assert self.set("min_height", 40).successful

        assert (after.track_id, before.readable, after.readable) == (before.track_id, True, False)

    def test_a_wrong_or_untimely_change_is_refused_with_its_reason(self):
        assert "out of range" in self.set("min_score", 1.5).reason
        assert "less than 1" in self.set("min_score", 1).reason
        assert "stride" in self.set("stride", "fast").reason
        assert "clean the node up" in self.set("threads", 1).reason

    def test_every_parameter_is_described_and_every_number_has_its_range(self):
        names = sorted(NodeSettings.model_fields.keys() - {"cameras"})
        described = self.probe.call(DescribeParameters, "describe_parameters", names=names)

        for name, each in zip(names, described.descriptors, strict=True):
            is_number = NodeSettings.model_fields[name].annotation in (int, float)
            assert each.description
            assert bool(each.integer_range or each.floating_point_range) == is_number

    def test_odometry_that_never_comes_is_reported_and_holds_nothing_up(self):
        odometry, before_time = self.probe.node.create_publisher(Odometry, "/odom", 1), Odometry()
        before_time.header.stamp.sec = -1
        assert self.probe.wait_for(odometry.get_subscription_count)
        odometry.publish(before_time)
        self.camera.play(drive("door")[:3])

        assert "nothing on /odom" in self.probe.fresh_health()["message"]

    def test_each_transition_gives_back_what_its_opposite_took(self, proc_info):
        node, process = self.probe.node, psutil.Process(proc_info[proc_info.processes()[0]].pid)

        def endpoints():
            return [
                {topic for topic, _ in listing("carfluent", "/")}
                for listing in (
                    node.get_subscriber_names_and_types_by_node,
                    node.get_publisher_names_and_types_by_node,
                )
            ]

        active, memory = endpoints(), process.memory_info().rss
        self.go("DEACTIVATE")
        assert self.probe.wait_for(lambda: endpoints() == [set(), active[1]], 10)
        self.go("CLEANUP")
        assert self.probe.wait_for(lambda: not any("front" in each for each in endpoints()[1]), 10)
        assert process.memory_info().rss < memory - 50e6
        self.go("CONFIGURE", "ACTIVATE")
        assert self.probe.wait_for(lambda: endpoints() == active, 10)
        self.camera.connect()

    def test_a_wrong_parameter_file_ends_the_node_with_one_line(self):
        for block, words in (
            ("/**: {ros__parameters: {min_scroe: 0.5}}", "'min_scroe'; the nearest is 'min_score'"),
            ("carfluent: {ros__parameters: {confidence: 0.5}}", "no parameter 'confidence'"),
            ("/**: {ros__parameters: {stride: 99}}", "stride: Input should be less"),
        ):
            file = scratch_file("wrong.yaml")
            file.write_text(block)
            command = ["ros2", "run", "carfluent_ros", "perception_node", "--ros-args"]

            result = subprocess.run(
                [*command, "--params-file", file], capture_output=True, text=True, timeout=60
            )

            assert result.returncode == 2
            (line,) = result.stderr.splitlines()
            assert words in line
