import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from builders import SAMPLE, assert_refused, carfluent, sample_frames, texture

from carfluent_ros.resources import shipped_bundle
from carfluent_ros.runtime.bundle import CLASSIFIER, Bundle


def test_sample_is_classified_as_a_door_opening():
    assert carfluent("classify", SAMPLE).stdout == "door_front_left_opening\n"


def test_reversed_and_flipped_sample_is_the_opposite_door_closing(tmp_path):
    for index, frame in enumerate(sample_frames()[75:30:-1]):
        cv2.imwrite(str(tmp_path / f"{index}.jpg"), frame.image[:, ::-1])

    result = carfluent(
        "classify", tmp_path, "--fps", 15, "--features", "tps+trajectories+cnn", "--json"
    )

    report = json.loads(result.stdout)
    assert report["fluent"] == report["cars"][0]["fluent"] == "door_front_right_closing"
    assert list(report) == ["fluent", "cars"]
    assert list(report["cars"][0]) == ["car", "fluent", "score"]
    assert report["cars"][0]["score"] > report["cars"][1]["score"]


@pytest.fixture
def clip_without_cars(tmp_path):
    for index in range(33):
        cv2.imwrite(str(tmp_path / f"{index}.png"), texture(np.random.default_rng(index), 64, 48))
    return tmp_path


def test_clip_without_a_car_has_no_fluent(clip_without_cars):
    assert carfluent("classify", clip_without_cars).stdout == "none\n"


def test_long_recording_is_rejected(clip_without_cars):
    assert_refused(carfluent("classify", clip_without_cars, "--fps", 1), "30 s", "carfluent run")


def test_bundle_without_a_classifier_is_rejected(tmp_path):
    shipped = Bundle.load(shipped_bundle())
    other_files = {name: data for name, data in shipped.networks.items() if name != CLASSIFIER}
    replace(shipped, networks=other_files).save(tmp_path)

    assert_refused(
        carfluent("classify", SAMPLE, "--model", tmp_path), "no classifier", "train-fluents"
    )
