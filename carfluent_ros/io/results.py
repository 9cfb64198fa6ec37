"""Result files: one line of JSON for each frame or photo."""

import contextlib
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from carfluent_ros.errors import InputError
from carfluent_ros.imaging.images import IMAGE_SUFFIXES
from carfluent_ros.io.bags.files import METADATA, is_storage
from carfluent_ros.io.recording import VIDEO_SUFFIXES
from carfluent_ros.scene import Box, Car, Event, Pose, Scene, Zone
from carfluent_ros.system.atomic import atomic_write

FORMAT = 1
_LEAST_CHANCE = 0.05
Line = dict[str, Any]


def scene_line(scene: Scene, frame: int) -> Line:
    return {
        "format": FORMAT,
        "frame": frame,
        "stamp": round(scene.stamp, 6),
        "valid": scene.valid,
        "image_state": scene.image_state,
        "cars": [_car(car) for car in scene.cars],
        "events": [_event(event) for event in scene.events],
    } | ({} if scene.zones is None else {"door_zones": [_zone(zone) for zone in scene.zones]})


def unreadable_line(frame: int, problem: Exception) -> Line:
    """For a photo that can't be decoded, so that every photo has its line."""
    return {
        "format": FORMAT,
        "frame": frame,
        "stamp": 0.0,
        "valid": False,
        "error": str(problem),
        "cars": [],
        "events": [],
    }


def _box(box: Box | None) -> list[float] | None:
    """To a tenth of a pixel. `round` would take longer than all the rest of a line."""
    return None if box is None else [(10 * value + 0.5) // 1 / 10 for value in box]


def _car(car: Car) -> Line:
    line: Line = {
        "id": car.id,
        "box": _box(car.box),
        "score": round(car.score, 3),
        "view": car.view,
        "type": car.type,
        "readable": car.readable,
        "blinker": car.blinker,
        "brake": car.brake,
        "manoeuvre": car.manoeuvre,
        "chances": {fluent: round(p, 3) for fluent, p in car.chances.items() if p >= _LEAST_CHANCE},
        "fluents": {fluent: round(confidence, 3) for fluent, confidence in car.fluents.items()},
        "parts": {
            part: {
                "status": state.status,
                "p_open": round(state.p_open, 4),
                "box": _box(state.box),
                "motion": state.motion,
            }
            for part, state in car.parts.items()
        },
    }
    if car.source_id:
        line["source_id"] = car.source_id
    if car.pose is not None:
        line["pose"] = _encode_pose(car.pose)
    return line


def _encode_pose(pose: Pose) -> Line:
    return {
        "position": _rounded(pose.position),
        "heading": _rounded(pose.heading),
        "size": _rounded(pose.size),
        "velocity": _rounded(pose.velocity),
        "yaw_rate": _rounded(pose.yaw_rate),
        "covariance": _rounded(pose.covariance),
        "heading_variance": _rounded(pose.heading_variance),
        "velocity_covariance": _rounded(pose.velocity_covariance),
        "yaw_rate_variance": _rounded(pose.yaw_rate_variance),
    }


def _zone(zone: Zone) -> Line:
    return {
        "car": zone.car,
        "door": zone.door,
        "outline": _rounded(zone.outline),
        "ground": _rounded(zone.ground),
        "age": _rounded(zone.age),
    }


def _rounded(numbers: Any) -> Any:
    return list(map(_rounded, numbers)) if isinstance(numbers, tuple) else round(numbers, 4)


def _event(event: Event) -> Line:
    return {
        "car": event.car,
        "fluent": event.fluent,
        "phase": event.phase,
        "onset": round(event.onset, 6),
        "confidence": round(event.confidence, 3),
    } | ({} if event.reason is None else {"reason": event.reason})


def refuse_recordings_name(path: Path, what: str) -> None:
    """Such a slip would put text in the place of someone's images."""
    suffix = path.suffix.lower()
    if suffix in (*IMAGE_SUFFIXES, *VIDEO_SUFFIXES) or is_storage(path) or path.name == METADATA:
        raise InputError(f"{path} is no name for {what}; end it in .jsonl, .json or .html as fits")


@contextlib.contextmanager
def line_writer(path: Path) -> Iterator[Callable[[Line], object]]:
    """Yields a function that appends a line. The file appears when the block ends well."""
    refuse_recordings_name(path, "result lines")
    with atomic_write(path) as temporary, temporary.open("a", encoding="utf-8") as file:
        yield lambda line: file.write(json.dumps(line, allow_nan=False) + "\n")
