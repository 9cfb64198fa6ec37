"""Tasks on this machine's cores.

`ProcessPoolExecutor` would fail every task in hand when one worker is killed.
"""

import contextlib
import multiprocessing
import signal
import sys
from collections import Counter, deque
from collections.abc import Generator, Sequence
from multiprocessing.connection import Connection, wait

from carfluent_ros.mining.tasks import Task

TRIES = 3
DIED = f"its worker died {TRIES} times; check the memory, or leave the recording out"


class _Worker:
    def __init__(self) -> None:
        context = multiprocessing.get_context("spawn")
        self.line, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs,), daemon=True)
        self._process.start()
        theirs.close()

    def dismiss(self) -> None:
        self._process.terminate()

    def join(self) -> None:
        self._process.join()
        self.line.close()


def _serve(line: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # As an exception, so that half-written files are removed on the way out.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    from carfluent_ros.mining.work import mine_one

    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            line.send(mine_one(line.recv()))


def run_locally(tasks: Sequence[Task], workers: int) -> Generator[tuple[Task, str], None, None]:
    """Each as it ends, with why it failed, if it did."""
    waiting, deaths = deque(tasks), Counter[Task]()
    idle: list[_Worker] = []
    busy: dict[object, tuple[_Worker, Task]] = {}
    try:
        while waiting or busy:
            while waiting and len(busy) < workers:
                worker, task = idle.pop() if idle else _Worker(), waiting.popleft()
                busy[worker.line] = worker, task
                with contextlib.suppress(ConnectionError):  # It shows in the answer.
                    worker.line.send(task)
            for line in wait([worker.line for worker, _ in busy.values()]):
                worker, task = busy.pop(line)
                try:
                    problem = worker.line.recv()
                    idle.append(worker)
                except (EOFError, ConnectionError):
                    worker.dismiss()
                    worker.join()
                    deaths[task], problem = deaths[task] + 1, DIED
                    if deaths[task] < TRIES:
                        waiting.append(task)
                        continue
                yield task, problem
    finally:
        left = [*idle, *(each for each, _ in busy.values())]
        for worker in left:
            worker.dismiss()
        for worker in left:
            worker.join()
