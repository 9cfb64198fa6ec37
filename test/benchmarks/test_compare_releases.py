import json
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np

ROOT = Path(__file__).parents[2]


def run_tool(*arguments):
    command = [sys.executable, ROOT / "benchmarks/compare_releases.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False, timeout=300)


def write_results(directory, car_id, box, brake, fluents):
    """Write 10 frames of one car, on which each of `fluents` starts in the sixth."""
    (directory / "clips").mkdir(parents=True)
    (directory / "clips/labels.csv").write_text(
        "clip,box_frame,x1,y1,x2,y2,fluent,start_s,end_s\na.mp4,0,0,0,100,100,blinker_left,0,1\n"
    )
    car = {"id": car_id, "box": box, "score": 1, "view": "back", "type": "van", "readable": True}
    car |= {"blinker": "off", "brake": brake, "manoeuvre": "none", "fluents": {}, "parts": {}}
    event = {"car": car_id, "phase": "start", "onset": 0.1, "confidence": 1}
    lines = [
        {"frame": frame, "stamp": frame / 10, "image_state": "ok", "image_size": [640, 360]}
        | {"cars": [car], "events": [event | {"fluent": name} for name in fluents if frame == 5]}
        for frame in range(10)
    ]
    (directory / "clips/a.mp4.jsonl").write_text("\n".join(map(json.dumps, lines)))


def test_compare_matches_tracks_by_iou_and_reports_the_differences(tmp_path):
    write_results(tmp_path / "old", 1, [0, 0, 100, 100], "off", ["blinker_left", "turn_left"])
    write_results(tmp_path / "new", 9, [0, 0, 100, 80], "normal", ["brake", "turn_left"])

    result = run_tool("compare", tmp_path / "old", tmp_path / "new")

    lines = {" ".join(line.split()) for line in result.stdout.splitlines()}
    assert lines >= {
        "box IoU: mean 0.8000, 1st percentile 0.800",
        "view 100.00% equal",
        "brake 0.00% equal off>normal 10",
        "start events: 1 matched, 1 only old, 1 only new",
        "only old: clips/a.mp4: blinker_left, car 1, 0.50 s",
        "only new: clips/a.mp4: brake, car 9, 0.50 s",
        "blinkers 1 0 0 0 1 0",
        "brakes 0 0 0 0 0 1",
    }, result.stderr


def test_record_writes_plain_and_mirrored_results_once(tmp_path):
    (frames := tmp_path / "source/frames").mkdir(parents=True)
    for index in range(2):
        cv2.imwrite(str(frames / f"{index}.png"), np.zeros((90, 160, 3), np.uint8))
    arguments = "record", ROOT, frames, "--out", tmp_path / "results"

    first = run_tool(*arguments)
    second = run_tool(*arguments)

    assert first.returncode == 0, first.stderr
    assert second.stdout == "0 result files to record\n"
    for name in ("frames.jsonl", "frames.mirrored.jsonl"):
        lines = (tmp_path / "results/source" / name).read_text().splitlines()
        assert [json.loads(line)["image_size"] for line in lines] == [[160, 90]] * 2
