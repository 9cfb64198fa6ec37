import pytest

from carfluent_ros.errors import InputError
from carfluent_ros.io.clip_labels import append_clip_labels, read_clip_labels

CLEAN = """clip,box_frame,x1,y1,x2,y2,fluent,start_s,end_s
a.mp4,3,1,2,30,40,brake,0.5,2
a.mp4,,,,,,none,0,9
"""


def read(folder, text):
    (folder / "a.mp4").touch()
    (folder / "labels.csv").write_bytes(text.encode())
    return read_clip_labels(folder)


def test_rows_survive_being_written_and_read(tmp_path):
    labels = read(tmp_path, CLEAN)
    (tmp_path / "labels.csv").unlink()
    for label in labels:
        append_clip_labels(tmp_path, [label])

    assert read_clip_labels(tmp_path) == labels
    assert [(each.fluent, each.box) for each in labels] == [
        ("brake", (1, 2, 30, 40)),
        ("none", None),
    ]


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\n,,,\n\n"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("clip", "Clip").replace("brake", "BRAKE"),
        CLEAN.replace(",", ";").replace("0.5", "0,5"),
        CLEAN.replace("0.5", '"0,50"'),
        CLEAN.replace(",", "\t"),
        "sep=,\nMonday; the clip, at last\n\n" + CLEAN,
        CLEAN.replace("start_s", "Start s").replace(",3,", ",3.0,"),
    ],
    ids=[
        "windows",
        "empty rows",
        "spaces",
        "letter case",
        "semicolons",
        "decimal comma",
        "tabs",
        "title",
        "typed",
    ],
)
def test_a_file_from_a_spreadsheet_reads_as_a_clean_one(tmp_path, saved):
    assert read(tmp_path, saved) == read(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (CLEAN.replace("fluent", "what"), "no column fluent"),
        (CLEAN.replace("30,40", '"1,300",40'), "x2 is '1,300'"),
        ("", "no column clip"),
        (CLEAN.replace("end_s", "end_s,note").replace("0.5,2", '0.5,2,"big'), "quote"),
        (CLEAN.replace("box_frame", "frame"), "box_frame"),
        (CLEAN.replace("brake", "break"), "row 2: fluent"),
        (CLEAN.replace("0.5,2", "2,0.5"), "before start_s"),
        (CLEAN.replace("0.5,2", "0,5,2"), "row 2 has more cells"),
        (CLEAN.replace("30,40", ",40"), "a box is"),
        (CLEAN.replace("a.mp4,3", "b.mp4,3"), "b.mp4 is missing"),
    ],
)
def test_a_wrong_file_is_refused_with_its_cause(tmp_path, saved, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, saved)
