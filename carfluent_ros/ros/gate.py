"""Holding a replay back until a listener can hear the node. Discovery may take seconds."""

from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.node import Node
from std_msgs.msg import Header


class Gate:
    """Advertises `topic`, for the launch file's `wait_for`, once `listener` hears the node.

    Make it after the listener's own subscriptions. Endpoints are discovered in order, so
    diagnostics that reach this one show that the node knows them all.
    """

    def __init__(self, listener: Node, topic: str, listened_to: list[str]) -> None:
        self._listener, self._topic, self._listened_to = listener, topic, listened_to
        self._publisher: Any = None
        listener.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 1)

    def _on_diagnostics(self, _: DiagnosticArray) -> None:
        if self._publisher is None and all(map(self._listener.count_publishers, self._listened_to)):
            self._publisher = self._listener.create_publisher(Header, self._topic, 1)
