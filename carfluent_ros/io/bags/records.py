"""What is in a bag's file, before it is decoded."""

from dataclasses import dataclass
from typing import NamedTuple

Data = bytes | memoryview


@dataclass(frozen=True)
class Topic:
    name: str
    type: str
    """As ROS 2 writes it: `sensor_msgs/msg/Image`."""
    ros1: bool = False


class Record(NamedTuple):
    topic: Topic
    time: int
    """When it was recorded, in nanoseconds."""
    data: Data


def type_name(written: str) -> str:
    """ROS 1's name has no `msg` in the middle."""
    return written if "/msg/" in written else written.replace("/", "/msg/")
