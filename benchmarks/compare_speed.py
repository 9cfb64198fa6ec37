"""Time checkouts on the same clip, in turns of a few frames, so that load affects all alike."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

_STEPS_PER_TURN = 15
_WARM_UP_STEPS = 3


def compare_speed(
    clip: Annotated[Path, typer.Argument(exists=True, help="A video or a directory of frames.")],
    checkouts: Annotated[
        list[Path], typer.Argument(exists=True, help="Directories with carfluent_ros/.")
    ],
    cameras: int = 1,
    size: Annotated[str, typer.Option(help="Stretch the frames, as in 1920x1080.")] = "",
    fps: Annotated[float, typer.Option(help="The frame rate of a directory.")] = 30,
    frames: Annotated[int, typer.Option(help="Time at most so many steps.")] = 300,
    backend: str = "openvino",
    count_calls: Annotated[bool, typer.Option(help="Count Python calls with cProfile.")] = False,
    stagger: Annotated[bool, typer.Option(help="Offset the cameras' keyframes.")] = False,
) -> None:
    """Print each measure's mean, p50, p99 and maximum, and its mean over the first checkout's.

    `host_ms` is a step less the time inside OpenVINO's graphs, or less the waits for a GPU.
    """
    options = {
        "input": str(clip.resolve()),
        "cameras": cameras,
        "size": [int(side) for side in size.split("x")] if size else None,
        "fps": fps,
        "backend": backend,
        "count_calls": count_calls,
        "stagger": stagger,
    }
    steps: list[list[dict[str, float]]] = [[] for _ in checkouts]
    with contextlib.ExitStack() as stack:
        workers = [stack.enter_context(start_worker(path, options)) for path in checkouts]
        for worker in workers:
            request_steps(worker, _WARM_UP_STEPS)
        for _ in range(0, frames, _STEPS_PER_TURN):
            for worker, results in zip(workers, steps, strict=True):
                results += request_steps(worker, _STEPS_PER_TURN)
    print(f"{len(steps[0])} steps of {cameras} cameras: mean, p50, p99, maximum, ratio")
    for measure in steps[0][0]:
        columns = [[step[measure] for step in results] for results in steps]
        for checkout, values in zip(checkouts, columns, strict=True):
            figures = np.mean(values), *np.percentile(values, (50, 99, 100))
            ratio = np.mean(values) / np.mean(columns[0])
            print(f"{measure:<18}", *(f"{x:9.1f}" for x in figures), f"{ratio:6.2f}  {checkout}")


def start_worker(checkout: Path, options: dict[str, object]) -> subprocess.Popen[str]:
    module_path = [str(checkout.resolve()), *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    return subprocess.Popen(
        [sys.executable, Path(__file__).with_name("time_steps.py"), json.dumps(options)],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, module_path))},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def request_steps(worker: subprocess.Popen[str], count: int) -> list[dict[str, float]]:
    assert worker.stdin
    assert worker.stdout
    print(count, file=worker.stdin, flush=True)
    if not (line := worker.stdout.readline()):
        raise typer.Exit(worker.wait() or 1)
    return list(json.loads(line))


if __name__ == "__main__":
    typer.run(compare_speed)
