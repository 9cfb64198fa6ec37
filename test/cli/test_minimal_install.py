"""The GPU check on a machine that has torch, NumPy, OpenCV, Numba, ONNX and a few small wheels."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SAMPLE = ROOT / "resource/sample.mp4"
ABSENT_MODULES = ("av", "higra", "jinja2", "lz4", "psutil", "rosbags", "threadpoolctl")


@pytest.fixture
def run_without_modules(tmp_path):
    """Return a function that runs a command in which `ABSENT_MODULES` cannot be imported."""

    def run(*command, also_absent=(), **environment):
        (stubs := tmp_path / "stubs").mkdir(exist_ok=True)
        for name in (*ABSENT_MODULES, *also_absent):
            (stubs / f"{name}.py").write_text(f"raise ModuleNotFoundError(name={name!r})\n")
        return subprocess.run(
            list(map(str, command)),
            cwd=ROOT,
            env=os.environ | {"PYTHONPATH": str(stubs)} | environment,
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )

    return run


def make_command(*arguments):
    return sys.executable, "-m", "carfluent_ros.cli", *arguments


def test_bench_times_a_directory_of_frames(run_without_modules, tmp_path):
    frames = tmp_path / "frames"
    fps = run_without_modules(
        sys.executable, "scripts/extract_frames.py", SAMPLE, frames, "--max-frames", 4
    ).stdout.strip()

    result = run_without_modules(*make_command("bench", frames, "--fps", fps, "--json"))

    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    assert report["total"]["runs"] == 3
    assert list(report) == [
        *("format", "input", "encoding", "threads", "backend", "precision", "device", "loading_s"),
        *("size", "cameras", "cars", "stages", "total", "frames_per_second", "peak_memory_mb"),
    ]


@pytest.mark.parametrize(("name", "module"), [("drive.mp4", "av"), ("drive.mcap", "rosbags")])
def test_missing_decoder_is_a_one_line_error(run_without_modules, tmp_path, name, module):
    (tmp_path / name).touch()

    result = run_without_modules(*make_command("bench", tmp_path / name))

    (line,) = result.stderr.splitlines()
    assert result.returncode == 2
    assert f"{name} without the Python module {module};" in line


def test_doctor_reports_that_openvino_is_unusable(run_without_modules):
    command = make_command("doctor", "--backend", "openvino")

    result = run_without_modules(*command, also_absent=["openvino"])

    assert (result.returncode, result.stderr) == (1, "")
    assert "unusable" in result.stdout


def test_gpu_tests_can_be_collected(run_without_modules):
    result = run_without_modules(
        *(sys.executable, "-m", "pytest", "--collect-only", "test/runtime/gpu/test_on_a_gpu.py"),
        also_absent=["openvino"],
        PYTEST_DISABLE_PLUGIN_AUTOLOAD="1",
    )

    assert result.returncode == 0, result.stdout


@pytest.fixture
def run_gpu_check(run_without_modules, tmp_path):
    """Run the script with a fake `python -m`, which prints the frame count and flags of `bench`."""
    (fake := tmp_path / "bin/python").parent.mkdir()
    fake.write_text(
        "#!/bin/sh\n"
        f'[ "$1" = -m ] || exec {sys.executable} "$@"\n'
        '[ "$3" != bench ] || echo "$(ls "$4" | wc -l)" "$4" "$5" "$6"\n'
    )
    fake.chmod(0o755)
    search_path = f"{fake.parent}:{os.environ['PATH']}"
    return lambda *arguments: run_without_modules(
        "scripts/gpu_check.sh", *arguments, also_absent=["tensorrt"], PATH=search_path
    )


def test_gpu_check_gives_bench_temporary_frames_at_the_video_frame_rate(run_gpu_check):
    frame_count, directory, flag, fps = run_gpu_check().stdout.split()

    assert (frame_count, flag) == ("90", "--fps")
    assert float(fps) == pytest.approx(15, abs=0.1)
    assert not Path(directory).exists()


def test_gpu_check_rejects_a_file_that_is_no_video(run_gpu_check):
    result = run_gpu_check(ROOT / "pyproject.toml")

    assert (result.returncode, result.stdout) == (2, "")
    assert "reads no frame" in result.stderr
