import json

import pytest
from builders import assert_refused, carfluent, read_lines
from drives import drive
from mcap.reader import make_reader
from mcap_ros2.decoder import DecoderFactory
from recorder import EPOCH_NS, door_records, record, records

from carfluent_ros.io.video import open_recording


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    """A folder with a bag, and all that `run` makes of it."""
    folder = tmp_path_factory.mktemp("ran")
    outputs = "--bag", folder / "ours", "--jsonl", folder / "r.jsonl", "--video", folder / "r.mp4"
    result = carfluent("run", record(folder / "drive", door_records(30)), *outputs)
    assert result.returncode == 0, result.stderr
    return folder


def test_a_bags_results_have_its_stamps_poses_and_zones(ran):
    lines = read_lines(ran / "r.jsonl")

    assert lines[0]["stamp"] == pytest.approx(EPOCH_NS / 1e9 + 2, abs=1e-5)
    assert all("pose" in car for line in lines for car in line["cars"])
    assert [zone["door"] for zone in lines[-1]["door_zones"]] == ["door_front_left"]
    assert open_recording(ran / "r.mp4").seconds == pytest.approx(4, abs=0.1)


def test_the_official_reader_decodes_our_bag_by_its_own_definitions(ran):
    with (ran / "ours/ours.mcap").open("rb") as file:
        reader = make_reader(file, validate_crcs=True, decoder_factories=[DecoderFactory()])
        read = [(channel.topic, each) for _, channel, _, each in reader.iter_decoded_messages()]
    scenes, clouds, events = (
        [each for topic, each in read if topic == f"/carfluent/{name}"]
        for name in ("front/fluents", "front/door_zones", "events")
    )
    lines = read_lines(ran / "r.jsonl")

    assert (len(scenes), len(clouds), scenes[0].header.stamp.nanosec) == (60, 60, EPOCH_NS % 10**9)
    assert (
        [each.track_id for each in events] == [e["car"] for n in lines for e in n["events"]] != []
    )
    assert scenes[30].cars[0].pose.pose.position.x == pytest.approx(
        lines[30]["cars"][0]["pose"]["position"][0], abs=1e-3
    )
    assert (clouds[0].width, clouds[-1].width > 0) == (0, True)


def test_our_recorded_messages_score_as_the_recording_itself_does(ran):
    (ran / "labels.csv").write_text(
        "clip,box_frame,x1,y1,x2,y2,fluent,start_s,end_s\n"
        "drive,26,592,240,806,376,door_front_left_opening,1.0,2.2\n"
    )
    for name, options in (("model", ()), ("bag", ("--recorded", ran / "ours"))):
        result = carfluent(
            "evaluate", ran, "--json", ran / f"{name}.json", "--fail-under", 1, *options
        )
        assert result.returncode == 0, result.stderr
    model, bag = (json.loads((ran / f"{name}.json").read_text()) for name in ("model", "bag"))

    for name in ("events.f1", "events.delay", "events.onset_error", "clips.mp"):
        assert bag["measures"][name]["value"] == pytest.approx(
            model["measures"][name]["value"], abs=1e-4
        )


@pytest.mark.parametrize(
    ("option", "name"),
    [("--bag", "drive"), ("--bag", "ours"), ("--jsonl", "drive/metadata.yaml")],
)
def test_no_bag_is_overwritten(ran, option, name):
    before = {path: path.read_bytes() for path in ran.glob("*/*")}

    assert_refused(carfluent("run", ran / "drive", option, ran / name), "overwritten")
    assert {path: path.read_bytes() for path in ran.glob("*/*")} == before


def test_a_run_that_fails_leaves_no_bag(tmp_path):
    (messages,) = records(drive("door")[:1], calibrated=False)
    messages[3].data = messages[3].data[:9]

    result = carfluent("run", record(tmp_path / "in", [messages]), "--bag", tmp_path / "out.mcap")

    assert_refused(result, "no usable frame")
    assert [path.name for path in tmp_path.iterdir()] == ["in"]
