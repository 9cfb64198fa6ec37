"""A real ROS node that plays the camera and the planner in launch tests."""

import os
import tempfile
import time
from pathlib import Path
from unittest import mock

import launch_testing.actions
import rclpy
import yaml
from ament_index_python import get_package_share_directory
from carfluent_ros.msg import CarFluentArray, FluentEvent
from diagnostic_msgs.msg import DiagnosticArray
from launch.actions import IncludeLaunchDescription
from launch_ros.actions import SetRemap
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from rclpy.executors import SingleThreadedExecutor
from sensor_msgs.msg import Image

import launch
from carfluent_ros.ros.transport import use_image_profile

_SCRATCH = tempfile.TemporaryDirectory()


def real_launch_file(*others, parameters=None, remaps=(), **arguments):
    """With `parameters` in a file of their own, and `others` launched beside it."""
    path = f"{get_package_share_directory('carfluent_ros')}/launch/perception.launch.py"
    if parameters is not None:
        file = scratch_file("parameters.yaml")
        file.write_text(yaml.safe_dump({"/**/carfluent": {"ros__parameters": parameters}}))
        arguments["params_file"] = str(file)
    return launch.LaunchDescription(
        [
            *(SetRemap(*pair) for pair in remaps),
            IncludeLaunchDescription(path, launch_arguments=arguments.items()),
            *others,
            launch_testing.actions.ReadyToTest(),
        ]
    )


def scratch_file(name):
    return Path(tempfile.mkdtemp(dir=_SCRATCH.name), name)


class Probe:
    def __init__(self, camera="front", namespace=""):
        self._context = rclpy.Context()
        with mock.patch.dict(os.environ):
            use_image_profile()  # As the manual asks of a camera's driver.
            rclpy.init(context=self._context)
            self.node = rclpy.create_node("probe", namespace=namespace, context=self._context)
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self.node)
        self.scenes = self.listen(CarFluentArray, f"carfluent/{camera}/fluents")
        self.events = self.listen(FluentEvent, "carfluent/events")
        self.overlays = self.listen(Image, f"carfluent/{camera}/overlay", 5)
        self.health = []
        self.node.create_subscription(
            DiagnosticArray, "/diagnostics", lambda m: self.health.extend(m.status), 10
        )

    def listen(self, kind, topic, depth=500):
        """The list that the topic's messages will be added to."""
        heard = []
        self.node.create_subscription(kind, topic, heard.append, depth)
        return heard

    def wait_for(self, condition, seconds=90.0):
        deadline = time.monotonic() + seconds
        while not condition() and time.monotonic() < deadline:
            self._executor.spin_once(timeout_sec=0.02)
        return condition()

    def pause(self, seconds):
        self.wait_for(lambda: False, seconds)

    def fresh_health(self, camera=""):
        """The values of a report that was made after now."""
        self.pause(0.2)
        seen = len(self.health)

        def newer():
            return [each for each in self.health[seen:] if each.name.endswith(camera)]

        assert self.wait_for(newer)
        status = newer()[-1]
        summary = {"message": status.message, "level": status.level}
        return summary | {pair.key: pair.value for pair in status.values}

    def call(self, service, name, **request):
        client = self.node.create_client(service, f"carfluent/{name}")
        assert client.wait_for_service(30)
        self.pause(0.3)  # A reply is lost if the server hasn't yet discovered the client.
        reply = client.call_async(service.Request(**request))
        assert self.wait_for(reply.done)
        self.node.destroy_client(client)
        return reply.result()

    def change_state(self, transition):
        return self.call(ChangeState, "change_state", transition=Transition(id=transition)).success

    def close(self):
        self._executor.shutdown()
        self.node.destroy_node()
        rclpy.shutdown(context=self._context)
