"""The segmenter in a process of its own, at the lowest priority.

A thread would hold Python's lock against the pipeline for milliseconds at a time.
"""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Sequence

from carfluent_ros.arrays import Image
from carfluent_ros.errors import InputError
from carfluent_ros.scene import Box
from carfluent_ros.settings import Settings
from carfluent_ros.vocabulary import View


class SegmenterProcess:
    """It ends with its input, so also when this process is killed."""

    def __init__(self, settings: Settings) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-m", __name__, settings.model, settings.precision],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONSAFEPATH": "1"},
        )

    def label_map(self, image: Image, cars: Sequence[tuple[Box, View]]) -> Image:
        """Raises `InputError` with the reason, if the process has ended."""
        assert self._process.stdin
        assert self._process.stdout
        try:
            with contextlib.suppress(BrokenPipeError):  # It may have left a reason.
                pickle.dump((image, cars), self._process.stdin, protocol=5)
                self._process.stdin.flush()
            answer: Image | InputError = pickle.load(self._process.stdout)
        except (EOFError, pickle.UnpicklingError) as error:
            raise InputError("the segmenter's process ended; check the memory") from error
        if isinstance(answer, InputError):
            raise answer
        return answer

    def interrupt(self) -> None:
        """From any thread."""
        self._process.kill()

    def close(self) -> None:
        with contextlib.suppress(BrokenPipeError), self._process:
            self.interrupt()


def _serve(model: str, precision: str) -> None:
    # To the scheduler, a core that runs only such a process is free. Being nice is not enough.
    os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for its parent.
    from carfluent_ros.imaging.pyramid import Pyramid
    from carfluent_ros.runtime.bundle import load_bundle
    from carfluent_ros.segmentation.segmenter import Segmenter, label_map
    from carfluent_ros.system.process import tune_process

    def answer(labels: Image | InputError) -> None:
        pickle.dump(labels, sys.stdout.buffer, protocol=5)
        sys.stdout.flush()

    tune_process()
    try:
        segmenter = Segmenter(load_bundle(Settings(model=model)), exact=precision == "f32")
    except InputError as error:
        return answer(error)
    with contextlib.suppress(EOFError, pickle.UnpicklingError, BrokenPipeError):
        while True:
            pixels, cars = pickle.load(sys.stdin.buffer)
            image = Pyramid(pixels)
            answer(label_map([segmenter.segment(image, *car) for car in cars], image.size))


if __name__ == "__main__":
    _serve(*sys.argv[1:])
