"""An evaluation as tables for the terminal, and as JSON."""

import re
from dataclasses import dataclass
from typing import Any

from rich import box
from rich.table import Table

from carfluent_ros import __version__
from carfluent_ros.arrays import Indices
from carfluent_ros.evaluation.cases import Case, Verdict
from carfluent_ros.evaluation.measure import Measure
from carfluent_ros.vocabulary import PAPER_FLUENTS

FORMAT = 1
COLUMNS = {
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "delay": "Delay",
    "onset_error": "Onset error",
    "false_per_car_hour": "False per car-hour",
}


@dataclass(frozen=True)
class Report:
    labels: str
    labels_sha256: str
    source: str
    """What made the results."""
    measures: dict[str, Measure]
    confusion: Indices
    cases: list[Case]
    notes: list[str]
    failures: list[str]

    @property
    def event_rows(self) -> dict[str, dict[str, Measure]]:
        """By group, the measures of `COLUMNS`."""
        groups = (name.removesuffix(".f1") for name in self.measures if name.endswith(".f1"))
        return {g: {column: self.measures[f"{g}.{column}"] for column in COLUMNS} for g in groups}

    @property
    def other_measures(self) -> dict[str, Measure]:
        return {n: m for n, m in self.measures.items() if n.rpartition(".")[2] not in COLUMNS}

    @property
    def confusion_rows(self) -> dict[str, list[int]]:
        rows = zip(PAPER_FLUENTS, self.confusion.tolist(), strict=True)
        return {str(fluent): row for fluent, row in rows if any(row)}

    @property
    def unjudged(self) -> int:
        return sum(case.verdict is Verdict.UNJUDGED for case in self.cases)

    def document(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "version": __version__,
            "labels": self.labels,
            "labels_sha256": self.labels_sha256,
            "source": self.source,
            "measures": {name: _encode_measure(measure) for name, measure in self.measures.items()},
            "confusion": {"answers": [*PAPER_FLUENTS, "none"], "truths": self.confusion_rows},
            "cases": [_encode_case(case) for case in self.cases],
            "notes": self.notes,
            "failures": self.failures,
        }

    def tables(self) -> list[Table]:
        """None holds a user's text."""
        tables = []
        if self.event_rows:
            tables.append(self._events_table())
        if self.other_measures:
            tables.append(_table("Measure", "Value", "95% interval", "Counts"))
            for name, each in self.other_measures.items():
                tables[-1].add_row(name, each.figure, each.interval, each.counts)
        if self.confusion_rows:
            tables.append(_table("Labelled", "Answered"))
            for truth, row in self.confusion_rows.items():
                answers = zip((*PAPER_FLUENTS, "none"), row, strict=True)
                tables[-1].add_row(truth, ", ".join(f"{n} {word}" for word, n in answers if n))
        return tables

    def _events_table(self) -> Table:
        shown = [each for each in COLUMNS if each != "onset_error"]
        table = _table("", "Found, missed,\nfalse", *(COLUMNS[each] for each in shown))
        table.caption = f"With 95% intervals. Not judged: {self.unjudged} events on other cars."
        for group, row in self.event_rows.items():
            if not group.startswith("fluent."):
                cells = (f"{row[each].figure}\n{row[each].interval}" for each in shown)
                table.add_row(group, re.sub(" [a-z]+", "", row["f1"].counts), *cells)
        return table


def _encode_measure(measure: Measure) -> dict[str, Any]:
    return {
        "value": measure.value,
        "low": measure.low,
        "high": measure.high,
        "counts": measure.counts,
        "unit": measure.unit,
    }


def _encode_case(case: Case) -> dict[str, Any]:
    return {
        "clip": case.clip,
        "verdict": case.verdict,
        "fluent": case.fluent,
        "car": case.car,
        "stamp": case.stamp,
        "box": case.box,
        "band": case.band,
        "label": case.label,
        "event": case.event,
        "note": case.note,
    }


def _table(*headers: str) -> Table:
    return Table(*headers, box=box.SIMPLE_HEAD, pad_edge=False, caption_justify="left")
