"""From a rigged car to a bundle that runs, through the commands."""

import importlib.util
import itertools
import json
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from builders import SAMPLE, SAMPLE_STARTS, assert_refused, carfluent, read_lines, texture
from safetensors.numpy import load

from carfluent_ros.io.clip_labels import read_clip_labels
from carfluent_ros.io.coco import COCO_FILE, Street, coco_document
from carfluent_ros.io.labels import read_labels
from carfluent_ros.io.outlines import BACKGROUND, bits, read_outlines
from carfluent_ros.io.video import open_recording
from carfluent_ros.ops import boxes
from carfluent_ros.resources import shipped_bundle
from carfluent_ros.runtime.bundle import GRAPH_WEIGHTS, Bundle
from carfluent_ros.synth.mask import part_pixels
from carfluent_ros.vocabulary import DOORS, Outline, Part

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("bpy"), reason="bpy needs Python 3.11")


@pytest.fixture(scope="module")
def assets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("assets")
    script = Path(__file__).with_name("box_car.py")
    subprocess.run(
        [sys.executable, script, folder / "van_box.glb"], check=True, capture_output=True
    )
    cv2.imwrite(str(folder / "sky.hdr"), np.ones((8, 16, 3), np.float32))
    return folder


def synth(kind, assets, out, *options):
    result = carfluent("synth", kind, assets, "--hdri", assets, "--out", out, *options)
    assert result.returncode == 0, result.stderr


@pytest.fixture(scope="module")
def renders(assets):
    for count in (4, 14):
        synth("stills", assets, assets / "stills", "--count", count)
    return assets / "stills"


def test_stills_resume_and_their_labels_agree_with_their_pixels(renders):
    labels, opened = read_labels(renders), 0
    assert [label.file[:6] for label in labels] == [f"{index:06d}" for index in range(14)]
    for label in labels:
        (car,), mask = label.cars, cv2.imread(str(renders / label.mask), cv2.IMREAD_GRAYSCALE)
        assert car.type == "van"
        x, y, width, height = cv2.boundingRect(mask)
        outlines = read_outlines(renders / label.file, mask.shape[::-1])
        assert np.array_equal(outlines != BACKGROUND, mask > 0)
        lamp = part_pixels(mask, Part.TAILLIGHT_LEFT)
        assert (outlines[lamp] == bits(Outline.TAILLIGHT_LEFT)).all()
        if not any(part.status == "open" for part in car.parts.values()):
            assert np.allclose([y, y + height], car.box[1::2], atol=3)
        for part, state in car.parts.items():
            if state.status == "open":
                opened += 1
                x, y, width, height = cv2.boundingRect(part_pixels(mask, part).astype(np.uint8))
                if part in DOORS[2:]:  # A van's slide, and their boxes take in the doorway.
                    assert (
                        boxes.compute_ioa(
                            np.array([x, y, x + width, y + height]), np.array(state.box)
                        )
                        > 0.99
                    )
                else:
                    assert state.box == (x, y, x + width, y + height)
    assert opened


def test_a_sedan_loses_its_window_frames_and_then_its_roof_but_keeps_its_windshield(
    assets, tmp_path
):
    sedan = shutil.copy(assets / "van_box.glb", tmp_path / "sedan_box.glb")
    script = """
import json, pathlib, sys
from carfluent_ros.synth.rig import Rig, Top
rigs = [Rig(pathlib.Path(sys.argv[1]), top) for top in Top]
bodies = [(rig.shut_points("door_front_left"), rig.shut_points()) for rig in rigs]
tops = [[p[:, 2].max() for p in (door, car[car[:, 1] < 0], car)] for door, car in bodies]
print(json.dumps(tops))
"""

    run = subprocess.run([sys.executable, "-c", script, sedan], check=True, capture_output=True)

    (heights,) = (line for line in run.stdout.splitlines() if line.startswith(b"[["))
    door_back_and_top = [[1.35, 1.4, 1.4], [1.05, 1.4, 1.4], [1.05, 1.1, 1.4]]
    assert np.allclose(json.loads(heights), door_back_and_top, atol=0.01)


def test_a_clip_shows_the_left_door_swinging_out_to_the_left(assets, tmp_path):
    options = "--fluent", "door_front_left_opening", "--fluent", "blinker_right"
    synth("clip", assets, tmp_path, *options, "--seconds", 5, "--fps", 1, "--width", 240)

    parked, ahead = zip(*(label.cars for label in read_labels(tmp_path)), strict=True)
    doors = [car.parts[Part.DOOR_FRONT_LEFT] for car in parked]
    assert (doors[0].status, doors[-1].status) == ("closed", "open")
    assert doors[-1].box[0] < parked[-1].box[0] - 5
    assert [list(car.fluents) for car in parked] == [[], [], [], ["door_front_left_opening"], []]
    assert (ahead[-1].view, list(ahead[-1].fluents)) == ("back", ["blinker_right"])
    assert len(list(open_recording(tmp_path / "clip.mp4").frames)) == 5


def test_a_misspelt_car_to_skip_is_refused(assets, tmp_path):
    result = carfluent(
        "synth", "stills", assets, "--hdri", assets, "--out", tmp_path, "--skip", "van"
    )
    assert_refused(result, "van.glb")


def test_a_car_at_the_kerb_is_as_large_as_its_distance_says_and_its_door_comes_out(
    assets, tmp_path
):
    synth(
        "kerb", assets, tmp_path, "--distance", 12, "--distance", 24, "--count", 2, "--width", 320
    )

    cars = [label.cars[0] for label in read_labels(tmp_path)]

    near, far = (car.box[3] - car.box[1] for car in cars[:2])
    assert [car.distance for car in cars] == [12, 24, 12, 24]
    assert near / far == pytest.approx(2.1, abs=0.25)
    doors = [(car, door) for car in cars for door in car.parts.values() if door.status == "open"]
    assert doors
    assert all(door.box[0] < car.box[2] and door.box[2] > car.box[0] - 15 for car, door in doors)


@pytest.fixture(scope="module")
def streets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("streets")
    cv2.imwrite(str(folder / "a.jpg"), texture(np.random.default_rng(0), 640, 360))
    street = Street(folder / "a.jpg", np.array([[200.0, 150, 320, 240]]), np.array([0]))
    (folder / COCO_FILE).write_text(json.dumps(coco_document([street], folder)))
    (folder / "labels.jsonl").write_text(
        '{"file": "a.jpg", "cars": [{"box": [200, 150, 320, 240]}]}'
    )
    return folder


@pytest.fixture(scope="module")
def clips(assets, streets):
    synth("stills", assets, assets / "swings", "--count", 2, "--frames", 3)
    for count in (1, 4):
        data = "--renders", assets / "swings", "--streets", streets
        made = carfluent(
            "synth", "scenes", *data, "--out", assets / "scenes", "--count", count, "--width", 320
        )
        assert made.returncode == 0, made.stderr
    return assets / "scenes"


def test_in_scenes_a_panel_moves_as_its_fluent_says_and_lies_where_its_mask_does(clips):
    labels, swings = read_labels(clips), 0
    for _, group in itertools.groupby(labels, lambda label: label.clip):
        frames = list(group)
        for fluent in {fluent for frame in frames for fluent in frame.cars[0].fluents}:
            part, _, way = fluent.rpartition("_")
            shut, wide = frames[:: len(frames) - 1][:: 1 if way == "opening" else -1]
            assert shut.cars[0].parts[part].status != "open"
            door, mask = wide.cars[0].parts[part], cv2.imread(str(clips / wide.mask), 0)
            x, y, width, height = cv2.boundingRect(part_pixels(mask, Part(part)).astype(np.uint8))
            if door.status == "open":
                swings += 1
                assert (
                    boxes.compute_ioa(np.array([x, y, x + width, y + height]), np.array(door.box))
                    > 0.7
                )
    assert len({label.clip for label in labels}) == 4
    assert swings


def test_drives_resume_and_show_their_car_in_its_box_as_its_door_swings(assets, streets, tmp_path):
    options = (
        "--streets",
        streets,
        "--fluent",
        "door_front_left_opening",
        "--width",
        320,
        "--fps",
        5,
    )
    for count in (1, 2):
        synth("drives", assets, tmp_path, *options, "--count", count)

    labels = read_clip_labels(tmp_path)

    assert [label.clip for label in labels] == ["00000.mp4", "00001.mp4"]
    for label in labels:
        frames = list(open_recording(tmp_path / label.clip).frames)
        assert label.start_s < label.ajar_s < label.end_s < frames[-1].stamp
        x1, y1, x2, y2 = map(round, label.box)
        image = frames[label.box_frame].image.astype(float)
        car, street = image[y1:y2, x1:x2], image[2 * y1 - y2 : y1, x1:x2]
        assert np.abs(np.diff(car, axis=1)).mean() < np.abs(np.diff(street, axis=1)).mean()


def train(out, *options):
    pytest.importorskip("torch")
    trained = carfluent("train", *options, "--out", out)
    assert trained.returncode == 0, trained.stderr
    ran = carfluent("run", SAMPLE, "--model", out / "model", "--jsonl", out / "lines")
    assert ran.returncode == 0, ran.stderr
    return Bundle.load(out / "model"), read_lines(out / "lines")


def read_graph(model):
    return load(model.networks[GRAPH_WEIGHTS])


def test_training_writes_a_bundle_that_runs(renders, streets, tmp_path):
    data = "--streets", streets, "--renders", renders, "--photos", streets

    _, lines = train(tmp_path, *data, "--detector-steps", 2, "--part-steps", 2, "--no-imagenet")

    assert len(lines) == open_recording(SAMPLE).length


def test_fine_tuning_changes_every_stage_and_still_reads_the_sample(
    renders, streets, clips, tmp_path
):
    data = "--streets", streets, "--renders", renders, "--clips", clips
    shipped = Bundle.load(shipped_bundle())

    tuned, lines = train(
        tmp_path, "--from", "shipped", *data, "--detector-steps", 2, "--part-steps", 2
    )

    kept = {name for name, data in tuned.networks.items() if shipped.networks[name] == data}
    retrained = {"proposals.onnx", "regions.onnx", "parts.onnx", GRAPH_WEIGHTS}
    assert tuned.networks.keys() - kept == retrained
    assert shipped.networks.keys() - tuned.networks.keys() == {"classifier.safetensors"}
    for name in ("part_templates", "motion", "status_change"):
        assert not np.array_equal(read_graph(tuned)[name], read_graph(shipped)[name]), name
    events = [event for line in lines for event in line["events"] if event["phase"] == "start"]
    assert [event["fluent"] for event in events] == SAMPLE_STARTS


def test_a_hog_bundle_keeps_the_detector_and_runs(renders, streets, tmp_path):
    options = "--from", "shipped", "--detector-steps", 0, "--features", "hog", "--without", "hmm"

    hog, lines = train(tmp_path, *options, "--streets", streets, "--renders", renders)

    assert hog.networks["regions.onnx"] == Bundle.load(shipped_bundle()).networks["regions.onnx"]
    assert read_graph(hog)["part_templates"].shape[-1] == 450
    assert not read_graph(hog)["status_change"].any()
    assert any(car["view"] != "unknown" for line in lines for car in line["cars"])
