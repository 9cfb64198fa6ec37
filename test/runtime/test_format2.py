"""A bundle of release 0.5.0 opens whole, and gives that release's events.

The bundle comes from git, so these tests do not depend on the weights that are shipped today.
"""

import json
import shutil
import subprocess

import pytest
from builders import ROOT, sample_frames

from carfluent_ros.classifier.model import Classifier
from carfluent_ros.pipeline import Pipeline
from carfluent_ros.runtime.bundle import Bundle
from carfluent_ros.segmentation.segmenter import Segmenter
from carfluent_ros.settings import Settings

RELEASE = "66663fe"
RELEASED_EVENTS = [
    ("blinker_left", "start", 1.733),
    ("door_front_left_opening", "start", 3.333),
    ("door_front_left_opening", "end", 4.6),
]
"""What 0.5.0 reports on the sample with its own bundle, with the stamps."""
OPTIONAL_FILES = [
    "lamps.onnx",
    "brakes.onnx",
    "readers.safetensors",
    "outlines.onnx",
    "trees.safetensors",
]


@pytest.fixture(scope="module")
def released_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("format2")
    command = ["git", "-C", ROOT, "archive", f"{RELEASE}:resource/model"]
    archive = subprocess.run(command, capture_output=True, check=False)
    if archive.returncode:
        pytest.skip(f"the checkout lacks commit {RELEASE}")
    subprocess.run(["tar", "-x", "-C", directory], input=archive.stdout, check=True)
    return directory


def test_it_gives_the_released_events_and_is_left_unchanged(released_directory):
    files = {path: path.read_bytes() for path in released_directory.iterdir()}
    pipeline = Pipeline(Settings(model=str(released_directory), precision="f32"))

    scenes = [pipeline.process(frame) for frame in sample_frames()]

    events = [
        (event.fluent, event.phase, scene.stamp) for scene in scenes for event in scene.events
    ]
    assert events == [(*key, pytest.approx(stamp, abs=0.14)) for *key, stamp in RELEASED_EVENTS]
    assert files == {path: path.read_bytes() for path in released_directory.iterdir()}


def test_every_file_opens_and_survives_saving_as_format_3(released_directory, tmp_path):
    released = json.loads((released_directory / "manifest.json").read_text())
    Bundle.load(released_directory).save(tmp_path)

    model = Bundle.load(tmp_path)

    assert (released["format"], len(released["sha256"])) == (2, 10)
    assert model == Bundle.load(released_directory)
    for name in released["sha256"]:
        assert model.networks[name] == (released_directory / name).read_bytes()
    assert json.loads((tmp_path / "manifest.json").read_text())["detector"] == released["detector"]
    assert Segmenter(model).trees.parents.size
    assert Classifier.from_bytes(model.networks["classifier.safetensors"]).svms


def test_the_files_that_it_lacks_are_borrowed_and_declared(released_directory, tmp_path):
    directory = shutil.copytree(released_directory, tmp_path / "partial")
    manifest = json.loads((directory / "manifest.json").read_text())
    for name in (*OPTIONAL_FILES, "classifier.safetensors"):
        (directory / name).unlink()
        del manifest["sha256"][name]
    (directory / "manifest.json").write_text(json.dumps(manifest))

    pipeline = Pipeline(Settings(model=str(directory)))

    events = [event for frame in sample_frames()[:35] for event in pipeline.process(frame).events]
    assert [event.fluent for event in events] == ["blinker_left"]
    assert all(name in pipeline.model.describe_weights() for name in OPTIONAL_FILES)
    assert "classifier.safetensors" not in pipeline.model.networks
