"""The `carfluent` command. Each subcommand imports what it needs only when it runs."""

import errno
import sys

import typer

from carfluent_ros.cli import (
    backends,
    bench,
    evaluate,
    fluents,
    learn,
    learn_outlines,
    mine,
    perceive,
    segment,
    synth,
)
from carfluent_ros.errors import InputError
from carfluent_ros.limits import cap_opencv

app = typer.Typer(
    help="Read other cars' doors, lamps and manoeuvres from a camera.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(perceive.run)
app.command()(perceive.parse)
app.command()(segment.segment)
app.command()(evaluate.evaluate)
app.command()(mine.mine)
app.command()(fluents.classify)
app.command()(bench.bench)
app.command()(backends.doctor)
app.command()(backends.build_engine)
app.add_typer(synth.synth, name="synth")
app.add_typer(learn.teach, name="teach")
app.command()(learn.train)
app.command()(fluents.train_fluents)
app.command()(learn_outlines.train_segmenter)
app.command()(learn.convert)


def run_command() -> None:
    cap_opencv()
    try:
        app(prog_name="carfluent")
    except InputError as error:
        sys.stderr.write(f"carfluent: {error}\n")
        sys.exit(2)
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
        sys.stderr.write("carfluent: the disk is full; free some space or write elsewhere\n")
        sys.exit(2)
