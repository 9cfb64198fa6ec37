"""`carfluent run` and `carfluent parse`: the pipeline without ROS."""

import contextlib
import json
import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from carfluent_ros.cli import options
from carfluent_ros.cli.options import DEFAULTS, FOLDER_FPS, open_input, open_pipeline
from carfluent_ros.cli.progress import watch
from carfluent_ros.errors import InputError
from carfluent_ros.settings import Settings
from carfluent_ros.system.atomic import check_no_overwrite


def report_skipped(count: int, what: str, first: InputError | None) -> None:
    if count:
        options.tell(f"skipped {count} bad {what}; the first: {first}")


def run(
    source: Annotated[
        Path,
        typer.Argument(
            metavar="INPUT", readable=False, help="A video, a folder of frames or a bag."
        ),
    ],
    jsonl: Annotated[Path | None, typer.Option(help="Write a result line for each frame.")] = None,
    video: Annotated[Path | None, typer.Option(help="Write an annotated video.")] = None,
    bag: Annotated[
        Path | None, typer.Option(help="Write our messages to a new ROS 2 bag, or a lone .mcap.")
    ] = None,
    blur_plates: Annotated[
        bool, typer.Option("--blur-plates", help="Hide the plates that are found, in --video.")
    ] = False,
    topic: options.Topic = "",
    odometry_topic: options.OdometryTopic = "",
    base_frame: options.BaseFrame = "base_link",
    base_height: options.BaseHeight = 0.0,
    fps: options.Fps = FOLDER_FPS,
    threads: options.Threads = DEFAULTS.threads,
    stride: options.Stride = DEFAULTS.stride,
    backend: options.BackendName = DEFAULTS.backend,
    precision: options.Precision = DEFAULTS.precision,
    model: options.Model = DEFAULTS.model,
) -> None:
    """Follow the cars of a recording and print each event."""
    from carfluent_ros.io.bags.files import Choice, parts_of
    from carfluent_ros.io.results import line_writer, scene_line
    from carfluent_ros.io.video import video_writer
    from carfluent_ros.playback import Playback
    from carfluent_ros.scene import Frame
    from carfluent_ros.viz.overlay import draw
    from carfluent_ros.viz.text import describe

    settings = Settings.checked(
        threads=threads, stride=stride, backend=backend, precision=precision, model=model
    )
    if blur_plates and not video:
        raise InputError("--blur-plates changes only the video that is written; add --video")
    check_no_overwrite(parts_of(source), [jsonl, video, bag])
    recording = open_input(
        source, fps, threads, Choice(topic, odometry_topic, base_frame, base_height)
    )
    with contextlib.ExitStack() as outputs:
        write_line = outputs.enter_context(line_writer(jsonl)) if jsonl else None
        write_frame = outputs.enter_context(video_writer(video)) if video else None
        if bag:
            from carfluent_ros.io.bags.results import bag_writer

            write_messages = outputs.enter_context(bag_writer(bag))
        pipeline = open_pipeline(settings)
        if blur_plates:
            from carfluent_ros.segmentation.plates import PlateHider

            hider = PlateHider(pipeline, options.open_segmenter(pipeline))
        playback = Playback(pipeline, recording)
        frames, began = 0, time.perf_counter()
        for step in watch(playback, source.name, recording.length):
            frames += 1
            for event in step.scene.events:
                sys.stdout.write(describe(event, step.scene.stamp) + "\n")
            if write_line:
                write_line(scene_line(step.scene, step.index))
            if write_frame:
                picture = step.frame.image
                if blur_plates:
                    picture = hider.hidden(picture, [car.box for car in step.scene.cars])
                picture = draw(picture, step.scene, step.frame.calibration)
                write_frame(Frame(picture, step.scene.stamp))
            if bag:
                write_messages(step.frame, step.scene)
    rate = frames / (time.perf_counter() - began)
    typer.echo(f"{frames} frames at {rate:.0f} a second, with {pipeline.choice}", err=True)
    report_skipped(playback.skipped, "frames", playback.first_problem)
    options.tell(*recording.notes)


def parse(
    sources: options.Photos,
    jsonl: Annotated[
        Path | None, typer.Option(help="Write the lines here, not to standard output.")
    ] = None,
    whole_image: options.WholeImage = False,
    threads: options.Threads = DEFAULTS.threads,
    backend: options.BackendName = DEFAULTS.backend,
    precision: options.Precision = DEFAULTS.precision,
    model: options.Model = DEFAULTS.model,
) -> None:
    """Find the cars of still photos and the status of their parts: a result line for each photo."""
    from carfluent_ros.imaging.images import read_image
    from carfluent_ros.io.results import line_writer, scene_line, unreadable_line
    from carfluent_ros.scene import get_image_box

    settings = Settings.checked(threads=threads, backend=backend, precision=precision, model=model)
    paths = options.list_photos(sources)
    check_no_overwrite(paths, [jsonl])
    problems: list[InputError] = []
    with (
        line_writer(jsonl)
        if jsonl
        else contextlib.nullcontext(lambda line: print(json.dumps(line))) as write
    ):
        pipeline = open_pipeline(settings, fast_start=True)
        for index, path in enumerate(watch(paths, "photos")):
            try:
                photo = read_image(path)
                scene = pipeline.parse_photo(
                    photo, cars=[get_image_box(photo)] if whole_image else None
                )
                line = scene_line(scene, index)
            except InputError as error:
                problems.append(error)
                if len(problems) == len(paths):
                    raise problems[0] from None
                line = unreadable_line(index, error)
            write({"file": str(path)} | line)
    report_skipped(len(problems), "photos", problems[0] if problems else None)
