"""Inputs that several tests need."""

import contextlib
import io
import json
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
import pytest

from carfluent_ros.cli.main import run_command
from carfluent_ros.io.video import open_recording

ROOT = Path(__file__).parents[1]
SAMPLE = ROOT / "resource/sample.mp4"
SAMPLE_STARTS = ["blinker_left", "door_front_left_opening"]
DEV = ROOT.parent / "shared/data/dev"
needs_dev = pytest.mark.skipif(not DEV.is_dir(), reason="the scoring data ../shared is absent")


def sample_frames():
    return list(open_recording(SAMPLE).frames)


def texture(rng, width, height):
    """Smooth random colours, which optical flow can hold on to."""
    coarse = rng.integers(0, 256, (height // 8 + 1, width // 8 + 1, 3), np.uint8)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


_backend_selections = {}


def select_cached_backend(model, settings, *, fast_start=False):
    """Compile the default bundle once per process. Compiled graphs hold no track's state."""
    from carfluent_ros.pipeline.backend_selection import select_backend

    if settings.model:  # A test's own bundle runs on a few frames, so compiling dominates.
        return select_backend(model, settings, fast_start=True)
    key = (
        hash(tuple(sorted(model.networks.items()))),
        model.detector.model_dump_json(),
        model.stages.model_dump_json(),
        (settings.backend, settings.precision, settings.threads, settings.engine_cache),
        fast_start,
    )
    if key not in _backend_selections:
        _backend_selections[key] = select_backend(model, settings, fast_start=fast_start)
    return _backend_selections[key]


def carfluent(*arguments, alone=False, timeout=400):
    """Run the command. A process of its own costs seconds of imports, so only `alone` has one."""
    words = list(map(str, arguments))
    if alone or words[0] in ("synth", "mine"):  # Blender and the workers take over their process.
        command = [sys.executable, "-m", "carfluent_ros.cli", *words]
        return subprocess.run(command, capture_output=True, text=True, check=False, timeout=timeout)
    out, errors = io.StringIO(), io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["carfluent", *words]),
        mock.patch("carfluent_ros.pipeline.pipeline.select_backend", select_cached_backend),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(errors),
        pytest.raises(SystemExit) as end,
    ):
        run_command()
    return subprocess.CompletedProcess(words, end.value.code, out.getvalue(), errors.getvalue())


def wait_until_loaded(process, library):
    deadline = time.monotonic() + 120
    time.sleep(0.02)  # At first it shows this process's libraries.
    while library not in Path(f"/proc/{process.pid}/maps").read_text():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def assert_refused(result, *words):
    assert result.returncode == 2, result.stderr
    (line,) = result.stderr.splitlines()
    assert all(word in line for word in words), line


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]
