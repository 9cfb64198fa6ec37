"""The figures of docs/speed.md that come from `carfluent bench`."""

import json
import subprocess
import sys
from pathlib import Path

from measure_renders import OUT

from carfluent_ros.io.video import video_writer
from carfluent_ros.settings import Settings
from carfluent_ros.synth.crowd import crowd

TRAFFIC = "clips/dad-taiwan-dashcam/test_negative_000830.mp4"
VARIANTS = (
    "",
    "--precision f32",
    "--threads 2",
    *(
        f"--size {size} --encoding {encoding}"
        for size in ("854x480", "1280x720", "1920x1080", "3840x2160")
        for encoding in ("raw", "jpeg")
    ),
    *(f"--size 1920x1080 --cameras 6 --encoding {encoding}" for encoding in ("raw", "jpeg")),
)
CROWDS, CROWD_FRAMES = (1, 8, 32, 80), 120


def speed(dev: Path, settings: Settings) -> None:
    """On one thread, unless a variant says otherwise."""
    for variant in VARIANTS:
        _bench(dev / TRAFFIC, variant, settings)
    for cars in CROWDS:
        path = OUT / f"crowd_{cars}.mp4"
        if not path.exists():
            with video_writer(path) as write:
                for frame in crowd(cars, CROWD_FRAMES):
                    write(frame)
        _bench(path, "--encoding raw", settings)


def _bench(video: Path, options: str, settings: Settings) -> None:
    command = [sys.executable, "-m", "carfluent_ros.cli", "bench", str(video), "--json"]
    command += ["--backend", settings.backend, "--precision", settings.precision]
    command += ["--model", settings.model, "--threads", "1", *options.split()]
    run = json.loads(subprocess.check_output(command))
    stages = ", ".join(f"{name} {each['mean_ms']:.1f}" for name, each in run["stages"].items())
    print(
        f"{video.name} {options}: {run['cars']} cars, {run['total']['mean_ms']:.1f} ms, "
        f"p99 {run['total']['p99_ms']:.0f} ms, {run['peak_memory_mb']} MB\n  {stages}"
    )
