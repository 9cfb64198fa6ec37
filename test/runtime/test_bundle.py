import hashlib
import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import pytest
from builders import SAMPLE, carfluent
from safetensors.numpy import load, save

from carfluent_ros.errors import InputError
from carfluent_ros.pipeline import Pipeline
from carfluent_ros.resources import shipped_bundle
from carfluent_ros.runtime.bundle import GRAPH_WEIGHTS, LAMPS, READERS, Bundle
from carfluent_ros.settings import Settings

SHIPPED = Bundle.load(shipped_bundle())


@pytest.fixture
def directory(tmp_path):
    return shutil.copytree(shipped_bundle(), tmp_path / "model")


def read_manifest(directory):
    return json.loads((directory / "manifest.json").read_text())


def write_manifest(directory, manifest):
    (directory / "manifest.json").write_text(json.dumps(manifest))


def scale_weights(file_name, factor):
    weights = load(SHIPPED.networks[file_name])
    scaled = save({key: values * np.float32(factor) for key, values in weights.items()})
    return replace(SHIPPED, networks=SHIPPED.networks | {file_name: scaled})


def test_a_saved_bundle_loads_the_same(tmp_path):
    SHIPPED.save(tmp_path)

    assert Bundle.load(tmp_path) == SHIPPED


def test_the_manifest_has_the_keys_of_format_3(tmp_path):
    SHIPPED.save(tmp_path)

    manifest = read_manifest(tmp_path)

    assert manifest["format"] == 3
    assert manifest.keys() == {"format", "detector", "sha256", "stages", "borrowed"}
    assert manifest["detector"].keys() == {"anchors", "delta_weights", "proposals", "zoom"}
    assert manifest["stages"].keys() == {"flow", "parse", "signals", "manoeuvres", "crop_margins"}
    signals = manifest["stages"]["signals"]
    assert signals.keys() == {"graphs", "min_interval_s"}
    graph_keys = {key for graph in signals["graphs"] for key in graph}
    assert graph_keys == {"file", "weights", "input_names", "force_fp32", "gate"}


@pytest.mark.parametrize(
    "name", ["parts.onnx", "graph.safetensors", "panels.onnx", "manifest.json"]
)
def test_a_truncated_or_missing_file_is_named(directory, name):
    (directory / name).write_bytes((directory / name).read_bytes()[:-9])
    with pytest.raises(InputError, match=name):
        Bundle.load(directory)
    (directory / name).unlink()
    with pytest.raises(InputError, match=name):
        Bundle.load(directory)


def test_a_file_that_a_stage_needs_must_be_listed(directory):
    manifest = read_manifest(directory)
    del manifest["sha256"][LAMPS]
    write_manifest(directory, manifest)

    with pytest.raises(InputError, match=f"does not list {LAMPS}"):
        Bundle.load(directory)


def test_a_manifest_cannot_name_a_file_outside_its_directory(directory):
    (directory.parent / "outside").write_bytes(b"")
    manifest = read_manifest(directory)
    manifest["sha256"]["../outside"] = hashlib.sha256(b"").hexdigest()
    write_manifest(directory, manifest)

    with pytest.raises(InputError, match="damaged"):
        Bundle.load(directory)


@pytest.mark.parametrize(("version", "remedy"), [(1, "with carfluent_ros 0.5.0"), (4, "upgrade")])
def test_an_unsupported_format_names_the_remedy(directory, version, remedy):
    write_manifest(directory, {"format": version})

    with pytest.raises(InputError, match=remedy):
        Bundle.load(directory)


def test_weights_that_are_not_finite_are_refused():
    with pytest.raises(InputError, match=f"{GRAPH_WEIGHTS} is not finite"):
        Pipeline(Settings(), scale_weights(GRAPH_WEIGHTS, np.nan))


def test_a_new_bundle_declares_exactly_the_files_that_it_borrows(tmp_path):
    own_names = ("proposals.onnx", "regions.onnx", "parts.onnx", GRAPH_WEIGHTS, LAMPS)
    Bundle.from_files(SHIPPED.detector, dict.fromkeys(own_names, b"own")).save(tmp_path)

    expected = ["brakes.onnx", READERS, "outlines.onnx", "trees.safetensors"]
    assert read_manifest(tmp_path)["borrowed"] == Bundle.load(tmp_path).borrowed_files == expected


def test_a_file_from_an_earlier_shipped_bundle_stays_borrowed_until_it_is_replaced(tmp_path):
    scale_weights(READERS, 0.5).save(tmp_path)
    assert READERS not in Bundle.load(tmp_path).borrowed_files
    write_manifest(tmp_path, read_manifest(tmp_path) | {"borrowed": [READERS]})

    model = Bundle.load(tmp_path)

    assert READERS in model.borrowed_files
    assert READERS not in replace(model, networks=model.networks | {READERS: b"own"}).borrowed_files


def test_the_doctor_and_a_command_name_the_borrowed_files(tmp_path):
    scale_weights(READERS, 0.5).save(tmp_path / "model")

    doctor = carfluent("doctor", "--backend", "openvino", "--model", tmp_path / "model")
    bench = carfluent("bench", "--frames", 2, "--model", tmp_path / "model")

    for output in (doctor.stdout, bench.stderr):
        (line,) = (line for line in output.splitlines() if "borrowed from the shipped" in line)
        assert LAMPS in line
        assert READERS not in line


def test_the_shipped_graphs_hold_nothing_that_tensorrt_refuses():
    data_dependent = {
        "RoiAlign",
        "NonMaxSuppression",
        "NonZero",
        "Compress",
        "Unique",
        "If",
        "Loop",
    }
    for path in shipped_bundle().glob("*.onnx"):
        model = onnx.load(path)
        onnx.checker.check_model(model)
        assert not {node.op_type for node in model.graph.node} & data_dependent


def test_running_loads_no_torch_onnx_ros_or_telemetry():
    program = f"""
import sys
from pathlib import Path
from carfluent_ros.io.video import open_recording
from carfluent_ros.pipeline import Pipeline
assert Pipeline().process(next(open_recording(Path({str(SAMPLE)!r})).frames)).valid
print([name for name in ("torch", "onnx", "rclpy", "openvino_telemetry") if sys.modules.get(name)])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
