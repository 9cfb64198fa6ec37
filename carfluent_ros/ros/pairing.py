"""The recent messages of a topic, among which an image finds its companion."""

from collections.abc import Callable
from typing import Any

from message_filters import Cache, SimpleFilter
from rclpy.clock import ClockType
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from rclpy.time import Time

from carfluent_ros.messages.stamps import nearest

_KEPT = 100


class Companions:
    """A cache, not a synchroniser, so that images go on between its messages and without them."""

    def __init__(
        self, node: Node, kind: type, topic: str, arrived: Callable[[], None] = lambda: None
    ) -> None:
        self._node, self._source = node, SimpleFilter()
        self._cache = Cache(self._source, _KEPT)
        self._cache.registerCallback(lambda _: arrived())
        self._subscription = node.create_subscription(
            kind, topic, self._receive, qos_profile_sensor_data
        )
        self.topic: str = self._subscription.topic_name

    def _receive(self, message: Any) -> None:
        if message.header.stamp.sec >= 0:  # The cache would raise.
            self._source.signalMessage(message)

    @property
    def latest(self) -> int:
        """The stamp of the last to come, in nanoseconds."""
        time = self._cache.getLastestTime()
        return -1 if time is None else int(time.nanoseconds)

    def nearest(self, stamp: int, within: float) -> Any:
        """None if none is within so many seconds."""
        first, last = (
            Time(nanoseconds=max(stamp + round(each * 1e9), 0), clock_type=ClockType.ROS_TIME)
            for each in (-within, within)
        )
        return nearest(self._cache.getInterval(first, last), stamp, within)

    def close(self) -> None:
        self._node.destroy_subscription(self._subscription)
