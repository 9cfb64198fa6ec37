"""What the node holds once it is configured, and what more while it is active."""

import contextlib
import functools
from pathlib import Path

from nav_msgs.msg import Odometry
from rclpy.node import Node
from rclpy.validate_topic_name import validate_topic_name

from carfluent_ros.mask import BodyMask
from carfluent_ros.pipeline import Pipeline
from carfluent_ros.ros.feed import Feed, Shared
from carfluent_ros.ros.health import Health
from carfluent_ros.ros.logs import forwarded_logs
from carfluent_ros.ros.outputs import Outputs, Publishers
from carfluent_ros.ros.pairing import Companions
from carfluent_ros.ros.settings import NodeSettings
from carfluent_ros.ros.transforms import Transforms
from carfluent_ros.ros.worker import Lane, Worker


class Configured:
    def __init__(self, node: Node, settings: NodeSettings) -> None:
        cameras = settings.each_camera()
        for each in cameras.values():
            named = each.image_topic, each.camera_info_topic, each.detections_topic
            for topic in filter(None, (*named, settings.odometry_topic)):
                validate_topic_name(topic)
        self.masks = {
            name: BodyMask.read(Path(each.mask).expanduser()) if each.mask else None
            for name, each in cameras.items()
        }
        with forwarded_logs(node):
            self.pipeline = Pipeline(settings)
        node.get_logger().info(f"model: {self.pipeline.model.describe_weights()}")
        self._publishers = Publishers(node)
        self.outputs = {
            name: Outputs(self._publishers, name, row) for row, name in enumerate(cameras)
        }

    def close(self) -> None:
        self._publishers.close()


class Active:
    def __init__(self, node: Node, settings: NodeSettings, configured: Configured) -> None:
        """If it fails, it has let go of all that it took."""
        cameras, choice = settings.each_camera(), configured.pipeline.choice

        def warn(camera: str, text: str) -> None:
            node.get_logger().warning(f"{camera}: {text}")

        self.lanes = {
            name: Lane(
                Health(
                    choice.backend.name,
                    str(choice),
                    functools.partial(warn, name),
                    settings.camera_timeout,
                ),
                configured.outputs[name],
                configured.masks[name],
                detect=not camera.detections_topic,
            )
            for name, camera in cameras.items()
        }
        with contextlib.ExitStack() as taken:
            self.worker = Worker(node, configured.pipeline, self.lanes, settings)
            taken.callback(self.worker.stop)
            transforms, odometry = Transforms(node), None
            taken.callback(transforms.close)
            if settings.odometry_topic:
                odometry = Companions(node, Odometry, settings.odometry_topic)
                taken.callback(odometry.close)
            shared = Shared(node, settings, transforms, odometry)
            for name, camera in cameras.items():
                deliver = functools.partial(self.worker.offer, name)
                taken.callback(Feed(shared, camera, self.lanes[name].health, deliver).close)
            self.close = taken.pop_all().close
        read = ", ".join(lane.health.topic for lane in self.lanes.values())
        node.get_logger().info(f"reading {read} with {choice}")
