"""A subscription that takes whatever is published: of any of some types, reliable or not."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.subscription import SubscriptionEventCallbacks

from carfluent_ros.ros.transport import remedy_for_loss

_MOST_LISTED = 5


@dataclass(frozen=True)
class _Kind:
    type: str
    reliable: bool
    latched: bool = False


class MatchingSubscription:
    """Reliable wherever the publishers allow: best effort loses large messages."""

    def __init__(
        self,
        node: Node,
        topic: str,
        types: list[type],
        receive: Callable[[Any], None],
        *,
        depth: int = 1,
        lasting: bool = False,
    ) -> None:
        """It begins with the first of `types`. What is `lasting` may be published only once."""
        self._node, self._topic, self._receive = node, topic, receive
        self._depth, self._lasting = depth, lasting
        self._types = {f"sensor_msgs/msg/{each.__name__}": each for each in types}
        self._kind = _Kind(next(iter(self._types)), reliable=not lasting)
        self.lost = 0
        """Messages that were sent, and never arrived whole."""
        self._subscription = self._subscribe()
        self.topic: str = self._subscription.topic_name
        """After namespaces and remapping."""

    def _subscribe(self) -> Any:
        qos = QoSProfile(depth=self._depth)
        if not self._kind.reliable:
            qos.reliability = ReliabilityPolicy.BEST_EFFORT
        if self._kind.latched:
            qos.durability = DurabilityPolicy.TRANSIENT_LOCAL
        # A mismatch is put right at the next look, and needs no warning.
        events = SubscriptionEventCallbacks(message_lost=self._note, use_default_callbacks=False)
        return self._node.create_subscription(
            self._types[self._kind.type], self._topic, self._receive, qos, event_callbacks=events
        )

    def _note(self, loss: Any) -> None:
        self.lost += loss.total_count_change

    def follow_publishers(self) -> None:
        found = self._node.get_publishers_info_by_topic(self.topic)
        offers = [each.qos_profile for each in found if each.topic_type in self._types]
        if not offers:
            return
        types = [each.topic_type for each in found if each.topic_type in self._types]
        kind = _Kind(
            self._kind.type if self._kind.type in types else types[0],
            all(each.reliability == ReliabilityPolicy.RELIABLE for each in offers),
            self._lasting
            and all(each.durability == DurabilityPolicy.TRANSIENT_LOCAL for each in offers),
        )
        if kind != self._kind:
            self.close()
            self._kind = kind
            self._subscription = self._subscribe()

    def why_silent(self) -> str:
        """The likely cause, and its remedy."""
        types = {each.topic_type for each in self._node.get_publishers_info_by_topic(self.topic)}
        if types & self._types.keys():
            return f"its publisher has stopped, or {remedy_for_loss()}"
        if types:
            return f"it carries {min(types)}; give a topic of {' or '.join(self._types)}"
        others = [
            topic
            for topic, kinds in self._node.get_topic_names_and_types()
            if self._types.keys() & kinds
            and not topic.endswith(("/overlay", "/part_labels"))
            and self._node.count_publishers(topic)
        ]
        if others:
            return f"nothing publishes it; did you mean {', '.join(others[:_MOST_LISTED])}?"
        return "nothing publishes it; start the camera, with our ROS_DOMAIN_ID and middleware"

    def close(self) -> None:
        self._node.destroy_subscription(self._subscription)
