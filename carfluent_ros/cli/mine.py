"""`carfluent mine`: the events of a folder of recordings."""

import contextlib
import fcntl
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from carfluent_ros.cli import options
from carfluent_ros.cli.extras import Out, extra
from carfluent_ros.cli.options import DEFAULTS
from carfluent_ros.cli.progress import watch
from carfluent_ros.errors import InputError
from carfluent_ros.settings import Settings
from carfluent_ros.vocabulary import StrEnum

if TYPE_CHECKING:
    from carfluent_ros.mining.tasks import Task


class Table(StrEnum):
    CSV = "csv"
    PARQUET = "parquet"


def mine(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", readable=False, help="Bags and videos, in depth.")
    ],
    out: Out = Path("mined"),
    table: Annotated[Table, typer.Option(help="The event table's format.")] = Table.CSV,
    clips: Annotated[bool, typer.Option("--clips", help="Write a video of each event.")] = False,
    workers: Annotated[
        int, typer.Option(min=0, help="Recordings at a time; 0 for one on each core.")
    ] = 0,
    ray_address: Annotated[str, typer.Option(help="Of a Ray cluster's head, or `auto`.")] = "",
    topic: Annotated[
        list[str] | None, typer.Option(help="The bags' image topic. Repeatable.")
    ] = None,
    odometry_topic: options.OdometryTopic = "",
    base_frame: options.BaseFrame = "base_link",
    base_height: options.BaseHeight = 0.0,
    stride: options.Stride = DEFAULTS.stride,
    backend: options.BackendName = DEFAULTS.backend,
    precision: options.Precision = DEFAULTS.precision,
    model: options.Model = DEFAULTS.model,
) -> None:
    """Write a table of all events, and labels to correct and train on. Resumes."""
    from carfluent_ros.io.bags.files import Choice
    from carfluent_ros.mining.harvest import Harvest
    from carfluent_ros.mining.tasks import find_tasks, finished
    from carfluent_ros.runtime.bundle import load_bundle

    model = model and str(Path(model).expanduser().absolute())
    settings = Settings.checked(
        threads=1, stride=stride, backend=backend, precision=precision, model=model
    )
    load_bundle(settings)
    if table is Table.PARQUET:
        with extra("reports"):
            import pyarrow  # noqa: F401 (better missed now than after the work)
    if not folder.exists():
        raise InputError(f"{folder} does not exist; give a folder of bags and videos")
    out, choice = out.absolute(), Choice("", odometry_topic, base_frame, base_height)
    if out.resolve() in (folder.resolve(), *folder.resolve().parents):
        raise InputError(f"--out {out} holds the recordings; name a folder of its own")
    folder, notes = folder.resolve(), list[str]()
    tasks = find_tasks(folder, out, settings, choice, topic or [], notes, clips=clips)
    options.tell(*notes)
    if not tasks:
        raise InputError(f"{folder} holds no bag or video; check the path")
    with _own(out, folder):
        failures = _run(tasks, workers, ray_address)
        harvest = Harvest(out, finished(tasks, folder))
        written = harvest.write(failures, parquet=table is Table.PARQUET)
    if len(failures) == len(tasks):
        raise InputError(f"no recording could be mined; {out / 'recordings.csv'} says why")
    typer.echo(f"{harvest.events} events in {written}")
    typer.echo("Correct labels.jsonl for `train --clips`, and labels.csv for `train-fluents`.")
    options.tell(*harvest.notes)
    if failures:
        options.tell(f"{len(failures)} recordings failed; run it again to retry only those")


def _run(tasks: list["Task"], workers: int, ray_address: str) -> dict["Task", str]:
    """Returns the failures. The largest go first, so that no worker is left with one at the end."""
    due, failures = sorted((t for t in tasks if not t.done), key=lambda task: -task.size), {}
    if len(due) < len(tasks):
        options.tell(f"{len(tasks) - len(due)} of {len(tasks)} recordings are already done")
    if ray_address and due:
        with extra("ray"):
            from carfluent_ros.mining.cluster import run_on_ray

        ended = run_on_ray(due, ray_address, workers)
    else:
        from carfluent_ros.mining.local import run_locally

        ended = run_locally(due, workers or len(os.sched_getaffinity(0)))
    with contextlib.closing(ended):
        for number, (task, problem) in enumerate(watch(ended, "recordings", len(due)), start=1):
            if problem:
                failures[task] = problem
            said = f"failed: {problem}" if problem else "; ".join(["done", *task.finds().notes])
            typer.echo(f"[{number}/{len(due)}] {task.title}: {said}", err=True)
    return failures


@contextlib.contextmanager
def _own(out: Path, folder: Path) -> Iterator[None]:
    """Make sure that the folder is ours, and no other run's, and clear what a killed one left."""
    from carfluent_ros.mining.tasks import MARKER, RESULTS

    try:
        if out.exists() and not (out / MARKER).exists() and any(out.iterdir()):
            raise InputError(f"{out} holds other files; give --out a new or empty folder")
        out.mkdir(parents=True, exist_ok=True)
        marker = (out / MARKER).open("a+b")
    except OSError as error:
        raise InputError(f"can't write to {out}: {error.strerror}; choose another place") from error
    with marker:
        try:
            fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise InputError(f"another run is writing to {out}; wait for it") from error
        marker.seek(0)
        if (source := marker.read()) not in (b"", bytes(folder)):
            raise InputError(f"{out} has the results of {os.fsdecode(source)}; give another --out")
        marker.write(b"" if source else bytes(folder))
        marker.flush()
        try:
            yield
        finally:
            for pattern in (".unfinished-*", "*/.unfinished-*"):
                for left in (out / RESULTS).glob(pattern):
                    shutil.rmtree(left, ignore_errors=True)
