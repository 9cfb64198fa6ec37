"""Write the result lines of clips with the `carfluent_ros` that is first on the module path.

`compare_releases.py record` runs this file in a subprocess, with a JSON list of jobs on stdin.
It must work with every release, so it uses only the documented Python API and result lines.
"""

import json
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import cv2

import carfluent_ros
from carfluent_ros.errors import InputError
from carfluent_ros.io.results import scene_line
from carfluent_ros.io.video import open_recording
from carfluent_ros.pipeline import Pipeline
from carfluent_ros.playback import Playback
from carfluent_ros.scene import Frame
from carfluent_ros.settings import Settings


def mirror_frames(frames: Iterator[Frame | InputError]) -> Iterator[Frame | InputError]:
    """Flip each image horizontally, and drop the odometry and calibration that no longer fit."""
    for frame in frames:
        yield Frame(cv2.flip(frame.image, 1), frame.stamp) if isinstance(frame, Frame) else frame


def record_clip(
    pipeline: Pipeline, clip_path: Path, output_path: Path, *, fps: float | None, mirrored: bool
) -> int:
    """Write one result line per frame, with the extra key `image_size`; return the frame count.

    `output_path` appears only when the clip is complete.
    """
    recording = open_recording(clip_path, fps=fps) if fps else open_recording(clip_path)
    if mirrored:
        recording = replace(recording, frames=mirror_frames(recording.frames))
    lines = [
        json.dumps(scene_line(step.scene, step.index) | {"image_size": step.frame.size}) + "\n"
        for step in Playback(pipeline, recording)
    ]
    output_path.parent.mkdir(parents=True, exist_ok=True)
    partial_path = output_path.with_suffix(".partial")
    partial_path.write_text("".join(lines), encoding="utf-8")
    partial_path.replace(output_path)
    return len(lines)


def main() -> None:
    request = json.load(sys.stdin)
    package_directory = Path(carfluent_ros.__file__).resolve().parent
    if package_directory.parent != Path(request["checkout"]):
        sys.exit(f"imported {package_directory}, not the package in {request['checkout']}")
    cv2.setNumThreads(1)
    pipeline = Pipeline(Settings(threads=1, precision=request["precision"]))
    for job in request["jobs"]:
        frame_count = record_clip(
            pipeline,
            Path(job["clip_path"]),
            Path(job["output_path"]),
            fps=job["fps"],
            mirrored=job["mirrored"],
        )
        print(f"{job['output_path']}: {frame_count} frames", flush=True)


if __name__ == "__main__":
    main()
