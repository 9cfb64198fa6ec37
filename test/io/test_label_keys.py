"""The label models are schemas: their field names are the keys and columns of the files."""

import json

from carfluent_ros.io.clip_labels import append_clip_labels, read_clip_labels
from carfluent_ros.io.labels import ImageLabel


def test_every_released_key_of_labels_jsonl_round_trips():
    line = """{
        "format": 1, "file": "a.jpg", "clip": "drive", "frame": 3, "stamp": 0.3, "mask": "a.png",
        "night": true, "label_origin": "rendered", "partial": true,
        "cars": [{
            "box": [0, 0, 9, 9], "id": 1, "view": "back", "type": "van", "azimuth": 170,
            "distance": 12, "footprint": [[0, 9]], "fluents": {"hood_opening": 0.5},
            "parts": {"hood": {"status": "open", "box": [1, 1, 4, 4]}}
        }]
    }"""

    assert json.loads(ImageLabel.model_validate_json(line).line()) == json.loads(line)


def test_every_released_column_of_labels_csv_is_read_and_written(tmp_path):
    header = "clip,car,box_frame,x1,y1,x2,y2,fluent,start_s,end_s,ajar_s,note"
    row = "a.mp4,van,3,1.0,2.0,30.0,40.0,hood_opening,0.5,2.0,0.8,night"
    (tmp_path / "input.csv").write_text(f"{header},topic,fps\n{row},/front,25\n")

    (label,) = read_clip_labels(tmp_path / "input.csv", present=False)
    append_clip_labels(tmp_path, [label])

    assert (label.topic, label.fps) == ("/front", 25)
    assert (tmp_path / "labels.csv").read_text().splitlines() == [header, row]
