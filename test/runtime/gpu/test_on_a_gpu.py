"""What only a GPU can show. `scripts/gpu_check.sh` runs these."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from builders import ROOT, SAMPLE, SAMPLE_STARTS, carfluent

from carfluent_ros.io.video import open_recording
from carfluent_ros.pipeline import Pipeline
from carfluent_ros.runtime.backend import BackendError
from carfluent_ros.runtime.driver import require_gpu
from carfluent_ros.settings import Settings

try:
    require_gpu()
except BackendError as error:
    pytestmark = pytest.mark.skip(reason=f"needs a GPU: {error}")


@pytest.fixture(params=["cuda", "tensorrt"])
def backend(request):
    pytest.importorskip("tensorrt" if request.param == "tensorrt" else "torch")
    return request.param


@pytest.fixture(scope="module")
def extracted_sample(tmp_path_factory):
    """The sample's frame directory and frame rate, because a GPU machine may lack PyAV."""
    directory = tmp_path_factory.mktemp("frames")
    command = [sys.executable, ROOT / "scripts/extract_frames.py", SAMPLE, directory]
    return directory, float(subprocess.check_output(command))


@pytest.mark.parametrize("precision", ["auto", "f32"])
def test_six_cameras_give_the_samples_events_from_another_thread(
    backend, precision, extracted_sample
):
    directory, fps = extracted_sample
    frames = open_recording(directory, fps=fps).frames
    pipeline, cameras = Pipeline(Settings(backend=backend, precision=precision)), "abcdef"

    def play():
        return [pipeline.process_together(dict.fromkeys(cameras, f)) for f in frames]

    with ThreadPoolExecutor(1) as worker:
        steps = worker.submit(play).result()

    assert pipeline.choice.backend.precision == {"auto": "f16"}.get(precision, precision)
    for camera in cameras:
        events = [event for scenes in steps for event in scenes[camera].events]
        assert [event.fluent for event in events if event.phase == "start"] == SAMPLE_STARTS


def test_the_doctor_and_the_benchmark_run_on_it(backend, extracted_sample):
    directory, fps = extracted_sample

    assert carfluent("doctor", "--backend", backend, timeout=3600).returncode == 0
    result = carfluent("bench", directory, "--fps", fps, "--backend", backend, "--json")
    assert json.loads(result.stdout)["backend"] == backend


def test_engines_are_built_once():
    pytest.importorskip("tensorrt")
    first, second = (carfluent("build-engine", timeout=3600) for _ in range(2))

    assert (first.returncode, second.returncode) == (0, 0)
    assert "built 0 engines" in second.stdout
