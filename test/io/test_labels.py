import json

import numpy as np
import pytest

from carfluent_ros.errors import InputError
from carfluent_ros.io.coco import COCO_FILE, CROWD, Street, coco_document, read_streets
from carfluent_ros.io.labels import LABEL_FILE, read_labels

LINE = '{"file": "a.png", "cars": [{"box": [1, 2, 30, 40], "parts": {"hood": {"status": "open"}}}]}'


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "a.png").touch()
    return tmp_path


def test_labels_saved_on_windows_read_the_same(folder):
    (folder / LABEL_FILE).write_bytes(f"\ufeff{LINE}\r\n\r\n".encode())

    (label,) = read_labels(folder)

    assert label.cars[0].box == (1, 2, 30, 40)
    assert label.cars[0].parts["hood"].status == "open"


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("30", "0", "x1 < x2"),
        ("hood", "bonnet", "bonnet"),
        ("a.png", "b.png", "b.png is missing"),
        ("}]}", "", "JSON"),
        ("open", "on", "hood"),
        ("parts", "Parts", "write 'parts'"),
        ("status", "stauts", "write 'status'"),
    ],
)
def test_a_wrong_label_is_named_by_line_and_cause(folder, old, new, cause):
    (folder / LABEL_FILE).write_text(f"{LINE}\n{LINE.replace(old, new)}\n")
    with pytest.raises(InputError, match=f"line 2: .*{cause}"):
        read_labels(folder)


def test_keys_of_the_users_own_and_of_result_lines_are_passed_over(folder):
    extra = '"score": 0.9, "note": "", "blinker": "off", "readable": true, "box"'
    (folder / LABEL_FILE).write_text(
        LINE.replace('"box"', extra).replace('"status"', '"p_open": 1, "status"')
    )

    assert read_labels(folder)[0].cars[0].parts["hood"].status == "open"


def write_street(folder, change=lambda document: None):
    street = Street(folder / "a.png", np.array([[1.0, 2, 11, 22]] * 3), np.array([0, 2, CROWD]))
    document = coco_document([street], folder)
    change(document)
    (folder / COCO_FILE).write_text(json.dumps(document))
    return street


def test_streets_come_back_as_written(folder):
    street = write_street(folder)

    (read,) = read_streets(folder)

    assert np.array_equal(read.boxes, street.boxes)
    assert np.array_equal(read.classes, street.classes)


@pytest.mark.parametrize(
    "wrong", [{"image_id": 5}, {"category_id": 9}, {"bbox": [1, 2, 0, 4]}, {"bbox": [1]}]
)
def test_a_wrong_annotation_is_named(folder, wrong):
    write_street(folder, lambda document: document["annotations"][1].update(wrong))
    with pytest.raises(InputError, match=r"annotations\.1"):
        read_streets(folder)
