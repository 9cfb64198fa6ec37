"""`carfluent synth`: rendering labelled data."""

import random
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from carfluent_ros.cli.extras import Out, Renders, Streets, Threads, extra
from carfluent_ros.cli.progress import progress_bar
from carfluent_ros.errors import InputError
from carfluent_ros.synth.script import Script
from carfluent_ros.vocabulary import Fluent

synth = typer.Typer(help="Render labelled stills and clips from rigged cars.", no_args_is_help=True)

Cars = Annotated[Path, typer.Argument(help="A folder of rigged cars (.glb), searched in depth.")]
Hdri = Annotated[Path, typer.Option(help="A folder of lighting environments (.hdr).")]
Skip = Annotated[list[str] | None, typer.Option(help="Leave out the car of this name. Repeatable.")]
Only = Annotated[list[str] | None, typer.Option(help="Use only the car of this name. Repeatable.")]
Seed = Annotated[int, typer.Option(min=0)]


def _find(
    folder: Path, suffix: str, *, only: list[str] | None = None, skip: list[str] | None = None
) -> list[Path]:
    paths = sorted(path.absolute() for path in folder.rglob("*") if path.suffix.lower() == suffix)
    # A misspelt name must not let a car that is kept for scoring into training.
    if unknown := {*(only or []), *(skip or [])} - {path.stem for path in paths}:
        raise InputError(f"{folder} has no {min(unknown)}{suffix}; check the name")
    chosen = [
        path for path in paths if path.stem not in (skip or []) and (not only or path.stem in only)
    ]
    if not chosen:
        raise InputError(f"{folder} has no {suffix} file to use; check the path")
    return chosen


@synth.command()
def stills(
    cars: Cars,
    hdri: Hdri,
    out: Out,
    count: Annotated[int, typer.Option(min=1)] = 5040,
    frames: Annotated[
        int, typer.Option(min=1, max=60, help="Above 1, a panel swings open over this many frames.")
    ] = 1,
    pixels: Annotated[
        int,
        typer.Option(
            min=1000, max=4_000_000, help="Of each image; twice what the part network sees."
        ),
    ] = 26_000,
    skip: Skip = None,
    only: Only = None,
    seed: Seed = 0,
    threads: Threads = 0,
) -> None:
    """Single cars on a clear background, with masks, for `carfluent train`."""
    rigs, skies = _find(cars, ".glb", only=only, skip=skip), _find(hdri, ".hdr")
    with extra("synth"):
        from carfluent_ros.synth.stills import render_stills

    takes = render_stills(
        rigs, skies, out, count=count, frames=frames, seed=seed, threads=threads, pixels=pixels
    )
    _show(takes, "stills", count)


@synth.command()
def clip(
    cars: Cars,
    hdri: Hdri,
    out: Out,
    fluent: Annotated[
        list[Fluent] | None,
        typer.Option(
            metavar="FLUENT",
            help="A panel fluent for the parked car, a blinker or hazard for the one ahead.",
        ),
    ] = None,
    seconds: Annotated[float, typer.Option(min=0.1, max=60)] = 6.0,
    fps: Annotated[int, typer.Option(min=1, max=120)] = 15,
    speed: Annotated[float, typer.Option(min=0, max=30, help="Ours, in m/s.")] = Script.speed,
    last_gap: Annotated[
        float, typer.Option(min=-20, max=100, help="Metres to the parked car at the end.")
    ] = Script.last_gap,
    next_lane: Annotated[bool, typer.Option(help="The car ahead drives on our left.")] = False,
    width: Annotated[int, typer.Option(min=64, max=3840)] = 960,
    skip: Skip = None,
    only: Only = None,
    seed: Seed = 0,
    threads: Threads = 0,
) -> None:
    """A drive up a street, behind one car and towards a parked one, as clip.mp4 with labels."""
    rigs, skies = _find(cars, ".glb", only=only, skip=skip), _find(hdri, ".hdr")
    with extra("synth"):
        from carfluent_ros.synth.clips import render_clip

    script = Script(tuple(fluent or ()), seconds, fps, speed, last_gap, int(next_lane))
    if not only:
        random.Random(seed).shuffle(rigs)
    else:
        rigs.sort(key=lambda path: only.index(path.stem))
    frames = render_clip(rigs, skies, script, out, width=width, seed=seed, threads=threads)
    _show(frames, "frames", script.frames)


@synth.command()
def drives(
    cars: Cars,
    hdri: Hdri,
    streets: Streets,
    out: Out,
    fluent: Annotated[
        list[Fluent] | None,
        typer.Option(metavar="FLUENT", help="Repeatable. Without it: all twenty, and two of none."),
    ] = None,
    count: Annotated[int, typer.Option(min=1, max=4000, help="Clips of each fluent.")] = 10,
    fps: Annotated[int, typer.Option(min=5, max=120)] = 15,
    width: Annotated[int, typer.Option(min=160, max=3840)] = 960,
    skip: Skip = None,
    only: Only = None,
    seed: Seed = 0,
    threads: Threads = 0,
) -> None:
    """Short clips from a moving camera, each of one fluent, with a labels.csv."""
    rigs, skies = _find(cars, ".glb", only=only, skip=skip), _find(hdri, ".hdr")
    with extra("synth"):
        from carfluent_ros.io.coco import read_streets
        from carfluent_ros.synth.drives import render_drives

    photos = [street for folder in streets for street in read_streets(folder)]
    if not photos:
        raise InputError(f"{streets[0]} has no image; give --streets with images")
    everything: list[Fluent | None] = [*Fluent, None, None]
    fluents: list[Fluent | None] = [*(fluent or everything)] * count
    clips = render_drives(
        rigs, skies, photos, fluents, out, width=width, fps=fps, seed=seed, threads=threads
    )
    _show(clips, "drives", len(fluents))


@synth.command()
def scenes(
    renders: Renders,
    streets: Streets,
    out: Out,
    count: Annotated[int, typer.Option(min=1)] = 200,
    width: Annotated[int, typer.Option(min=160, max=3840)] = 960,
    seed: Seed = 0,
) -> None:
    """Whole frames, or clips from renders of several frames, on real streets. Needs no Blender."""
    from carfluent_ros.synth.scenes import compose_scenes

    _show(
        compose_scenes(renders, streets, out, count=count, width=width, seed=seed), "scenes", count
    )


@synth.command()
def kerb(
    cars: Cars,
    hdri: Hdri,
    out: Out,
    distance: Annotated[
        list[float] | None,
        typer.Option(min=5, max=100, help="In metres; 10, 20, 30 and 40 if none."),
    ] = None,
    count: Annotated[int, typer.Option(min=1, help="Frames for each car and distance.")] = 12,
    width: Annotated[int, typer.Option(min=64, max=3840)] = 1920,
    skip: Skip = None,
    only: Only = None,
    seed: Seed = 0,
    threads: Threads = 0,
) -> None:
    """Whole frames of a parked car from behind, shut or with a door open, to score by range."""
    rigs, skies = _find(cars, ".glb", only=only, skip=skip), _find(hdri, ".hdr")
    with extra("synth"):
        from carfluent_ros.synth.kerb import render_kerb

    distances = (distance or [10.0, 20.0, 30.0, 40.0]) * count
    frames = render_kerb(rigs, skies, distances, out, width=width, seed=seed, threads=threads)
    _show(frames, "frames", len(rigs) * len(distances))


def _show(progress: Iterator[int], description: str, total: int) -> None:
    with progress_bar() as bar:
        task = bar.add_task(description, total=total)
        for done in progress:
            bar.update(task, completed=done)
