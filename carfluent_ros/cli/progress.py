"""Progress bars, on standard error and only where that is a terminal."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TextColumn

Item = TypeVar("Item")


def progress_bar() -> Progress:
    console = Console(stderr=True)
    _, *columns = Progress.get_default_columns()
    return Progress(
        TextColumn("{task.description}", markup=False),
        *columns,
        MofNCompleteColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
        redirect_stdout=Console().is_terminal,
    )


def watch(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    with progress_bar() as bar:
        yield from bar.track(items, total=total, description=description)


def follow(progress: Iterator[tuple[int, dict[str, float]]], name: str, steps: int) -> None:
    with progress_bar() as bar:
        task = bar.add_task(name, total=steps)
        for done, losses in progress:
            bar.update(task, completed=done, description=f"{name}, loss {sum(losses.values()):.2f}")
