"""Timing the pipeline, stage by stage, on a recording played to any number of cameras."""

import itertools
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from carfluent_ros.errors import InputError
from carfluent_ros.imaging.images import decode_compressed
from carfluent_ros.imaging.raw import decode_raw
from carfluent_ros.io.recording import Recording
from carfluent_ros.pipeline import Pipeline
from carfluent_ros.scene import Frame
from carfluent_ros.system.timer import Encoding, StageName

FORMAT = 1
Arrival = Callable[[], Frame | InputError | None]
"""Decodes a camera's next frame, which is timed. None at the end."""


@dataclass(frozen=True)
class Timing:
    mean_ms: float
    """Over all steps, so that the stages' add up to the total's."""
    p50_ms: float
    """This and `p99_ms` are over the `runs` steps in which the stage ran."""
    p99_ms: float
    runs: int

    @classmethod
    def of(cls, seconds: list[float], steps: int) -> "Timing":
        p50, p99 = np.percentile(seconds, (50, 99)).tolist()
        mean, p50, p99 = (round(1000 * each, 3) for each in (sum(seconds) / steps, p50, p99))
        return cls(mean, p50, p99, len(seconds))


@dataclass(frozen=True)
class Speed:
    """A step is one frame of every camera."""

    size: tuple[int, int]
    cameras: int
    cars: float
    """In a frame, on average."""
    stages: dict[StageName, Timing]
    total: Timing
    frames_per_second: float
    """Of each camera."""
    peak_memory_mb: float | None


def encode_speed(speed: Speed) -> dict[str, Any]:
    """Return the entries of `bench --json` that hold the measurement."""
    return {
        "size": speed.size,
        "cameras": speed.cameras,
        "cars": speed.cars,
        "stages": {stage.value: _encode_timing(timing) for stage, timing in speed.stages.items()},
        "total": _encode_timing(speed.total),
        "frames_per_second": speed.frames_per_second,
        "peak_memory_mb": speed.peak_memory_mb,
    }


def _encode_timing(timing: Timing) -> dict[str, float]:
    return {
        "mean_ms": timing.mean_ms,
        "p50_ms": timing.p50_ms,
        "p99_ms": timing.p99_ms,
        "runs": timing.runs,
    }


@dataclass(frozen=True)
class _Rgb8:
    width: int
    height: int
    step: int
    data: bytes
    encoding: str = "rgb8"


def arrivals(
    recording: Recording, encoding: Encoding, size: tuple[int, int] | None
) -> Iterator[Arrival]:
    """Making a camera's message of each frame, at `size`, happens between them and is not timed."""
    if encoding is Encoding.FILE:
        return itertools.repeat(lambda: next(recording.frames, None))
    return (_sent(frame, encoding, size) for frame in recording.frames)


def _sent(frame: Frame | InputError, encoding: Encoding, size: tuple[int, int] | None) -> Arrival:
    if isinstance(frame, InputError):
        return lambda: frame
    image = cv2.resize(frame.image, size, interpolation=cv2.INTER_AREA) if size else frame.image
    if encoding is Encoding.JPEG:
        jpeg = cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, 90))[1].tobytes()
        return lambda: replace(frame, image=decode_compressed(jpeg))
    height, width = image.shape[:2]
    raw = _Rgb8(width, height, 3 * width, cv2.cvtColor(image, cv2.COLOR_BGR2RGB).tobytes())
    return lambda: replace(frame, image=decode_raw(raw))  # type: ignore[arg-type]


def measure_speed(pipeline: Pipeline, steps: Iterator[tuple[Arrival, ...]]) -> Speed:
    """The first usable step is not counted: it may load a network for its shape of image."""
    seconds: dict[StageName, list[float]] = defaultdict(list)
    totals, cars, size, problem = [], [], None, None
    for step in steps:
        began = time.perf_counter()
        decoded = [arrive() for arrive in step]
        if None in decoded:
            break
        ready = time.perf_counter()
        try:
            frames = {str(camera): _usable(each) for camera, each in enumerate(decoded)}
            scenes = pipeline.process_together(frames)
        except InputError as error:
            problem = problem or error
            continue
        if size is not None:
            totals.append(time.perf_counter() - began)
            cars += [len(scene.cars) for scene in scenes.values()]
            for stage, spent in {StageName.DECODE: ready - began, **pipeline.timer.seconds}.items():
                seconds[stage].append(spent)
        size = frames["0"].image.shape[1], frames["0"].image.shape[0]
    if size is None or not totals:
        raise InputError(f"there is too little to time: {problem or 'give two frames or more'}")
    return Speed(
        size=size,
        cameras=len(cars) // len(totals),
        cars=round(sum(cars) / len(cars), 1),
        stages={
            each: Timing.of(seconds[each], len(totals)) for each in StageName if each in seconds
        },
        total=Timing.of(totals, len(totals)),
        frames_per_second=round(len(totals) / sum(totals), 1),
        peak_memory_mb=peak_memory_mb(),
    )


def _usable(frame: Frame | InputError | None) -> Frame:
    if not isinstance(frame, Frame):
        raise frame or InputError("the recording has ended")
    return frame


def peak_memory_mb(process: int | str = "self") -> float | None:
    """Resident, where Linux says. `getrusage` would count the parent's too."""
    status = Path(f"/proc/{process}/status")
    found = re.search(r"VmHWM:\s*(\d+) kB", status.read_text()) if status.exists() else None
    return round(int(found[1]) * 1024 / 1e6) if found else None
