import json

import cv2
import numpy as np
import pytest

pytest.importorskip("torch")

from carfluent_ros.errors import InputError
from carfluent_ros.io.coco import COCO_FILE, Street, coco_document
from carfluent_ros.learning.clip_samples import tracks_of
from carfluent_ros.learning.data import CropMix, TrainingData

BOX = [40, 30, 120, 90]


def car(status="open", **changes):
    return {
        "box": BOX,
        "id": 1,
        "parts": {"hood": {"status": status, "box": [50, 20, 110, 50]}},
    } | changes


def write(folder, *lines):
    for name in "abc":
        cv2.imwrite(str(folder / f"{name}.jpg"), np.zeros((120, 160, 3), np.uint8))
    (folder / "broken.jpg").write_text("no image")
    (folder / "labels.jsonl").write_text("\n".join(map(json.dumps, lines)))
    return folder


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ({"cars": [car(box=[200, 30, 260, 90])]}, "b.jpg: the box .* 160x120"),
        ({"cars": [car(box=[0.2, 0.3, 0.6, 0.9])]}, "b.jpg: the box .* in pixels"),
        ({"cars": [car(), car()]}, "b.jpg: two cars have the id 1"),
        ({"cars": [car(box=[130, 100, 140, 110])]}, "b.jpg: cars.0.hood is far"),
        ({"file": "broken.jpg"}, "broken.jpg is not a usable image"),
        ({"mask": "gone.png"}, "b.jpg: its mask gone.png"),
        ({"stamp": None}, "b.jpg has no stamp"),
        ({"stamp": 0}, "a.jpg and b.jpg have the same stamp"),
    ],
)
def test_a_wrong_label_is_refused_with_its_file_and_entry(tmp_path, line, cause):
    first = {"file": "a.jpg", "stamp": 0, "cars": [car()]}
    write(tmp_path, first, first | {"file": "b.jpg", "stamp": 1} | line)
    with pytest.raises(InputError, match=f"labels.jsonl: {cause}"):
        TrainingData.read(clips=[tmp_path])


def test_a_coco_box_off_its_image_is_refused(tmp_path):
    street = Street(write(tmp_path) / "a.jpg", np.array([[300.0, 0, 400, 50]]), np.array([0]))
    (tmp_path / COCO_FILE).write_text(json.dumps(coco_document([street], tmp_path)))
    with pytest.raises(InputError, match=r"annotations\.json: a\.jpg: the box"):
        TrainingData.read(streets=[tmp_path])


def test_shut_cars_alone_are_refused_and_with_an_open_one_they_fill_a_batch(tmp_path):
    shut = {"file": "a.jpg", "cars": [car("closed")]}
    with pytest.raises(InputError, match="blind"):
        CropMix(TrainingData.read(photos=[write(tmp_path, shut)]))

    mix = CropMix(
        TrainingData.read(photos=[write(tmp_path, shut, {"file": "b.jpg", "cars": [car()]})])
    )

    assert [each.image.shape for each in mix.batch(np.random.default_rng(0))] == [
        (128, 160, 3)
    ] * 32


def test_tracks_follow_ids_in_time_order_at_the_parsers_rate_and_break_at_gaps(tmp_path):
    stamps = [*np.arange(12) / 30, 5, 5.1, 5.2]
    lines = [{"file": "a.jpg", "stamp": t, "cars": [car(), car(id=None)]} for t in stamps[::-1]]

    (clip,) = TrainingData.read(clips=[write(tmp_path, *lines)]).clips

    tracks = tracks_of(*clip, np.random.default_rng(0))
    assert [[round(t, 2) for t, _ in track] for track in tracks] == [
        [0, 0.1, 0.2, 0.3],
        [5, 5.1, 5.2],
    ]
