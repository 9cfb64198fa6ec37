import json
from html.parser import HTMLParser

import cv2
import pytest
from builders import SAMPLE, assert_refused, carfluent, sample_frames

NAME, NOTE = "<b>a&amp;.mp4", "<script>alert(1)</script>"
LABELS = f"""Monday's drive;;
Clip;Box frame;x1;y1;x2;y2;Fluent;Start s;End s;Note
"{NAME}";0;340;237;525;385;Blinker left;1,0;6;
"{NAME}";0;340;237;525;385;brake;2,5;3,5;{NOTE}
"{NAME}";66;585;250;795;375;none;0;6;
"""


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scored")
    (folder / NAME).symlink_to(SAMPLE)
    (folder / "labels.csv").write_text(LABELS)
    outputs = "--json", folder / "e.json", "--html", folder / "e.html"
    return folder, carfluent("evaluate", folder, *outputs, "--fail-under", "0.6")


def test_a_hit_a_miss_and_a_false_event_are_counted_and_fail_the_gate(scored):
    folder, result = scored
    report = json.loads((folder / "e.json").read_text())

    assert result.returncode == 1
    assert "events.f1 is 0.500, under 0.600" in result.stderr
    assert "1, 1, 1" in result.stdout
    assert {(case["verdict"], case["fluent"]) for case in report["cases"]} == {
        ("found", "blinker_left"),
        ("missed", "brake"),
        ("false", "door_front_left_opening"),
    }
    assert report["measures"]["panels.false_per_car_hour"]["value"] == pytest.approx(300, rel=0.02)
    assert report["measures"]["blinkers.delay"]["value"] == pytest.approx(0.73, abs=0.15)


def test_the_page_stands_alone_with_a_picture_of_each_error_and_texts_as_text(scored):
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append

    parser.feed((scored[0] / "e.html").read_text())

    links = [value for _, each in tags for key, value in each.items() if key in ("src", "href")]
    assert [link[:23] for link in links] == ["data:image/jpeg;base64,"] * 2
    assert "script" not in dict(tags)
    assert {NAME, NOTE} <= set(texts)


def test_a_baseline_passes_its_equal_and_fails_what_is_worse(scored):
    folder, _ = scored
    baseline = json.loads((folder / "e.json").read_text())
    baseline["measures"]["blinkers.delay"]["value"] = 0.3
    (folder / "better.json").write_text(json.dumps(baseline))

    result = carfluent("evaluate", folder, "--baseline", folder / "better.json")

    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert "blinkers.delay went from 0.30 s" in line


@pytest.mark.parametrize(
    ("options", "word"),
    [(("--json", "labels.csv"), "overwritten"), (("--baseline", "labels.csv"), "--json")],
)
def test_wrong_options_are_refused_before_any_work(scored, options, word):
    assert_refused(carfluent("evaluate", scored[0], options[0], scored[0] / options[1]), word)


def test_frames_in_the_training_format_give_events_parts_ids_and_ap(tmp_path, pipeline):
    with (tmp_path / "labels.jsonl").open("w") as lines:
        for index, frame in enumerate(sample_frames()[:36]):
            cv2.imwrite(str(tmp_path / f"{index}.bmp"), frame.image)
            ahead = min(pipeline.process(frame).cars, key=lambda car: car.box)
            lamp = ahead.parts["taillight_right"].box or (0, 0, 9, 9)
            car = {"id": 7, "box": ahead.box, "fluents": {"blinker_left": float(index >= 15)}}
            car["parts"] = {"taillight_right": {"box": lamp}, "hood": {"box": (0, 0, 9, 9)}}
            print(
                json.dumps({"file": f"{index}.bmp", "stamp": frame.stamp, "cars": [car]}),
                file=lines,
            )

    assert carfluent("evaluate", tmp_path, "--json", tmp_path / "e.json").returncode == 0

    value = {
        k: m["value"] for k, m in json.loads((tmp_path / "e.json").read_text())["measures"].items()
    }
    assert (value["events.f1"], value["tracks.id_switches"], value["localisation.hood"]) == (
        1,
        0,
        0,
    )
    assert value["localisation.mean"] == value["localisation.taillight_right"] / 2 > 0.4
    assert 0.5 <= value["detection.ap50"] <= 1
