"""The sensors of a vehicle on a rendered drive, for launch tests."""

import itertools

import numpy as np
from drives import CALIBRATION, LENS, SPEED, drive
from geometry_msgs.msg import TransformStamped
from nav_msgs.msg import Odometry
from rclpy.qos import DurabilityPolicy, QoSProfile
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header
from tf2_ros import StaticTransformBroadcaster

from carfluent_ros.ros.conversions import CODEC, image_to_ros

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_EPOCHS = itertools.count(1_800_000_000, 100)


def transform(parent, child, rotation, position, stamp=0.0):
    message = TransformStamped(
        header=Header(stamp=CODEC.time(stamp), frame_id=parent), child_frame_id=child
    )
    turn, shift = message.transform.rotation, message.transform.translation
    turn.x, turn.y, turn.z, turn.w = Rotation.from_matrix(rotation).as_quat().tolist()
    shift.x, shift.y, shift.z = map(float, position)
    return message


def camera_info(distortion=()):
    (fx, fy), (cx, cy) = LENS.focal, LENS.centre
    info = CameraInfo(width=960, height=540, distortion_model="plumb_bob", d=distortion)
    info.k = np.array([fx, 0, cx, 0, fy, cy, 0, 0, 1])
    return info


def points(cloud):
    """(n, 3), read by the cloud's own description of itself."""
    offsets = {field.name: field.offset for field in cloud.fields}
    rows = np.frombuffer(cloud.data, np.uint8).reshape(cloud.width * cloud.height, cloud.point_step)
    return np.hstack([rows[:, offsets[a] : offsets[a] + 4].copy().view("<f4") for a in "xyz"])


def under(header, messages):
    return [each for each in messages if each.header.stamp == header.stamp]


class Camera:
    """It waits for the answer to each frame, so a slow machine gives the same results."""

    def __init__(self, probe, topic="/camera/image_raw", scenes=None, frame="optical"):
        self.probe, self.topic, self.frame = probe, topic, frame
        self.scenes = probe.scenes if scenes is None else scenes
        self.images = probe.node.create_publisher(Image, topic, 10)
        self.before = self.after = lambda header, time: None
        """What else is published, before and after the image of so many seconds into a drive."""

    def calibrate(self, distortion=(), mount=CALIBRATION):
        """Once only, as a latched driver does."""
        node, topic = self.probe.node, self.topic.rpartition("/")[0] + "/camera_info"
        node.create_publisher(CameraInfo, topic, LATCHED).publish(camera_info(distortion))
        if mount is not None:
            self._mounts = StaticTransformBroadcaster(node)
            link = transform("base_link", self.frame, mount.rotation, mount.position)
            self._mounts.sendTransform(link)

    def add_odometry(self, topic):
        publisher, message = self.probe.node.create_publisher(Odometry, topic, 10), Odometry()
        message.child_frame_id, message.twist.twist.linear.x = "base_link", SPEED

        def publish(header, _):
            message.header.stamp = header.stamp
            publisher.publish(message)

        self.before = publish

    def restart(self):
        self.epoch = next(_EPOCHS)

    def publish(self, image, time):
        header = Header(stamp=CODEC.time(self.epoch + time), frame_id=self.frame)
        self.before(header, time)
        self.images.publish(image_to_ros(image, header))
        self.after(header, time)
        return header

    def send(self, image, time, seconds=20):
        """The answer, or None."""
        header = self.publish(image, time)
        self.probe.wait_for(lambda: under(header, self.scenes[-9:]), seconds)
        return next(iter(under(header, self.scenes[-9:])), None)

    def connect(self, ready=lambda scene: True):
        """Send first frames until discovery is done, and their answer is as wanted."""
        for _ in range(150):
            self.restart()
            if (scene := self.send(drive("door")[0].image, 0, 0.5)) and ready(scene):
                return scene
            self.probe.pause(0.1)
        raise AssertionError(f"the node never got ready; its last answer was {scene}")

    def play(self, frames):
        self.restart()
        scenes = [self.send(frame.image, frame.stamp) for frame in frames]
        assert all(scenes)
        self.probe.pause(0.2)  # For the other topics.
        return scenes
