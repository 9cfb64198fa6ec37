import json
import shutil

import cv2
import pytest
from builders import SAMPLE, assert_refused, carfluent, sample_frames

pytest.importorskip("torch")

from carfluent_ros.resources import shipped_bundle
from carfluent_ros.runtime.bundle import BRAKES, LAMPS, READERS, Bundle

LABELS = """clip,box_frame,x1,y1,x2,y2,fluent,start_s,end_s
sample.mp4,7,351,255,507,378,blinker_left,1,6
sample.mp4,7,543,252,672,333,door_front_left_opening,3,4.2
"""


def test_training_replaces_the_lamp_networks_and_the_grus_and_keeps_other_files(tmp_path):
    shutil.copy(SAMPLE, tmp_path)
    cv2.imwrite(str(tmp_path / "a.jpg"), sample_frames()[7].image)
    (tmp_path / "labels.csv").write_text(LABELS)
    photo = {"file": "a.jpg", "cars": [{"box": [351, 255, 507, 378], "fluents": {"brake": 0}}]}
    (tmp_path / "labels.jsonl").write_text(json.dumps(photo))
    stages = [f"--stage={name}" for name in ("lamps", "panels", "manoeuvres")]
    data = "--clips", tmp_path, "--photos", tmp_path, "--no-imagenet"

    trained = carfluent(
        "train-fluents", *data, *stages, "--effort", 0.002, "--out", tmp_path / "run"
    )

    assert trained.returncode == 0, trained.stderr
    old, new = (Bundle.load(path).networks for path in (shipped_bundle(), tmp_path / "run/model"))
    assert {name for name in old if new[name] != old[name]} == {LAMPS, BRAKES, READERS}
    assert carfluent("run", SAMPLE, "--model", tmp_path / "run/model").returncode == 0


def test_training_without_data_is_rejected(tmp_path):
    assert_refused(carfluent("train-fluents", "--out", tmp_path), "--clips", "--drives")
