import csv
import shutil
import sqlite3
from dataclasses import replace

import cv2
import numpy as np
import pytest
from builders import DEV, needs_dev
from drives import CALIBRATION, SPEED, drive
from hypothesis import given
from hypothesis import strategies as st
from recorder import EPOCH_NS, IMAGES, door_records, record, records

from carfluent_ros.errors import InputError
from carfluent_ros.io.bags.files import Choice
from carfluent_ros.io.video import open_recording
from carfluent_ros.scene import Frame

COUNT = 30
KINDS = [
    *(("MCAP", each) for each in ("NONE", "STORAGE", "FILE", "MESSAGE")),
    *(("SQLITE3", each) for each in ("NONE", "FILE", "MESSAGE")),
    *(("ROS1", each) for each in ("NONE", "LZ4", "BZ2")),
]


def bag(folder, storage="MCAP", compression="NONE", messages=None):
    """Its path, and its one file."""
    path = folder / ("a #1?.bag" if storage == "ROS1" else "a #1")
    record(folder / "plain", messages or door_records(0, COUNT), storage, compression).rename(path)
    return path, next(path.glob("plain*")) if path.is_dir() else path


def read(path, **choice):
    recording = open_recording(path, choice=Choice(**choice))
    return [each for each in recording.frames if isinstance(each, Frame)], recording.notes


def numbers(frames):
    return [round((frame.stamp - EPOCH_NS / 1e9) * 15) for frame in frames]


@pytest.mark.parametrize(("storage", "compression"), KINDS)
def test_every_kind_reads_whole_with_its_companions_also_as_a_lone_file(
    tmp_path, storage, compression
):
    for path in set(bag(tmp_path, storage, compression)):
        frames, notes = read(path)

        assert (numbers(frames), notes) == (list(range(COUNT)), [])
        assert np.abs(frames[7].image - drive("door")[7].image.astype(int)).mean() < 2
        assert {frame.odometry.speed for frame in frames} == {SPEED}
        assert frames[0].calibration.lens == CALIBRATION.lens
        assert frames[0].calibration.rotation == pytest.approx(CALIBRATION.rotation)


@pytest.mark.parametrize(("storage", "compression"), KINDS)
@pytest.mark.parametrize("tail", [b"", bytes(50_000)], ids=["cut", "zeros"])
def test_a_bag_cut_short_gives_what_is_whole_and_a_warning(tmp_path, storage, compression, tail):
    path, file = bag(tmp_path, storage, compression)
    file.write_bytes(file.read_bytes()[: int(0.8 * file.stat().st_size)] + tail)

    frames, notes = read(path)

    assert numbers(frames) == list(range(len(frames)))
    # A block of bzip2 holds 900 kB, and gives nothing unless it is whole.
    assert (15 if compression == "BZ2" else 21) <= len(frames) < COUNT
    assert any("cut short" in note for note in notes)


@pytest.mark.parametrize("storage", ["MCAP", "ROS1"])
@pytest.mark.parametrize("by_topic", [False, True])
def test_large_raw_images_read_whole_also_if_the_file_is_not_in_order(tmp_path, storage, by_topic):
    frames = [replace(f, image=cv2.resize(f.image, (1280, 720))) for f in drive("door")[:12]]
    messages = sorted(records(frames, raw=True), key=lambda each: each[1 if by_topic else 2])

    read_frames, notes = read(bag(tmp_path, storage, messages=messages)[0])

    assert (numbers(read_frames), notes) == (list(range(12)), [])
    assert np.array_equal(read_frames[5].image, frames[5].image)
    assert all(each.calibration.has_extrinsics and each.odometry for each in read_frames)


@pytest.fixture(scope="module")
def small_files(tmp_path_factory):
    frames = [replace(f, image=f.image[::20, ::20].copy()) for f in drive("door")[:6]]
    messages = list(records(frames, raw=True))
    return [bag(tmp_path_factory.mktemp("bag"), *kind, messages)[1] for kind in KINDS]


@given(st.integers(0, len(KINDS) - 1), st.floats(0, 1), st.binary(max_size=12), st.booleans())
def test_any_damage_gives_frames_or_one_clear_error(small_files, kind, where, noise, cut):
    data, file = (
        small_files[kind].read_bytes(),
        small_files[kind].with_name(f"x{small_files[kind].name}"),
    )
    at = int(where * len(data))
    file.write_bytes(data[:at] + noise + (b"" if cut else data[at + len(noise) :]))

    try:
        count, problem = len(read(file)[0]), ""
    except InputError as error:
        count, problem = 0, str(error)

    assert count <= 6
    assert "\n" not in problem


def test_a_damaged_chunk_costs_only_its_own_frames(tmp_path):
    path, file = bag(tmp_path, "MCAP", "STORAGE", door_records())
    data = bytearray(file.read_bytes())
    second = data.index(b"\x28\xb5\x2f\xfd", len(data) // 4)
    data[second : second + 4] = b"oops"
    file.write_bytes(data)

    frames, notes = read(path)

    assert numbers(frames) == sorted(set(numbers(frames)))
    assert (numbers(frames)[-1], 65 < len(frames) < 90, len(notes)) == (89, True, 1)


def test_rows_that_are_still_in_sqlites_journal_are_read(tmp_path):
    _, file = bag(tmp_path, "SQLITE3")
    database = sqlite3.connect(file.absolute())
    database.execute("CREATE TABLE later AS SELECT * FROM messages WHERE id > 40")
    database.executescript("DELETE FROM messages WHERE id > 40; PRAGMA journal_mode = WAL")
    database.executescript("INSERT INTO messages SELECT * FROM later")
    crashed = shutil.copytree(
        file.parent, tmp_path / "crashed", ignore=lambda *_: ["metadata.yaml"]
    )
    database.close()

    assert len(read(crashed / file.name)[0]) == COUNT


def test_split_files_are_read_in_numeric_order_without_metadata(tmp_path):
    (folder := tmp_path / "drive").mkdir()
    for piece in range(11):
        record(tmp_path / f"p{piece}", door_records(2 * piece, 2 * piece + 2))
        (tmp_path / f"p{piece}/p{piece}.mcap").rename(folder / f"drive_{piece}.mcap")
    (folder / "drive_11.mcap").touch()

    frames, notes = read(folder)

    assert numbers(frames) == list(range(22))
    assert "drive_11.mcap is cut short" in notes[0]


def test_several_cameras_are_listed_unless_one_is_named(tmp_path):
    other = records(drive("door")[:3], calibrated=False, topic="/rear/image/compressed")
    path, _ = bag(tmp_path, messages=[*door_records(0, COUNT), *other])

    for topic in ("", "/side"):
        with pytest.raises(InputError, match=f"--topic with one of: {IMAGES}, /rear/image"):
            read(path, topic=topic)
    frames, _ = read(path, topic="rear/image/compressed")
    assert [frame.calibration for frame in frames] == [None] * 3


def test_images_without_stamps_take_the_time_of_their_recording(tmp_path):
    messages = list(records(drive("door")[:3], calibrated=False))
    for *_, message in messages:
        message.header.stamp.sec = message.header.stamp.nanosec = 0

    assert numbers(read(bag(tmp_path, messages=messages)[0])[0]) == [0, 1, 2]


@pytest.mark.parametrize("name", ["a.mcap", "a.db3", "a.bag", "a.mcap.zstd"])
def test_a_file_that_is_no_bag_is_refused(tmp_path, name):
    (tmp_path / name).write_text("Monday's drive")

    with pytest.raises(InputError, match="is no MCAP"):
        read(tmp_path / name)


@needs_dev
def test_other_peoples_bags_read_whole_but_for_their_depth_images():
    with (DEV / "bags/topics.csv").open() as file:
        for row in csv.DictReader(file):
            frames, _ = read(DEV / "bags" / row["file"], topic=row["topic"])

            assert len(frames) == int(row["messages"]) * ("depth" not in row["topic"])
