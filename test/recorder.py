"""Bags of a rendered drive, as a vehicle would have recorded them."""

import functools

import cv2
import numpy as np
from drives import CALIBRATION, LENS, SPEED, drive
from rosbags import rosbag1, rosbag2
from scipy.spatial.transform import Rotation

from carfluent_ros.io.bags import types
from carfluent_ros.io.bags.types import ros1_types, ros2_types, with_defaults

EPOCH_NS = 1_800_000_000_123_456_789
IMAGES = "/eye/image/compressed"


def make(kind, **fields):
    return with_defaults(kind.replace("/", "/msg/"))(**fields)


def header(ns, frame="optical"):
    stamp = make("builtin_interfaces/Time", sec=ns // 10**9, nanosec=ns % 10**9)
    made = make("std_msgs/Header", stamp=stamp, frame_id=frame)
    made.seq = 0  # For ROS 1.
    return made


def link(parent, child, rotation, position, ns):
    message = make(
        "geometry_msgs/TransformStamped", header=header(ns, parent), child_frame_id=child
    )
    turn, shift = message.transform.rotation, message.transform.translation
    turn.x, turn.y, turn.z, turn.w = Rotation.from_matrix(rotation).as_quat()
    shift.x, shift.y, shift.z = position
    return message


def picture(image, ns, *, raw=False):
    if raw:
        size = {"height": len(image), "width": image.shape[1], "step": image[0].size}
        return make(
            "sensor_msgs/Image", header=header(ns), encoding="bgr8", data=image.ravel(), **size
        )
    data = cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, 90))[1].ravel()
    return make("sensor_msgs/CompressedImage", header=header(ns), format="jpeg", data=data)


def records(frames, *, raw=False, calibrated=True, topic=IMAGES):
    """Topic, type, time and message. What goes with an image is recorded after it."""
    (fx, fy), (cx, cy) = LENS.focal, LENS.centre
    for index, frame in enumerate(frames):
        ns = EPOCH_NS + round(frame.stamp * 1e9)
        yield topic, types.IMAGES[not raw], ns, picture(frame.image, ns, raw=raw)
        if not calibrated:
            continue
        if index == 0:
            mount = link("base_link", "/optical", CALIBRATION.rotation, CALIBRATION.position, ns)
            yield (
                "/tf_static",
                types.TRANSFORMS[0],
                ns + 1,
                make("tf2_msgs/TFMessage", transforms=[mount]),
            )
        info = make("sensor_msgs/CameraInfo", header=header(ns), width=960, height=540)
        info.k = np.array([fx, 0, cx, 0, fy, cy, 0, 0, 1])
        info.D, info.K, info.R, info.P = info.d, info.k, info.r, info.p
        yield "/eye/camera_info", types.CAMERA_INFO, ns + 2, info
        odometry = make("nav_msgs/Odometry", header=header(ns, "odom"), child_frame_id="base_link")
        odometry.twist.twist.linear.x = SPEED
        yield "/odom", types.ODOMETRY, ns + 3, odometry
        place = link("odom", "base_link", np.eye(3), (SPEED * frame.stamp, 0, 0), ns)
        yield "/tf", types.TRANSFORMS[0], ns + 4, make("tf2_msgs/TFMessage", transforms=[place])


@functools.cache
def door_records(first=0, last=90):
    return list(records(drive("door")[first:last]))


def record(path, messages, storage="MCAP", compression="NONE"):
    """`storage` is MCAP, SQLITE3 or ROS1."""
    if storage == "ROS1":
        writer, store = rosbag1.Writer(path), ros1_types()
        if compression != "NONE":
            writer.set_compression(rosbag1.Writer.CompressionFormat[compression])
        serialise = store.serialize_ros1
    else:
        writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[storage])
        writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
        store = ros2_types()
        serialise = store.serialize_cdr
    with writer:
        connect = functools.cache(lambda *pair: writer.add_connection(*pair, typestore=store))
        for topic, kind, ns, message in messages:
            writer.write(connect(topic, kind), ns, serialise(message, kind))
    return path
