"""Conversion between results and messages."""

import array
import functools
from typing import Any, TypeVar

from carfluent_ros.errors import InputError
from carfluent_ros.messages import poses
from carfluent_ros.messages.placement import Placement
from carfluent_ros.messages.stamps import seconds
from carfluent_ros.scene import Car, Event, PartState, Scene, Zone
from carfluent_ros.vocabulary import (
    Blinker,
    Brake,
    CarType,
    EndReason,
    Fluent,
    ImageState,
    Manoeuvre,
    Motion,
    Part,
    Phase,
    Status,
    StrEnum,
    View,
)

StrEnumT = TypeVar("StrEnumT", bound=StrEnum)
TYPES = (
    *(
        f"carfluent_ros/msg/{each}"
        for each in ("CarFluent", "CarFluentArray", "FluentEvent", "PartState")
    ),
    *("builtin_interfaces/msg/Time", "std_msgs/msg/Header"),
    *("geometry_msgs/msg/Point32", "geometry_msgs/msg/Polygon"),
    *("sensor_msgs/msg/PointCloud2", "sensor_msgs/msg/PointField"),
)
"""Those that a `Codec` makes."""
_CONSTANT_PREFIXES: dict[type[StrEnum], tuple[str, str]] = {
    ImageState: ("CarFluentArray", "IMAGE"),
    View: ("CarFluent", "VIEW"),
    CarType: ("CarFluent", "TYPE"),
    Blinker: ("CarFluent", "BLINKER"),
    Brake: ("CarFluent", "BRAKE"),
    Manoeuvre: ("CarFluent", "MANOEUVRE"),
    Part: ("PartState", "PART"),
    Status: ("PartState", "STATUS"),
    Motion: ("PartState", "MOTION"),
    Fluent: ("FluentEvent", "FLUENT"),
    Phase: ("FluentEvent", "PHASE"),
    EndReason: ("FluentEvent", "END"),
}
"""Each enum's message and prefix. A member's constant is `<prefix>_<its value in capitals>`."""


class Codec:
    def __init__(self, classes: dict[str, Any]) -> None:
        """`classes` has one for each of `TYPES`, whose fields have defaults."""
        self._make = {name.rpartition("/")[2]: each for name, each in classes.items()}
        self._numbers = {
            enum: {
                member: getattr(self._make[message], f"{prefix}_{member.value.upper()}")
                for member in enum
            }
            for enum, (message, prefix) in _CONSTANT_PREFIXES.items()
        }
        self._words = {
            words: {number: word for word, number in numbers.items()}
            for words, numbers in self._numbers.items()
        }

    def get_constant(self, member: StrEnum) -> int:
        """Return the value of the message constant for `member`."""
        return int(self._numbers[type(member)][member])

    def _word(self, words: type[StrEnumT], number: int) -> StrEnumT:
        if number not in self._words[words]:
            raise InputError(f"a message has the unknown {words.__name__} {number}; upgrade")
        return words(self._words[words][number])

    def time(self, seconds: float) -> Any:
        """To the microsecond, which is all that a float holds of a date."""
        sec, microsec = divmod(round(seconds * 1e6), 10**6)
        return self._make["Time"](sec=sec, nanosec=1000 * microsec)

    def header(self, stamp: Any, frame: str) -> Any:
        return self._make["Header"](stamp=stamp, frame_id=frame)

    def scene(
        self, scene: Scene, header: Any, camera: str, placement: Placement | None = None
    ) -> Any:
        cars = [self._car(car, scene.zones or (), placement) for car in scene.cars]
        placed = [car.pose for car in scene.cars if car.pose is not None]
        if placement and placed:
            poses.fill_poses(cars, placed, placement)
        return self._make["CarFluentArray"](
            header=header,
            camera=camera,
            image_state=self.get_constant(scene.image_state),
            frame_3d=placement.frame if placement and placed else "",
            cars=cars,
        )

    def _car(self, car: Car, zones: tuple[Zone, ...], placement: Placement | None) -> Any:
        own = [(zone, placement) for zone in zones if zone.car == car.id and placement]
        return self._make["CarFluent"](
            track_id=car.id,
            source_id=car.source_id,
            box=car.box,
            score=car.score,
            view=self.get_constant(car.view),
            type=self.get_constant(car.type),
            readable=car.readable,
            parts=[self._part(part, state) for part, state in car.parts.items()],
            blinker=self.get_constant(car.blinker),
            blinker_confidence=car.blinker_confidence,
            brake=self.get_constant(car.brake),
            brake_confidence=car.brake_confidence,
            manoeuvre=self.get_constant(car.manoeuvre),
            manoeuvre_confidence=car.manoeuvre_confidence,
            fluents=[self.get_constant(fluent) for fluent in car.fluents],
            fluent_confidences=list(car.fluents.values()),
            door_zones=[self._polygon(*each) for each in own],
            door_zone_parts=[self.get_constant(zone.door) for zone, _ in own],
        )

    def _part(self, part: Part, state: PartState) -> Any:
        return self._make["PartState"](
            part=self.get_constant(part),
            status=self.get_constant(state.status),
            p_open=state.p_open,
            motion=self.get_constant(state.motion),
            box=state.box or (0.0,) * 4,
        )

    def _polygon(self, zone: Zone, placement: Placement) -> Any:
        point, corners = self._make["Point32"], poses.corners(zone, placement).tolist()
        return self._make["Polygon"](points=[point(x=x, y=y, z=z) for x, y, z in corners])

    def zones(self, zones: tuple[Zone, ...], header: Any, placement: Placement) -> Any:
        points = poses.cloud(zones, placement)
        return self._make["PointCloud2"](
            header=self.header(header.stamp, placement.frame),
            height=1,
            width=len(points),
            fields=self._point_fields,
            point_step=points.itemsize,
            row_step=points.nbytes,
            data=array.array("B", points.tobytes()),
            is_dense=True,
        )

    @functools.cached_property
    def _point_fields(self) -> list[Any]:
        field = self._make["PointField"]
        return [
            field(name=name, offset=offset, datatype=getattr(field, kind.name.upper()), count=1)
            for name, (kind, offset, *_) in (poses.POINT.fields or {}).items()
        ]

    def event(self, event: Event, header: Any, camera: str) -> Any:
        return self._make["FluentEvent"](
            header=header,
            camera=camera,
            track_id=event.car,
            fluent=self.get_constant(event.fluent),
            phase=self.get_constant(event.phase),
            onset=self.time(event.onset),
            confidence=event.confidence,
            end_reason=self.get_constant(event.reason) if event.reason else 0,
        )

    def read_event(self, message: Any) -> Event:
        return Event(
            car=message.track_id,
            fluent=self._word(Fluent, message.fluent),
            phase=self._word(Phase, message.phase),
            onset=seconds(message.onset),
            confidence=message.confidence,
            reason=self._word(EndReason, message.end_reason) if message.end_reason else None,
        )

    def read_scene(self, message: Any) -> Scene:
        """All but the 3D fields, which are not in the road frame."""
        cars = tuple(map(self._read_car, message.cars))
        return Scene(
            seconds(message.header.stamp), self._word(ImageState, message.image_state), cars
        )

    def _read_car(self, car: Any) -> Car:
        fluents = zip(car.fluents, car.fluent_confidences, strict=False)
        return Car(
            id=car.track_id,
            box=tuple(car.box.tolist()),
            score=car.score,
            view=self._word(View, car.view),
            type=self._word(CarType, car.type),
            readable=car.readable,
            parts={self._word(Part, each.part): self._read_part(each) for each in car.parts},
            blinker=self._word(Blinker, car.blinker),
            blinker_confidence=car.blinker_confidence,
            fluents={self._word(Fluent, number): float(sure) for number, sure in fluents},
            brake=self._word(Brake, car.brake),
            brake_confidence=car.brake_confidence,
            manoeuvre=self._word(Manoeuvre, car.manoeuvre),
            manoeuvre_confidence=car.manoeuvre_confidence,
            source_id=car.source_id,
        )

    def _read_part(self, part: Any) -> PartState:
        box = tuple(part.box.tolist())
        status, motion = self._word(Status, part.status), self._word(Motion, part.motion)
        return PartState(status, part.p_open, box if any(box) else None, motion)
