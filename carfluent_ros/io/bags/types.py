"""The message types that are read from bags and written to them.

They are the standard ones and ours. A bag's own definitions are never compiled.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from rosbags.interfaces import Nodetype
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from carfluent_ros.errors import InputError
from carfluent_ros.io.bags.records import Record
from carfluent_ros.io.bags.scanning import unpacked
from carfluent_ros.messages.codec import TYPES, Codec
from carfluent_ros.resources import get_message_directory

IMAGES = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
CAMERA_INFO, ODOMETRY = "sensor_msgs/msg/CameraInfo", "nav_msgs/msg/Odometry"
TRANSFORMS = "tf2_msgs/msg/TFMessage", "tf/msg/tfMessage"
FLUENTS, EVENT = "carfluent_ros/msg/CarFluentArray", "carfluent_ros/msg/FluentEvent"
CLOUD = "sensor_msgs/msg/PointCloud2"


@functools.cache
def ros2_types() -> Typestore:
    store = get_typestore(Stores.ROS2_JAZZY)
    ours: dict[str, Any] = {}
    for file in get_message_directory().glob("*.msg"):
        ours |= get_types_from_msg(file.read_text("utf-8"), f"carfluent_ros/msg/{file.stem}")
    store.register(ours)
    return store


@functools.cache
def ros1_types() -> Typestore:
    store = get_typestore(Stores.ROS1_NOETIC)
    for name in TRANSFORMS:
        store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", name))
    return store


def decode(record: Record) -> Any:
    """With the fields of ROS 2. Its arrays are views of the record's data."""
    topic = record.topic
    try:
        if not topic.ros1:
            return ros2_types().deserialize_cdr(memoryview(unpacked(record.data)), topic.type)
        message = ros1_types().deserialize_ros1(memoryview(record.data), topic.type)
    except (SerdeError, AssertionError, IndexError) as error:
        raise InputError(f"a message on {topic.name} is damaged; copy the bag again") from error
    if topic.type != CAMERA_INFO:
        return message
    fields = {name.lower(): value for name, value in vars(message).items() if name[0] != "_"}
    return ros2_types().types[CAMERA_INFO](**fields)


@functools.cache
def bag_codec() -> Codec:
    return Codec({name: with_defaults(name) for name in TYPES})


@functools.cache
def with_defaults(name: str) -> type:
    """A class for the type that, like rclpy's, has defaults and takes any sequence for an array."""
    constants, fields = ros2_types().fielddefs[name]
    arrays = {
        field: np.dtype(about[0][1][0])
        for field, (kind, about) in fields
        if kind in (Nodetype.ARRAY, Nodetype.SEQUENCE) and about[0][0] is Nodetype.BASE
    }

    def convert(self: Any) -> None:
        for field, dtype in arrays.items():
            setattr(self, field, np.asarray(getattr(self, field), dtype))

    return dataclasses.make_dataclass(
        name.rpartition("/")[2],
        [
            (field, Any, dataclasses.field(default_factory=_default(*about)))
            for field, about in fields
        ],
        namespace={each[0]: each[2] for each in constants} | {"__post_init__": convert},
    )


def _default(kind: Nodetype, about: Any) -> Callable[[], Any]:
    if kind is Nodetype.NAME:
        return with_defaults(about)
    if kind is Nodetype.BASE:
        return str if about[0] == "string" else int
    return functools.partial(np.zeros, about[1]) if kind is Nodetype.ARRAY else list
