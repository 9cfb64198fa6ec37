"""`carfluent doctor`, `build-engine` and `bench`."""

import json
import subprocess
import sys

import pytest
from builders import SAMPLE, assert_refused, carfluent


@pytest.fixture(autouse=True)
def _no_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


def test_the_doctor_checks_every_back_end():
    result = carfluent("doctor")

    rows = [line.split(maxsplit=2)[:2] for line in result.stdout.splitlines()]
    assert result.returncode == 0
    assert all(row in rows for row in (["tensorrt", "unusable:"], ["openvino", "ok:"]))
    assert "`backend: auto` takes openvino" in result.stdout


def test_the_doctor_fails_for_a_named_back_end_that_doesnt_work():
    assert carfluent("doctor", "--backend", "tensorrt").returncode == 1


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["build-engine"], ["tensorrt", "NVIDIA"]),
        (["run", SAMPLE, "--backend", "cuda"], ["cuda", "NVIDIA"]),
        (["doctor", "--backend", "abacus"], ["backend", "openvino"]),
        (["bench", "--size", "big"], ["1920x1080"]),
        (["bench", "--size", "90000x90000"], ["8192"]),
        (["bench", "--cameras", "0"], ["--cameras"]),
        (["bench", "missing.mp4"], ["missing.mp4"]),
    ],
)
def test_what_cant_be_done_is_refused_in_a_line(arguments, words):
    assert_refused(carfluent(*arguments), *words)


def test_without_a_gpu_torch_is_never_loaded():
    code = "import sys, carfluent_ros.pipeline as p; p.Pipeline(); sys.exit('torch' in sys.modules)"

    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_the_benchmarks_stages_add_up_to_its_total():
    options = "--frames 12 --cameras 2 --size 640x360 --encoding jpeg --precision f32 --json"

    speed = json.loads(carfluent("bench", *options.split()).stdout)

    total, stages = speed["total"], speed["stages"]
    assert (speed["size"], speed["cameras"], speed["precision"]) == ([640, 360], 2, "f32")
    assert (speed["cars"], total["runs"], stages["detect"]["runs"]) == (2, 12, 4)
    assert 0.5 < sum(each["mean_ms"] for each in stages.values()) / total["mean_ms"] < 1.001
    assert speed["frames_per_second"] == pytest.approx(1000 / total["mean_ms"], abs=0.1)
    assert speed["peak_memory_mb"] > 100


def test_the_benchmark_prints_a_table():
    lines = carfluent("bench", "--frames", 4).stdout.splitlines()

    assert {"decode", "detect", "parse", "total"} < {line.split(" ")[0] for line in lines}
    assert "frames a second; peak memory" in lines[-1]
