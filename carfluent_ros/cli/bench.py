"""`carfluent bench`: how fast the pipeline runs here, and where the time goes."""

import itertools
import json
import re
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from carfluent_ros.cli import options
from carfluent_ros.cli.options import DEFAULTS, FOLDER_FPS
from carfluent_ros.cli.progress import watch
from carfluent_ros.errors import InputError
from carfluent_ros.limits import check_image_size
from carfluent_ros.resources import get_sample_path
from carfluent_ros.settings import Settings
from carfluent_ros.system.timer import Encoding

if TYPE_CHECKING:
    from carfluent_ros.evaluation.speed import Speed

_MOST_CAMERAS = 32


def bench(
    source: Annotated[
        Path | None,
        typer.Argument(
            metavar="[INPUT]",
            readable=False,
            help="A video, or a folder of its frames. Without one, the rendered sample.",
        ),
    ] = None,
    as_json: options.Json = False,
    frames: Annotated[int, typer.Option(help="Time at most so many.")] = 1000,
    cameras: Annotated[int, typer.Option(help="Play it to so many cameras at once.")] = 1,
    size: Annotated[str, typer.Option(help="Stretch the frames, as in 1920x1080.")] = "",
    encoding: Annotated[
        Encoding | None,
        typer.Option(help="What is decoded: the file, or a camera's messages. With --size: raw."),
    ] = None,
    fps: options.Fps = FOLDER_FPS,
    topic: options.Topic = "",
    threads: options.Threads = DEFAULTS.threads,
    stride: options.Stride = DEFAULTS.stride,
    backend: options.BackendName = DEFAULTS.backend,
    precision: options.Precision = DEFAULTS.precision,
    engine_cache: options.EngineFolder = DEFAULTS.engine_cache,
    model: options.Model = DEFAULTS.model,
) -> None:
    """Time each stage of the pipeline, and measure its memory."""
    settings = Settings.checked(
        threads=threads,
        stride=stride,
        backend=backend,
        precision=precision,
        engine_cache=engine_cache,
        model=model,
    )
    if not 1 <= cameras <= _MOST_CAMERAS:
        raise InputError(f"--cameras is {cameras}; give 1 to {_MOST_CAMERAS}")
    if not 1 <= frames <= 10**6:
        raise InputError(f"--frames is {frames}; give 1 to a million")
    if size and encoding is Encoding.FILE:
        raise InputError("a file is decoded at its own size; give --encoding raw or jpeg")
    from carfluent_ros.io.bags.files import Choice

    source, stretched = source or get_sample_path(), _size(size) if size else None
    encoding = encoding or (Encoding.RAW if size else Encoding.FILE)
    decoders = threads if encoding is Encoding.FILE else 1
    recordings = [options.open_input(source, fps, decoders, Choice(topic)) for _ in range(cameras)]

    began = time.perf_counter()
    from carfluent_ros.evaluation.speed import FORMAT, arrivals, encode_speed, measure_speed

    pipeline = options.open_pipeline(settings)
    loading = time.perf_counter() - began
    steps = zip(*(arrivals(each, encoding, stretched) for each in recordings), strict=False)
    length = min(recordings[0].length or frames, frames + 1)
    speed = measure_speed(pipeline, watch(itertools.islice(steps, frames + 1), source.name, length))
    if as_json:
        used = pipeline.choice.backend
        run = {"format": FORMAT, "input": str(source), "encoding": encoding, "threads": threads}
        run |= {"backend": used.name, "precision": used.precision, "device": used.device}
        typer.echo(json.dumps(run | {"loading_s": round(loading, 2)} | encode_speed(speed)))
    else:
        typer.echo(f"{pipeline.choice}\nthreads: {threads}; loaded in {loading:.1f} s")
        _print(speed, encoding)


def _size(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,9})x(\d{1,9})", text.strip().lower())
    if not found:
        raise InputError(f"--size is {text!r}; give a width and a height, as in 1920x1080")
    size = int(found[1]), int(found[2])
    check_image_size(*size)
    return size


def _print(speed: "Speed", encoding: Encoding) -> None:
    width, height = speed.size
    typer.echo(f"cameras: {speed.cameras}, {width}x{height} {encoding}; cars a frame: {speed.cars}")
    typer.echo(f"\n{'stage':<12}{'mean ms':>9}{'p50 ms':>9}{'p99 ms':>9}{'runs':>7}")
    for name, each in (*speed.stages.items(), ("total", speed.total)):
        typer.echo(
            f"{name!s:<12}{each.mean_ms:9.2f}{each.p50_ms:9.2f}{each.p99_ms:9.2f}{each.runs:7}"
        )
    memory = f"; peak memory {speed.peak_memory_mb:.0f} MB" if speed.peak_memory_mb else ""
    typer.echo(f"\n{speed.frames_per_second:.1f} frames a second{memory}")
