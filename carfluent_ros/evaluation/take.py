"""One labelled recording, and what was reported in it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from carfluent_ros.evaluation.events import Span
from carfluent_ros.geometry.lens import DEFAULT_FOCAL_RATIO
from carfluent_ros.scene import Box, Car, Frame, Scene
from carfluent_ros.vocabulary import Status

RANGES = {"0-10m": 10, "10-20m": 20, "20-40m": 40, "over-40m": float("inf")}
_USUAL_HEIGHT_M, _TO_CENTRE_M = 1.5, 2.0


@dataclass(frozen=True)
class Take:
    name: str
    scenes: list[Scene]
    """Stamped as the labels are."""
    spans: list[Span]
    """Their `frame` is an index into `scenes`."""
    width: int | None = None
    ignored: list[Span] = field(default_factory=list)
    frames: Callable[[], Iterator[Frame]] = lambda: iter(())
    """Its pictures again, stamped likewise."""
    notes: list[str] = field(default_factory=list)
    """What went wrong in reading it."""

    def band(self, box: Box | None, car: Car | None = None) -> str:
        """Of `RANGES`: by the car's pose, or else by its height through a usual lens."""
        if car is not None and car.pose is not None:
            metres = (car.pose.position[0] ** 2 + car.pose.position[1] ** 2) ** 0.5
        elif box is not None and self.width:
            focal = DEFAULT_FOCAL_RATIO * self.width
            metres = focal * _USUAL_HEIGHT_M / max(box[3] - box[1], 1) + _TO_CENTRE_M
        else:
            return "unknown"
        return next(name for name, farthest in RANGES.items() if metres <= farthest)


def slim(scene: Scene, origin: float = 0.0) -> Scene:
    """Stamped from `origin`, and with only the open parts, so that hours of scenes fit."""
    cars = tuple(
        replace(
            car, chances={}, parts={p: s for p, s in car.parts.items() if s.status is Status.OPEN}
        )
        for car in scene.cars
    )
    events = tuple(replace(event, onset=event.onset - origin) for event in scene.events)
    return Scene(scene.stamp - origin, scene.image_state, cars, events)
