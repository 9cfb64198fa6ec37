"""`Detection2DArray`: the stack's own coming in, and ours going out."""

from collections.abc import Callable

from rclpy.node import Node
from std_msgs.msg import Header
from vision_msgs.msg import Detection2D, Detection2DArray, ObjectHypothesisWithPose

from carfluent_ros.errors import InputError
from carfluent_ros.messages.stamps import NS_PER_S
from carfluent_ros.ros.pairing import Companions
from carfluent_ros.ros.settings import NodeSettings
from carfluent_ros.scene import Car, Detection, Scene
from carfluent_ros.vocabulary import CarType

_SAME_S = 0.002
_FLOW_ALONE_S = 0.55
"""Frames between detections are followed by flow. After so long, new cars would go unseen."""
_MOST_IGNORED = 20


class DetectionSource:
    def __init__(
        self, node: Node, topic: str, settings: NodeSettings, arrived: Callable[[], None]
    ) -> None:
        self._arrays = Companions(node, Detection2DArray, topic, arrived)
        self.close = self._arrays.close
        self._paired_at: int | None = None
        self._types = {
            name.lower(): kind
            for kind, names in (
                (CarType.UNKNOWN, settings.car_classes),
                (CarType.TRUCK, settings.truck_classes),
                (CarType.BUS, settings.bus_classes),
            )
            for name in names
        }
        self.ignored: set[str] = set()
        """Some of the classes that were no vehicles."""
        self.took_any = False

    def has_reached(self, stamp: int) -> bool:
        """Whether this image's detections have come, or never will."""
        return self._arrays.latest >= max(stamp - _SAME_S * NS_PER_S, 0)

    def at(self, stamp: int) -> list[Detection] | None:
        """None between detections. Raises `InputError` if there have been none for too long."""
        if (message := self._arrays.nearest(stamp, _SAME_S)) is not None:
            self._paired_at = stamp
            return [found for each in message.detections if (found := self._vehicle(each))]
        if self._paired_at is None or abs(stamp - self._paired_at) > _FLOW_ALONE_S * NS_PER_S:
            raise InputError(
                f"nothing on {self._arrays.topic} has its stamp; "
                "give detections their image's header, and time enough in sync_timeout"
            )
        return None

    def _vehicle(self, message: Detection2D) -> Detection | None:
        hypotheses = (each.hypothesis for each in message.results)
        best = max(hypotheses, key=lambda each: each.score, default=None)
        name = "" if best is None else best.class_id.strip().lower()
        if message.bbox.size_y <= 1:
            name = "boxes that are not in pixels"
        if name and name not in self._types:
            if len(self.ignored) < _MOST_IGNORED:
                self.ignored.add(name)
            return None
        self.took_any = True
        centre, x, y = message.bbox.center.position, message.bbox.size_x, message.bbox.size_y
        return Detection(
            (centre.x - x / 2, centre.y - y / 2, centre.x + x / 2, centre.y + y / 2),
            (best and best.score) or 1.0,
            self._types.get(name, CarType.UNKNOWN),
            message.id,
        )


def detections_to_ros(scene: Scene, header: Header) -> Detection2DArray:
    return Detection2DArray(header=header, detections=[_boxed(car, header) for car in scene.cars])


def _boxed(car: Car, header: Header) -> Detection2D:
    x1, y1, x2, y2 = car.box
    result, heavy = ObjectHypothesisWithPose(), car.type in (CarType.TRUCK, CarType.BUS)
    result.hypothesis.class_id, result.hypothesis.score = (
        str(car.type) if heavy else "car",
        car.score,
    )
    message = Detection2D(header=header, id=str(car.id), results=[result])
    message.bbox.center.position.x, message.bbox.center.position.y = (x1 + x2) / 2, (y1 + y2) / 2
    message.bbox.size_x, message.bbox.size_y = x2 - x1, y2 - y1
    return message
