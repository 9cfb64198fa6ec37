import contextlib
import csv
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pyarrow.parquet
import pytest
from builders import ROOT, assert_refused, carfluent
from drives import drive
from recorder import EPOCH_NS, door_records, record, records

from carfluent_ros.io.clip_labels import read_clip_labels
from carfluent_ros.io.video import open_recording
from carfluent_ros.learning.data import TrainingData

EVENTS = [("=2+2.mp4", "blinker_right"), ("monday/drive", "door_front_left_opening")]


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet")
    record(folder / "monday/drive", door_records(30, 80))
    shutil.copy(ROOT / "test/data/merge.mp4", folder / "=2+2.mp4")
    (folder / "again.mp4").symlink_to(folder / "=2+2.mp4")
    (folder / "broken.mcap").write_text("no bag")
    return folder


def rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def mine_and_kill_a_worker(fleet, out, *options, workers):
    """`workers` lists the processes that may be at work, given the command's."""
    command = [sys.executable, "-m", "carfluent_ros.cli", "mine", fleet, "--out", out, *options]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as run:
        victim = None
        while victim is None and run.poll() is None:
            time.sleep(0.02)
            victim = next(filter(is_reading_the_bag, workers(psutil.Process(run.pid))), None)
        assert victim is not None, run.stderr.read()
        victim.kill()
        _, said = run.communicate(timeout=240)
    assert run.returncode == 0, said
    return said


def is_reading_the_bag(process):
    with contextlib.suppress(psutil.Error):
        return any(file.path.endswith("drive.mcap") for file in process.open_files())


@pytest.fixture(scope="module")
def mined(fleet, tmp_path_factory):
    out = tmp_path_factory.mktemp("mined")
    return out, mine_and_kill_a_worker(fleet, out, workers=psutil.Process.children)


def test_a_bad_recording_and_a_killed_worker_cost_no_event(mined):
    out, said = mined
    events, recordings = rows(out / "events.csv"), rows(out / "recordings.csv")

    assert [(row["recording"], row["fluent"]) for row in events] == [
        ("'=2+2.mp4", EVENTS[0][1]),  # A spreadsheet would run it without the apostrophe.
        EVENTS[1],
    ]
    assert float(events[1]["onset_s"]) == pytest.approx(1, abs=0.3)
    assert [row["recording"] for row in recordings if row["failure"]] == ["broken.mcap"]
    assert "[3/3]" in said
    assert not list(out.rglob(".unfinished*"))


def test_the_labels_are_what_training_and_scoring_take(mined):
    out, _ = mined
    data = TrainingData.read(clips=[out])
    ((_, frames),) = data.clips
    statuses = [f.cars[0].parts.get("door_front_left") for f in frames]

    assert [each.fluent for each in read_clip_labels(out)] == [each for _, each in EVENTS]
    assert [each.status for each in statuses if each][:: len(frames) // 2] == ["closed", "open"]
    assert carfluent("evaluate", out, "--fail-under", 1).returncode == 0


def test_a_second_run_redoes_nothing_adds_what_is_asked_and_keeps_corrections(
    fleet, mined, tmp_path
):
    out = Path(shutil.copytree(mined[0], tmp_path / "copy"))
    corrected = (out / "labels.csv").read_text().replace("blinker_right", "hazard")
    (out / "labels.csv").write_text(corrected)
    before = {path: path.stat().st_mtime_ns for path in out.glob("recordings/*/finds.json")}

    result = carfluent("mine", fleet, "--out", out, "--clips", "--table", "parquet")

    table = pyarrow.parquet.read_table(out / "events.parquet").to_pylist()
    assert [(row["recording"], row["fluent"]) for row in table] == EVENTS
    assert all(2 < open_recording(out / row["clip"]).seconds < 5 for row in table)
    assert {p: p.stat().st_mtime_ns for p in out.glob("recordings/*/finds.json")} == before
    assert (out / "labels.csv").read_text() == corrected
    assert "labels.2.csv" in result.stderr


def test_events_outlive_their_recording_and_a_jump_of_its_clock_is_a_pause(tmp_path):
    fleet, out, jumping = tmp_path / "fleet", tmp_path / "out", list(records(drive("door")[24:70]))
    for _, kind, _, message in jumping:
        if kind.endswith("Image"):
            message.header.stamp.sec -= 100 * (message.header.stamp.sec > EPOCH_NS // 10**9 + 1)
    record(fleet / "a", jumping)
    assert carfluent("mine", fleet, "--out", out).returncode == 0
    before = rows(out / "events.csv")
    shutil.rmtree(fleet / "a")
    (fleet / "b.mcap").touch()

    assert carfluent("mine", fleet, "--out", out).returncode == 2

    assert rows(out / "events.csv") == before
    assert "jumps" in rows(out / "recordings.csv")[1]["notes"]
    assert all(0 < float(row["onset_s"]) < float(row["end_s"]) < 4 for row in before)
    assert before


def test_a_folder_of_other_things_is_not_written_to(fleet, tmp_path):
    (tmp_path / "labels.csv").write_text("mine")

    assert_refused(carfluent("mine", fleet, "--out", tmp_path), "holds other files")
    assert_refused(carfluent("mine", fleet, "--out", fleet), "holds the recordings")


@pytest.fixture
def cluster(monkeypatch):
    """The address and the processes of two Ray nodes on loopback, with a core each."""
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.skip(
            "Ray asks for a route to the outside; run in a network namespace, as .ci/run does"
        )
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
    address, nodes = "127.0.0.1:6390", []
    start = [Path(sys.executable).with_name("ray"), "start", "--block", "--num-cpus=1"]
    start += [
        "--node-ip-address=127.0.0.1",
        "--object-store-memory=80000000",
        "--disable-usage-stats",
    ]
    with tempfile.TemporaryDirectory() as folder:  # A short path, for its sockets.
        head = ["--head", "--port=6390", "--include-dashboard=false", f"--temp-dir={folder}"]
        try:
            for options in (head, [f"--address={address}"]):
                node = subprocess.Popen(
                    start + options,
                    stdout=subprocess.PIPE,
                    text=True,
                    start_new_session=True,
                    env=os.environ | {"PYTHONUNBUFFERED": "1"},
                )
                nodes.append(node)
                assert any("Ray runtime started" in line for line in node.stdout)
            yield address, [psutil.Process(node.pid) for node in nodes]
        finally:
            for node in nodes:
                for process in psutil.Process(node.pid).children(recursive=True):
                    with contextlib.suppress(psutil.Error):
                        process.kill()
                node.send_signal(signal.SIGKILL)
                node.communicate()


def test_two_ray_nodes_give_the_same_table_though_a_worker_is_killed(
    fleet, mined, cluster, tmp_path
):
    (address, nodes), loaded = cluster, set()

    def workers(_):
        found = [(node.pid, each) for node in nodes for each in node.children(recursive=True)]
        for node, each in found:
            with contextlib.suppress(psutil.Error):
                loaded.update([node] * ("mine_one" in " ".join(each.cmdline())))
        return [each for _, each in found]

    mine_and_kill_a_worker(fleet, tmp_path, "--ray-address", address, workers=workers)

    assert (tmp_path / "events.csv").read_text() == (mined[0] / "events.csv").read_text()
    assert len(loaded) == 2
