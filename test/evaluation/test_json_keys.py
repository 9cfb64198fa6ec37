"""The released keys of `evaluate --json` and `bench --json`."""

import json

import numpy as np

from carfluent_ros import __version__
from carfluent_ros.evaluation.cases import Case, Verdict
from carfluent_ros.evaluation.gate import Gate
from carfluent_ros.evaluation.measure import Measure
from carfluent_ros.evaluation.report import Report
from carfluent_ros.evaluation.speed import Speed, Timing, encode_speed
from carfluent_ros.system.timer import StageName
from carfluent_ros.vocabulary import PAPER_FLUENTS, Fluent

STORED_REPORT = """{
    "format": 1, "labels": "labels.csv", "labels_sha256": "ab12", "source": "openvino",
    "measures": {
        "events.delay": {"value": 0.5, "low": 0.4, "high": 0.6, "counts": "of 9", "unit": "s"}
    },
    "cases": [{
        "clip": "a.mp4", "verdict": "found", "fluent": "brake", "car": 7, "stamp": 1.5,
        "box": [1, 2, 3, 4], "band": "0-10m", "label": [1, 3], "event": [1.25, 4], "note": "night"
    }],
    "notes": ["a note"], "failures": ["a failure"]
}"""


def test_report_has_the_released_keys():
    measures = {"events.delay": Measure(0.5, 0.4, 0.6, "of 9", "s")}
    case = Case(
        *("a.mp4", Verdict.FOUND, Fluent.BRAKE, 7, 1.5, (1, 2, 3, 4)),
        *("0-10m", (1, 3), (1.25, 4), "night"),
    )
    confusion = np.zeros((16, 17), int)
    confusion[0, 16] = 2
    report = Report(
        "labels.csv", "ab12", "openvino", measures, confusion, [case], ["a note"], ["a failure"]
    )

    assert json.loads(json.dumps(report.document())) == json.loads(STORED_REPORT) | {
        "version": __version__,
        "confusion": {
            "answers": [*PAPER_FLUENTS, "none"],
            "truths": {"hood_opening": [0] * 16 + [2]},
        },
    }


def test_stored_report_is_read_as_a_baseline(tmp_path):
    (tmp_path / "baseline.json").write_text(STORED_REPORT)

    gate = Gate([], tmp_path / "baseline.json", tolerance=0.01)

    assert gate.notes("ab12") == []
    assert gate.failures({"events.delay": Measure(0.7, unit="s")}) == [
        "events.delay went from 0.50 s to 0.70 s"
    ]


def test_speed_has_the_released_keys():
    stages = {StageName.DETECT: Timing(1, 2, 3, 4)}
    speed = Speed((640, 360), 6, 2.5, stages, Timing(5, 6, 7, 8), 30, 512)

    assert encode_speed(speed) == {
        "size": (640, 360),
        "cameras": 6,
        "cars": 2.5,
        "stages": {"detect": {"mean_ms": 1, "p50_ms": 2, "p99_ms": 3, "runs": 4}},
        "total": {"mean_ms": 5, "p50_ms": 6, "p99_ms": 7, "runs": 8},
        "frames_per_second": 30,
        "peak_memory_mb": 512,
    }
