"""Results that release 0.5.0 stored. The directory names here are those that it computed."""

import json
import os
import shutil
from pathlib import Path

import pytest

from carfluent_ros.io.bags.files import Choice
from carfluent_ros.mining import resume
from carfluent_ros.mining.harvest import Harvest
from carfluent_ros.mining.tasks import find_tasks
from carfluent_ros.resources import shipped_bundle
from carfluent_ros.runtime import format2
from carfluent_ros.settings import Settings

STORED_FINDS = Path(__file__).parents[1] / "data/mined_sample.json"


def find_task(directory, name, size, settings=None, choice=None, topics=()):
    """Return the task of a placeholder recording with a fixed modification time."""
    path = directory / name
    path.write_bytes(bytes(size))
    os.utime(path, (1_700_000_000, 1_700_000_000))
    settings = settings or Settings()
    (task,) = find_tasks(path, directory, settings, choice or Choice(), topics, [], clips=False)
    return task


@pytest.fixture
def output_directory(tmp_path):
    (results := tmp_path / "recordings/6a9cd8969d230dc3").mkdir(parents=True)
    shutil.copy(STORED_FINDS, results / "finds.json")
    return tmp_path


def test_stored_results_are_resumed_and_give_the_same_event_table(output_directory):
    task = find_task(output_directory, "sample.mp4", 882_736)

    assert task.done
    table = Harvest(output_directory, [task]).write({}, parquet=False)
    assert table.read_text().splitlines() == [
        "recording,topic,car,fluent,onset_s,start_s,end_s,stamp,confidence,end_reason,frame,"
        "x1,y1,x2,y2,range_m,clip",
        "sample.mp4,,1,blinker_left,1.043,1.733,5.933,1.733333,0.989,reset,26,"
        "355.7,256.4,505.1,374.2,,",
        "sample.mp4,,2,door_front_left_opening,2.7,3.333,4.733,3.333333,0.997,finished,50,"
        "567.9,249.8,752.2,358.3,,",
    ]


def test_stored_results_are_written_again_with_the_same_keys(output_directory):
    finds = find_task(output_directory, "sample.mp4", 882_736).finds()

    assert json.loads(finds.to_json()) == json.loads(STORED_FINDS.read_text())


def test_stored_results_are_not_resumed_with_other_shipped_weights(output_directory, monkeypatch):
    bundle = Path(shutil.copytree(shipped_bundle(), output_directory / "model"))
    (bundle / "lamps.onnx").write_bytes(b"retrained")
    (bundle / "manifest.json").write_text("{}")
    monkeypatch.setattr(resume, "shipped_bundle", lambda: bundle)

    assert not find_task(output_directory, "sample.mp4", 882_736).done


def test_resume_key_of_a_bag_with_a_custom_bundle_is_unchanged(tmp_path):
    (tmp_path / "manifest.json").write_bytes(format2.SHIPPED_MANIFEST.read_bytes())
    settings = Settings(stride=2, precision="f32", model=str(tmp_path))

    task = find_task(tmp_path, "a.mcap", 3, settings, Choice("", "/odom", "base", 0.3), ["/front"])

    assert task.place.name == "62b185d92db1cb5c"


def test_resume_key_has_every_setting_that_affects_results():
    omitted = Settings.model_fields.keys() - resume.encode_settings(Settings()).keys()

    assert omitted == {"model", "threads", "engine_cache"}
