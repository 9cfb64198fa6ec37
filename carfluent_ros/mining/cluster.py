"""Tasks on a Ray cluster, whose nodes have this package and see the folders at the same paths."""

import logging
import os
import socket
from collections.abc import Generator, Sequence
from urllib.parse import urlsplit

os.environ["RAY_USAGE_STATS_ENABLED"] = "0"

import ray

from carfluent_ros.errors import InputError
from carfluent_ros.mining.local import DIED, TRIES
from carfluent_ros.mining.tasks import Task
from carfluent_ros.mining.work import mine_one

_MOST_SUBMITTED, _PATIENCE_S = 1000, 10


def run_on_ray(
    tasks: Sequence[Task], address: str, workers: int
) -> Generator[tuple[Task, str], None, None]:
    """Each as it ends, with why it failed, if it did. No `workers` means as many as fit."""
    try:
        # Ray itself would keep trying a wrong address for minutes.
        if (head := urlsplit(address if "//" in address else f"//{address}")).port:
            socket.create_connection((head.hostname, head.port), _PATIENCE_S).close()
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"can't reach Ray at {address} ({cause}); check --ray-address") from error
    try:
        remote, waiting = ray.remote(max_retries=TRIES - 1)(mine_one), list(reversed(tasks))
        running: dict[object, Task] = {}
        while waiting or running:
            while waiting and len(running) < (workers or _MOST_SUBMITTED):
                task = waiting.pop()
                running[remote.options(**_needs(task)).remote(task)] = task
            (ended,), _ = ray.wait(list(running))
            yield running.pop(ended), _outcome(ended)
    finally:
        ray.shutdown()


def _needs(task: Task) -> dict[str, int]:
    """Ray hides the GPUs from a task that asks for none."""
    on_gpu = task.settings.backend in ("tensorrt", "cuda")
    return {"num_cpus": task.settings.threads, "num_gpus": int(on_gpu)}


def _outcome(ended: object) -> str:
    try:
        return str(ray.get(ended))
    except ray.exceptions.RayTaskError as error:
        return f"{error.cause!r}; install the same carfluent_ros on every node"
    except ray.exceptions.RayError:
        return DIED
