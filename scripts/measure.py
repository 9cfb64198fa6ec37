"""Reproduce the figures of docs/results.md from the scoring data that it describes.

DEV holds the real data; `cars3d` and `hdri` lie beside it. What is rendered from those is kept
in out/scoring for the next run.
"""

from pathlib import Path
from typing import Annotated

import cv2
import typer
from measure_clips import clips, cropped_clips, half_rate, half_size
from measure_drives import drives
from measure_photos import calibration, detection, parts, photos, street_cars
from measure_poses import poses
from measure_renders import ranges, swings
from measure_segments import hidden_plates, segment_speed, segments
from measure_speed import speed

from carfluent_ros.settings import Settings

MEASURES = {
    measure.__name__: measure
    for measure in (
        detection,
        photos,
        parts,
        street_cars,
        calibration,
        poses,
        segments,
        hidden_plates,
        segment_speed,
        clips,
        half_rate,
        half_size,
        cropped_clips,
        speed,
        ranges,
        swings,
        drives,
    )
}


def main(
    dev: Path,
    only: Annotated[list[str] | None, typer.Option(help=f"One of {', '.join(MEASURES)}.")] = None,
    model: str = "",
    threads: int = 2,
    backend: str = "auto",
    precision: str = "auto",
) -> None:
    cv2.setNumThreads(1)
    if unknown := set(only or ()) - MEASURES.keys():
        raise typer.BadParameter(f"--only takes {', '.join(MEASURES)}, not {min(unknown)}")
    settings = Settings.checked(model=model, threads=threads, backend=backend, precision=precision)
    for name in only or MEASURES:
        print(f"--- {name}")
        MEASURES[name](dev, settings)


if __name__ == "__main__":
    typer.run(main)
