import json

import cv2
import numpy as np
import pytest
from builders import DEV, assert_refused, carfluent, needs_dev, sample_frames, texture

from carfluent_ros.evaluation.segments import Overlaps
from carfluent_ros.imaging.pyramid import Pyramid
from carfluent_ros.io.video import open_recording
from carfluent_ros.ops import boxes
from carfluent_ros.segmentation.photos import segment_photo
from carfluent_ros.segmentation.segmenter import Segmenter, label_map
from carfluent_ros.vocabulary import PixelLabel

STREET = sample_frames()[40].image


@pytest.fixture(scope="module")
def segmenter(_loaded_pipeline):
    return Segmenter(_loaded_pipeline.model)


def test_each_photo_gets_a_map_landmarks_and_an_overlay_and_a_bad_one_is_skipped(tmp_path):
    photos, out = tmp_path / "photos", tmp_path / "out"
    photos.mkdir()
    cv2.imwrite(str(photos / "street.png"), STREET)
    cv2.imwrite(str(photos / "far.JPG"), cv2.resize(STREET, None, fx=0.25, fy=0.25))
    cv2.imwrite(str(photos / "sky.png"), STREET[:150])
    (photos / "broken.jpg").write_text("no photo")

    result = carfluent("segment", photos, "--out", out)

    assert result.returncode == 0, result.stderr
    assert all(words in result.stderr for words in ("too small", "skipped 1 bad photos"))
    labels = {n: cv2.imread(str(out / f"{n}.png"), -1) for n in ("street", "far", "sky")}
    cars = {name: json.loads((out / f"{name}.json").read_text())["cars"] for name in labels}
    assert labels["street"].shape == STREET.shape[:2]
    assert set(np.unique(labels["street"])) == set(PixelLabel)
    assert (labels["sky"].any(), cars["sky"]) == (False, [])
    assert (labels["far"].any(), {car["too_small"] for car in cars["far"]}) == (False, {True})
    ahead = min(cars["street"], key=lambda car: car["box"])
    left, right = (ahead["outlines"][f"taillight_{s}"]["landmarks"] for s in ("left", "right"))
    assert max(left)[0] < min(right)[0]
    assert not any(name.startswith("headlight") for name in ahead["outlines"])
    assert cv2.imread(str(out / "street.overlay.jpg")).shape == STREET.shape


def test_no_photo_and_no_other_photos_map_is_overwritten(tmp_path):
    for name in ("a.png", "a.jpg"):
        cv2.imwrite(str(tmp_path / name), STREET)

    assert_refused(carfluent("segment", tmp_path, "--out", tmp_path / "out"), "both give a.png")
    assert_refused(carfluent("segment", tmp_path / "a.jpg", "--out", tmp_path), "another folder")


def test_a_lamp_beyond_the_images_edge_is_absent(pipeline, segmenter):
    car = min(pipeline.parse_photo(STREET).cars, key=lambda car: car.box)
    x1, y1, x2, y2 = car.box
    middle = round((x1 + x2) / 2)

    half = segmenter.segment(Pyramid(STREET[:, :middle].copy()), (x1, y1, middle, y2), car.view)

    assert [name for name in half.landmarks if "light" in name] == ["taillight_left"]


@pytest.mark.parametrize("size", [(1, 1), (3, 40), (700, 33), (300, 200)])
def test_a_whole_image_of_no_car_gives_an_empty_map(pipeline, segmenter, size):
    for photo in (texture(np.random.default_rng(0), *size), np.zeros((*size[::-1], 3), np.uint8)):
        assert not label_map(
            segment_photo(pipeline, segmenter, photo, whole_image=True), size
        ).any()


def test_a_plate_is_hidden_from_the_first_frame_on(pipeline, segmenter, tmp_path):
    cars = segment_photo(pipeline, segmenter, STREET)
    plates = boxes.find_regions(label_map(cars, STREET.shape[1::-1]) == PixelLabel.PLATE.value)
    x1, y1, x2, y2 = plates[boxes.compute_areas(plates).argmax()].astype(int)
    (tmp_path / "frames").mkdir()
    cv2.imwrite(str(tmp_path / "frames/0.png"), STREET)

    assert_refused(carfluent("run", tmp_path / "frames", "--blur-plates"), "--video")
    carfluent("run", tmp_path / "frames", "--blur-plates", "--video", tmp_path / "a.mp4")

    (frame,) = open_recording(tmp_path / "a.mp4").frames
    before, after = (each[y1:y2, x1:x2, 1].std() for each in (STREET, frame.image))
    assert after < before / 4


@needs_dev
def test_real_side_views_are_segmented(pipeline, segmenter):
    overlaps = Overlaps(tuple(PixelLabel)[1:5])
    for path in (DEV / "intelec-masks/images").iterdir():
        photo, truth = cv2.imread(str(path)), DEV / "intelec-masks/masks" / f"{path.stem}.png"
        labels = label_map(segment_photo(pipeline, segmenter, photo), photo.shape[1::-1])
        overlaps.add(cv2.imread(str(truth), cv2.IMREAD_GRAYSCALE), labels)

    assert overlaps.mean_iou() > 0.78
