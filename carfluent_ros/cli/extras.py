"""What the commands that need an extra have in common."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from carfluent_ros.errors import InputError

Out = Annotated[
    Path, typer.Option(help="The folder to write to. An interrupted run resumes in it.")
]
Threads = Annotated[int, typer.Option(min=0, help="CPU threads; 0 for all.")]
Streets = Annotated[list[Path], typer.Option(help="A COCO folder of street scenes. Repeatable.")]
Renders = Annotated[list[Path], typer.Option(help="A folder from `synth stills`. Repeatable.")]


@contextlib.contextmanager
def extra(name: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(f"{error.name} is not installed; run: pip install '.[{name}]'") from error


def use_threads(threads: int) -> None:
    import cv2
    import torch

    cv2.setNumThreads(1)
    if threads:
        torch.set_num_threads(threads)
