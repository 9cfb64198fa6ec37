import cv2
import numpy as np
import pytest
from builders import SAMPLE, SAMPLE_STARTS, assert_refused, carfluent, read_lines, sample_frames

from carfluent_ros.io.video import open_recording
from carfluent_ros.vocabulary import PARTS


def test_run_prints_events_and_writes_a_line_and_a_picture_for_each_frame(tmp_path):
    result = carfluent(
        "run", SAMPLE, "--jsonl", tmp_path / "r.jsonl", "--video", tmp_path / "r.mp4"
    )

    assert result.returncode == 0, result.stderr
    assert all(f"{fluent} start" in result.stdout for fluent in SAMPLE_STARTS)
    lines, frames = read_lines(tmp_path / "r.jsonl"), sample_frames()
    assert [line["frame"] for line in lines] == list(range(len(frames)))
    assert (lines[0]["format"], lines[0]["stamp"], lines[0]["valid"]) == (1, 0, True)
    assert all(list(car["parts"]) == list(PARTS) for line in lines for car in line["cars"])
    last = lines[-1]["events"][-1]
    assert (last["fluent"], last["phase"], last["reason"]) == ("blinker_left", "end", "reset")
    assert len(list(open_recording(tmp_path / "r.mp4").frames)) == len(frames)


def test_run_skips_and_counts_a_bad_frame(tmp_path):
    for index, frame in enumerate(sample_frames()[:4]):
        cv2.imwrite(str(tmp_path / f"{index}.jpg"), frame.image)
    (tmp_path / "1.jpg").write_bytes(b"")

    result = carfluent("run", tmp_path, "--jsonl", tmp_path / "r.jsonl")

    assert result.returncode == 0
    assert "skipped 1 bad frames" in result.stderr
    assert [line["frame"] for line in read_lines(tmp_path / "r.jsonl")] == [0, 2, 3]


def test_parse_gives_every_photo_its_line(tmp_path):
    frames = sample_frames()
    cv2.imwrite(str(tmp_path / "a.png"), frames[0].image)
    (tmp_path / "b.png").write_text("broken")
    cv2.imwrite(str(tmp_path / "c.png"), frames[-1].image)

    assert carfluent("parse", tmp_path, "--jsonl", tmp_path / "r.jsonl").returncode == 0

    shut, broken, opened = read_lines(tmp_path / "r.jsonl")
    doors = [
        sorted(car["parts"]["door_front_left"]["status"] for car in line["cars"])
        for line in (shut, opened)
    ]
    assert doors == [["closed", "closed"], ["closed", "open"]]
    assert (broken["file"], broken["valid"]) == (str(tmp_path / "b.png"), False)


@pytest.mark.parametrize("command", ["run", "parse"])
@pytest.mark.parametrize("name", ["missing.mp4", "junk.mp4", "junk.png", "empty"])
def test_unusable_input_ends_with_status_2_and_one_line(tmp_path, command, name):
    (tmp_path / "empty").mkdir()
    for junk in ("junk.mp4", "junk.png"):
        (tmp_path / junk).write_bytes(b"junk" * 50)

    assert_refused(carfluent(command, tmp_path / name, "--jsonl", tmp_path / "r.jsonl"), name)
    assert not (tmp_path / "r.jsonl").exists()


def test_an_image_past_the_limit_is_refused(tmp_path):
    cv2.imwrite(str(tmp_path / "huge.png"), np.zeros((9000, 9000), np.uint8))

    assert_refused(carfluent("parse", tmp_path / "huge.png"), "huge.png", "8192")


def test_the_input_is_never_overwritten(tmp_path):
    copy = tmp_path / "a.mp4"
    copy.write_bytes(SAMPLE.read_bytes())

    assert_refused(carfluent("run", copy, "--video", copy), "overwritten")
    assert copy.read_bytes() == SAMPLE.read_bytes()


def test_a_forgotten_output_name_costs_no_photo(tmp_path):
    first, second = tmp_path / "a.jpg", tmp_path / "b.jpg"
    for path in (first, second):
        path.write_text("photo")

    assert_refused(carfluent("parse", "--jsonl", first, second), "a.jpg", ".jsonl")
    assert first.read_text() == "photo"


def test_a_wrong_setting_is_named():
    assert_refused(carfluent("run", SAMPLE, "--stride", 0), "stride")
