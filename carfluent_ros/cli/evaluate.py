"""`carfluent evaluate`: scoring against labels."""

import contextlib
import functools
import hashlib
import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console

from carfluent_ros.cli import options
from carfluent_ros.cli.extras import extra
from carfluent_ros.cli.options import DEFAULTS
from carfluent_ros.cli.progress import watch
from carfluent_ros.errors import InputError
from carfluent_ros.settings import Settings
from carfluent_ros.system.atomic import atomic_write, check_no_overwrite
from carfluent_ros.vocabulary import StrEnum

if TYPE_CHECKING:
    from carfluent_ros.evaluation.page import Page
    from carfluent_ros.evaluation.report import Report

_TABLE_WIDTH = 130


class Family(StrEnum):
    PANELS = "panels"
    BLINKERS = "blinkers"
    BRAKES = "brakes"
    MANOEUVRES = "manoeuvres"


def evaluate(
    labels: Annotated[
        Path,
        typer.Argument(
            readable=False, help="A labels.csv, labels.jsonl or COCO file, or its folder."
        ),
    ],
    recorded: Annotated[
        Path | None,
        typer.Option(help="Score this bag of our messages, or a folder with one for each clip."),
    ] = None,
    json_file: Annotated[Path | None, typer.Option("--json", help="Write all as JSON.")] = None,
    html: Annotated[Path | None, typer.Option(help="Write a report of one page.")] = None,
    baseline: Annotated[
        Path | None, typer.Option(help="Fail if worse than this earlier --json.")
    ] = None,
    tolerance: Annotated[
        float, typer.Option(min=0, help="How much worse may pass; of figures over 1, as a share.")
    ] = 0.02,
    fail_under: Annotated[
        list[str] | None,
        typer.Option(metavar="[NAME=]NUMBER", help="Fail if worse; F1 if unnamed. Repeatable."),
    ] = None,
    only: Annotated[
        list[Family] | None, typer.Option(help="Judge only these events. Repeatable.")
    ] = None,
    exact_labels: Annotated[
        bool, typer.Option("--exact-labels", help="Let no event precede its label, as in renders.")
    ] = False,
    given_boxes: Annotated[
        bool, typer.Option("--given-boxes", help="Take the labels' boxes, not the detector's.")
    ] = False,
    topic: options.Topic = "",
    fluents_topic: Annotated[str, typer.Option(help="Of --recorded, if it has several.")] = "",
    odometry_topic: options.OdometryTopic = "",
    base_frame: options.BaseFrame = "base_link",
    base_height: options.BaseHeight = 0.0,
    threads: options.Threads = DEFAULTS.threads,
    stride: options.Stride = DEFAULTS.stride,
    backend: options.BackendName = DEFAULTS.backend,
    precision: options.Precision = DEFAULTS.precision,
    model: options.Model = DEFAULTS.model,
) -> None:
    """Score the labelled recordings or images. Exits with 1 if a gate fails."""
    from carfluent_ros.evaluation.gate import Gate
    from carfluent_ros.evaluation.jobs import Planner, label_file
    from carfluent_ros.evaluation.recorded import Recorded
    from carfluent_ros.evaluation.report import Report
    from carfluent_ros.evaluation.scores import Scores
    from carfluent_ros.io.bags.files import Choice, parts_of
    from carfluent_ros.io.results import refuse_recordings_name

    settings = Settings.checked(
        threads=threads, stride=stride, backend=backend, precision=precision, model=model
    )
    file, gate = label_file(labels), Gate(fail_under or [], baseline, tolerance)
    scores = Scores(exact=exact_labels, families=map(str, only or Family))
    pipeline = functools.cache(lambda: options.open_pipeline(settings))
    heard = Recorded(recorded, fluents_topic) if recorded else None
    choice = Choice(topic, odometry_topic, base_frame, base_height)
    jobs = Planner(pipeline, scores.images, choice, heard, given_boxes).jobs(file)
    inputs = [file, *(path for job in jobs for path in job.inputs)]
    inputs += [path for given in (baseline, recorded) if given for path in parts_of(given)]
    check_no_overwrite(inputs, [json_file, html])
    for output in filter(None, (json_file, html)):
        refuse_recordings_name(output, "a report")
    page, digest = _page() if html else None, hashlib.sha256(file.read_bytes()).hexdigest()
    with contextlib.ExitStack() as outputs:
        json_to, html_to = (p and outputs.enter_context(atomic_write(p)) for p in (json_file, html))
        notes = gate.notes(digest)
        for take in filter(None, (job.run() for job in watch(jobs, "scoring"))):
            cases, notes = scores.add(take), notes + take.notes
            if page:
                page.add(take, cases)
        if not (measures := scores.measures()):
            raise InputError(f"{file} has nothing to score; see docs/labels.md")
        ran = pipeline.cache_info().currsize and f"the model, on {pipeline().choice.backend.name}"
        report = Report(
            labels=str(file),
            labels_sha256=digest,
            source=ran or f"the messages in {recorded or 'the clips'}",
            measures=measures,
            confusion=scores.confusion,
            cases=scores.cases,
            notes=notes + (heard.notes if heard else []),
            failures=gate.failures(measures),
        )
        if json_to:
            json_to.write_text(json.dumps(report.document(), indent=1) + "\n", encoding="utf-8")
        if html_to and page:
            html_to.write_text(page.html(report), encoding="utf-8", errors="replace")
    _print(report)
    gate.check(measures)
    raise typer.Exit(1 if report.failures else 0)


def _page() -> "Page":
    with extra("reports"):
        from carfluent_ros.evaluation.page import Page

    return Page()


def _print(report: "Report") -> None:
    console = Console(highlight=False)
    console.width = console.width if console.is_terminal else _TABLE_WIDTH
    for table in report.tables():
        console.print(table)
    options.tell(*report.notes, *(f"failed: {each}" for each in report.failures))
