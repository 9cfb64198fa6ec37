"""Publishing what the pipeline finds."""

import time
from collections.abc import Iterable
from typing import Any

from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.qos import QoSProfile
from sensor_msgs.msg import Image, PointCloud2
from std_msgs.msg import Header
from vision_msgs.msg import Detection2DArray
from visualization_msgs.msg import MarkerArray

import carfluent_ros.msg as msg
from carfluent_ros.messages import topics
from carfluent_ros.messages.placement import Placement
from carfluent_ros.ros.conversions import CODEC, image_to_ros
from carfluent_ros.ros.detections import detections_to_ros
from carfluent_ros.ros.markers import Markers
from carfluent_ros.ros.qos import EVENTS_QOS, FRAMES_QOS
from carfluent_ros.ros.settings import NodeSettings
from carfluent_ros.scene import Event, Frame, Scene
from carfluent_ros.viz.overlay import draw

_FAREWELL_S = 0.5


class Publishers:
    """Makes each topic's once, however many cameras share it."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._made: dict[str, Any] = {}

    def of(self, kind: type, topic: str, qos: QoSProfile = FRAMES_QOS) -> Any:
        if topic not in self._made:
            self._made[topic] = self._node.create_publisher(kind, topic, qos)
        return self._made[topic]

    def close(self) -> None:
        """The events come first, and a subscriber that has stalled holds up the rest no longer."""
        deadline = time.monotonic() + _FAREWELL_S
        for publisher in self._made.values():
            publisher.wait_for_all_acked(Duration(seconds=max(deadline - time.monotonic(), 0)))
            self._node.destroy_publisher(publisher)


class Outputs:
    """One camera's. `row` is its place among the cameras."""

    def __init__(self, publishers: Publishers, camera: str, row: int) -> None:
        self._camera, self._drawn = camera, Markers(camera, row)
        self._events = publishers.of(msg.FluentEvent, topics.EVENTS, EVENTS_QOS)
        self._fluents = publishers.of(msg.CarFluentArray, topics.fluents_topic(camera))
        self._zones = publishers.of(PointCloud2, topics.zones_topic(camera))
        self._detections = publishers.of(Detection2DArray, topics.detections_topic(camera))
        self._overlay = publishers.of(Image, topics.overlay_topic(camera))
        self.part_labels = publishers.of(Image, topics.part_labels_topic(camera))
        self._markers = publishers.of(MarkerArray, topics.MARKERS)

    def publish_scene(self, scene: Scene, header: Header, placement: Placement | None) -> None:
        """Clouds and detections can't say that the camera is blind, except by silence."""
        self._publish_events(scene.events, header)
        self._fluents.publish(CODEC.scene(scene, header, self._camera, placement))
        if placement is not None and scene.zones is not None:
            self._zones.publish(CODEC.zones(scene.zones, header, placement))
        if scene.valid and self._detections.get_subscription_count():
            self._detections.publish(detections_to_ros(scene, header))

    def publish_pictures(
        self, scene: Scene, frame: Frame, header: Header, settings: NodeSettings
    ) -> None:
        if self._markers.get_subscription_count():
            self._markers.publish(self._drawn.update(scene, frame, header, settings))
        if self._overlay.get_subscription_count():
            picture = frame.image if frame.mask is None else frame.mask.apply_mask(frame.image)
            self._overlay.publish(image_to_ros(draw(picture, scene, frame.calibration), header))

    def publish_end(self, events: Iterable[Event], header: Header) -> None:
        """When the camera's tracks are gone."""
        self._publish_events(events, header)
        if (erased := self._drawn.erase()).markers:
            self._markers.publish(erased)

    def _publish_events(self, events: Iterable[Event], header: Header) -> None:
        for event in events:
            self._events.publish(CODEC.event(event, header, self._camera))
