"""What a replay publishes before each of a bag's images: camera_info, tf and odometry."""

from typing import Any

from geometry_msgs.msg import TransformStamped
from nav_msgs.msg import Odometry
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import CameraInfo
from std_msgs.msg import Header
from tf2_ros import StaticTransformBroadcaster, TransformBroadcaster

from carfluent_ros.io.bags.frames import BagFrame
from carfluent_ros.io.bags.types import ros2_types
from carfluent_ros.messages.links import frame_name

_LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def as_rclpy(message: Any, kind: type) -> Any:
    name = f"{kind.__module__.partition('.')[0]}/msg/{kind.__name__}"
    return deserialize_message(bytes(ros2_types().serialize_cdr(message, name)), kind)


class Extras:
    def __init__(self, node: Node, info_topic: str, odometry_topic: str) -> None:
        self._infos = node.create_publisher(CameraInfo, info_topic, _LATCHED)
        self._odometry = odometry_topic and node.create_publisher(Odometry, odometry_topic, 10)
        self._static, self._moving = StaticTransformBroadcaster(node), TransformBroadcaster(node)
        self._info: CameraInfo | None = None
        self._mounts: set[str] = set()

    def publish(self, frame: BagFrame, header: Header) -> bool:
        """Returns whether any of it is news that the image should not overtake."""
        links = [(_link(each), static) for each, static in frame.transforms]
        mounts = [
            each for each, static in links if static and each.child_frame_id not in self._mounts
        ]
        self._mounts.update(each.child_frame_id for each in mounts)
        if mounts:
            self._static.sendTransform(mounts)
        if moving := [each for each, static in links if not static]:
            self._moving.sendTransform(moving)
        if self._odometry and frame.odometry is not None:
            # The very one that `carfluent run` takes for this frame, so that both agree.
            message = Odometry(header=header)
            linear, angular = message.twist.twist.linear, message.twist.twist.angular
            linear.x, linear.y = frame.odometry.speed, frame.odometry.lateral_speed
            angular.z = frame.odometry.yaw_rate
            self._odometry.publish(message)
        return self._calibrate(frame) or bool(mounts)

    def _calibrate(self, frame: BagFrame) -> bool:
        if frame.info is None:
            return False
        info = as_rclpy(frame.info, CameraInfo)
        info.header = Header(frame_id=info.header.frame_id)
        if frame.rectified:  # Which the replay's topic can't say by its name.
            info.d, info.distortion_model, info.k[0] = [], "", 0 if info.p[0] else info.k[0]
        if info == self._info:
            return False
        self._info = info
        self._infos.publish(info)
        return True


def _link(stamped: Any) -> TransformStamped:
    link = as_rclpy(stamped, TransformStamped)
    link.header.frame_id = frame_name(link.header.frame_id)
    link.child_frame_id = frame_name(link.child_frame_id)
    return link
