"""Time the steps of the `carfluent_ros` that is first on the module path.

`compare_speed.py` runs this file in a subprocess. Each line on stdin asks for so many steps, and
one JSON line answers it. It must work with every release, so it uses only the documented API,
and `open_pipeline`, which tunes the process as the commands do.
"""

import cProfile
import itertools
import json
import pstats
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from carfluent_ros.cli.options import open_pipeline
from carfluent_ros.io.video import open_recording
from carfluent_ros.scene import Frame
from carfluent_ros.settings import Settings


class GraphTimer:
    """Adds up the time in which the host runs a graph, or waits for a GPU that runs one."""

    def __init__(self, backend: str, clock: Callable[[], float]) -> None:
        self._clock = clock
        self.seconds = 0.0
        self.call_count = 0
        if backend == "openvino":
            import openvino

            self._wrap_method(openvino._pyopenvino.InferRequest, "infer")
        else:
            import torch

            self._wrap_method(torch.cuda.Stream, "synchronize")
            self._wrap_method(torch.Tensor, "cpu")

    def _wrap_method(self, owner: type, name: str) -> None:
        method: Callable[..., Any] = getattr(owner, name)

        def call_timed(*arguments: Any, **options: Any) -> Any:
            start = self._clock()
            result = method(*arguments, **options)
            self.seconds += self._clock() - start
            self.call_count += 1
            return result

        setattr(owner, name, call_timed)


def main(options: dict[str, Any]) -> None:
    # On one CPU thread, process time is wall-clock time less that of other programs.
    clock = time.process_time if options["backend"] == "openvino" else time.perf_counter
    pipeline = open_pipeline(Settings(threads=1, backend=options["backend"]))
    timer = None if options["count_calls"] else GraphTimer(options["backend"], clock)
    frames = iter(open_recording(Path(options["input"]), fps=options["fps"]).frames)
    step_indices = itertools.count()

    def run_step() -> dict[str, float] | None:
        start = clock()
        frame = next(frames, None)
        decode_seconds = clock() - start
        if not isinstance(frame, Frame):
            return None
        image = cv2.resize(frame.image, options["size"]) if options["size"] else frame.image
        # A camera that starts one frame later has its keyframes one frame later.
        step_index = next(step_indices)
        batch = {
            str(camera): Frame(np.array(image), frame.stamp)
            for camera in range(options["cameras"])
            if not options["stagger"] or step_index >= camera % pipeline.settings.stride
        }
        if timer is None:
            with cProfile.Profile() as profile:
                pipeline.process_together(batch)
            return {"calls": pstats.Stats(profile).total_calls}  # type: ignore[attr-defined]
        timer.seconds = timer.call_count = 0
        start = clock()
        pipeline.process_together(batch)
        seconds = clock() - start
        return {
            "step_ms": 1000 * seconds,
            "host_ms": 1000 * (seconds - timer.seconds),
            "with_decoding_ms": 1000 * (seconds + decode_seconds),
            "waits": timer.call_count,
        }

    for line in sys.stdin:
        steps = [run_step() for _ in range(int(line))]
        print(json.dumps([step for step in steps if step]), flush=True)


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
