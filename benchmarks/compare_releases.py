"""Record the per-frame results of two checkouts on the same clips, and compare them."""

from pathlib import Path
from typing import Annotated

import typer
from recordings import prepare_jobs, run_jobs

app = typer.Typer(add_completion=False, no_args_is_help=True, help=__doc__)


@app.command("record")
def record_results(
    checkout: Annotated[
        Path, typer.Argument(exists=True, file_okay=False, help="Directory with carfluent_ros/.")
    ],
    inputs: Annotated[
        list[Path], typer.Argument(exists=True, help="Clips, or directories with a labels.csv.")
    ],
    output_directory: Annotated[Path, typer.Option("--out", help="Directory for the results.")],
    mirror: Annotated[bool, typer.Option(help="Also record each clip mirrored.")] = True,
    precision: Annotated[str, typer.Option(help="`auto` or `f32`, as in Settings.")] = "auto",
) -> None:
    """Write one file of result lines per clip. Clips that have one already are skipped."""
    jobs = prepare_jobs(inputs, output_directory, mirror=mirror)
    print(f"{len(jobs)} result files to record", flush=True)
    if jobs:
        raise typer.Exit(run_jobs(checkout, jobs, precision))


@app.command("compare")
def compare_results(
    old_directory: Annotated[Path, typer.Argument(exists=True, file_okay=False)],
    new_directory: Annotated[Path, typer.Argument(exists=True, file_okay=False)],
    only: Annotated[str, typer.Option(help="Compare only files whose path contains this.")] = "",
    tolerance: Annotated[
        float, typer.Option(min=0, help="Seconds by which the same event may differ.")
    ] = 0.5,
    exact_labels: Annotated[
        list[str], typer.Option(help="Name of an input directory whose labels are rendered.")
    ] = ["drives"],  # noqa: B006 (Typer reads the default and never changes it)
) -> None:
    """Print the agreement of two recordings, and their event counts where there are labels."""
    # `record` must also work while the installed package does not import.
    from comparison import compare_directories

    if not compare_directories(old_directory, new_directory, only, tolerance, exact_labels):
        raise typer.BadParameter(f"{old_directory} and {new_directory} share no result file")


if __name__ == "__main__":
    app()
