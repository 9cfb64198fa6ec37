"""Between the core's types and rclpy's messages."""

import array
import importlib

from sensor_msgs.msg import Image as ImageMessage
from std_msgs.msg import Header

from carfluent_ros.arrays import Image
from carfluent_ros.messages.codec import TYPES, Codec


def _class_of(name: str) -> type:
    module, _, short = name.replace("/", ".").rpartition(".")
    return getattr(importlib.import_module(module), short)  # type: ignore[no-any-return]


CODEC = Codec({name: _class_of(name) for name in TYPES})


def image_to_ros(image: Image, header: Header) -> ImageMessage:
    """As bgr8, or mono8 if it has one channel."""
    (height, width), encoding = image.shape[:2], "bgr8" if image.ndim == 3 else "mono8"
    # Any other sequence would be checked byte by byte.
    data = array.array("B", image.tobytes())
    return ImageMessage(
        header=header, height=height, width=width, encoding=encoding, step=image[0].size, data=data
    )
