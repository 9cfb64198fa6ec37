"""One camera's images, each paired with what else holds at its stamp."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from carfluent_ros.errors import InputError
from carfluent_ros.messages.camera_info import camera_info_beside, is_rectified
from carfluent_ros.messages.odometry import FRESH_S, odometry_of
from carfluent_ros.messages.placement import Placement, Placer
from carfluent_ros.messages.stamps import NS_PER_S, nanoseconds
from carfluent_ros.ros.detections import DetectionSource
from carfluent_ros.ros.health import Health
from carfluent_ros.ros.pairing import Companions
from carfluent_ros.ros.settings import CameraSettings, NodeSettings
from carfluent_ros.ros.subscription import MatchingSubscription
from carfluent_ros.ros.transforms import Transforms
from carfluent_ros.scene import Detection, Odometry

_LOOK_EVERY_S, _RETRY_EVERY_S = 0.1, 0.005
_MOST_HELD = 60


@dataclass(frozen=True)
class Delivery:
    image: Any
    arrival: float
    """On the monotonic clock."""
    placement: Placement | None
    why_no_3d: str
    odometry: Odometry | None
    detections: list[Detection] | None


@dataclass(frozen=True)
class _Held:
    image: Any
    stamp: int
    arrival: float
    arrival_ns: int
    """On the node's clock, which may be simulated."""


@dataclass(frozen=True)
class Shared:
    """What all cameras have in common."""

    node: Node
    settings: NodeSettings
    transforms: Transforms
    odometry: Companions | None


class Feed:
    """It runs on the executor's thread. An image that must wait is held, and blocks nothing."""

    def __init__(
        self,
        shared: Shared,
        camera: CameraSettings,
        health: Health,
        deliver: Callable[[list[Delivery]], None],
    ) -> None:
        self._shared, self._health, self._deliver = shared, health, deliver
        self._held: deque[_Held] = deque()
        self._info: CameraInfo | None = None
        self._last_stamp = 0
        node, settings, topic = shared.node, shared.settings, camera.image_topic
        types = [CompressedImage, Image][:: 1 if topic.endswith("/compressed") else -1]
        self._images = MatchingSubscription(
            node, topic, types, self._receive, depth=settings.queue_size
        )
        health.topic = self._images.topic
        info_topic = camera.camera_info_topic or camera_info_beside(self._images.topic)
        self._infos = MatchingSubscription(
            node, info_topic, [CameraInfo], self._receive_info, lasting=True
        )
        rectified = camera.image_kind == "rectified" or (
            camera.image_kind == "auto" and is_rectified(self._images.topic)
        )
        self._placer = Placer(
            shared.transforms,
            rectified,
            settings.base_frame,
            settings.base_height,
            settings.target_frame,
        )
        self._detections = (
            DetectionSource(node, camera.detections_topic, settings, self._release)
            if camera.detections_topic
            else None
        )
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self._watch = node.create_timer(_LOOK_EVERY_S, self._look, clock=steady)
        self._retry = node.create_timer(_RETRY_EVERY_S, self._release, clock=steady)

    def _look(self) -> None:
        self._images.follow_publishers()
        self._infos.follow_publishers()
        self._health.review(self._images)
        if self._detections is not None:
            self._health.ignored = ", ".join(sorted(self._detections.ignored))
            self._health.took_any = self._detections.took_any

    def _receive_info(self, info: CameraInfo) -> None:
        self._info = info

    def _receive(self, image: Any) -> None:
        self._health.count_received()
        if image.header.stamp.sec < 0:
            self._health.count_bad("the stamp is negative; check the camera's clock")
            return
        stamp = nanoseconds(image.header.stamp)
        if stamp < self._last_stamp - NS_PER_S:
            self._shared.transforms.forget()
        self._last_stamp = stamp
        self._held.append(_Held(image, stamp, time.monotonic(), self._now()))
        self._release()

    def _release(self) -> None:
        ready = []
        while self._held and (len(self._held) > _MOST_HELD or not self._waits(self._held[0])):
            try:
                ready.append(self._paired(self._held.popleft()))
            except InputError as error:
                self._health.count_bad(str(error))
        if ready:
            self._deliver(ready)
        if not self._held:
            self._retry.cancel()
        elif self._retry.is_canceled():
            self._retry.reset()

    def _now(self) -> int:
        return int(self._shared.node.get_clock().now().nanoseconds)

    def _waits(self, held: _Held) -> bool:
        # A detector's delay is in real time, and that of a bag's tf in simulated time.
        waited = time.monotonic() - held.arrival
        if held.arrival_ns:
            waited = min(waited, abs(self._now() - held.arrival_ns) / NS_PER_S)
        if waited >= self._shared.settings.sync_timeout:
            return False
        if self._detections is not None and not self._detections.has_reached(held.stamp):
            return True
        return self._info is not None and self._placer.worth_waiting(held.image.header, self._info)

    def _paired(self, held: _Held) -> Delivery:
        image, stamp = held.image, held.stamp
        detections = self._detections.at(stamp) if self._detections else None
        placement, why_no_3d = None, f"no camera_info on {self._infos.topic}"
        self._health.calibrated = self._info is not None
        try:
            if self._info is not None:
                placement, why_no_3d = self._placer.place(image.header, self._info), ""
        except InputError as error:
            why_no_3d = str(error)
        return Delivery(
            image, held.arrival, placement, why_no_3d, self._odometry(stamp), detections
        )

    def _odometry(self, stamp: int) -> Odometry | None:
        shared, self._health.why_no_odometry = self._shared, ""
        if shared.odometry is None:
            return None
        problem = f"nothing on {shared.odometry.topic} is stamped near the image; check both clocks"
        try:
            if (message := shared.odometry.nearest(stamp, FRESH_S)) is not None:
                return odometry_of(message, shared.transforms, shared.settings.base_frame)
        except InputError as error:
            problem = str(error)
        self._health.why_no_odometry = problem
        return None

    def close(self) -> None:
        for timer in (self._watch, self._retry):
            self._shared.node.destroy_timer(timer)
        for source in (self._images, self._infos, self._detections):
            if source is not None:
                source.close()
