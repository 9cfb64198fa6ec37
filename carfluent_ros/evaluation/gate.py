"""Whether an evaluation is good enough, by fixed bounds or by an earlier one."""

import difflib
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from carfluent_ros.errors import InputError, format_validation_error
from carfluent_ros.evaluation.measure import Measure

Measures = Mapping[str, Measure]
_HEADLINES = ("events.f1", "localisation.mean", "detection.ap50", "cars.found")
"""A bound without a name is for the first of these that the labels allow."""


class Gate:
    def __init__(self, bounds: Iterable[str], baseline: Path | None, tolerance: float) -> None:
        """`bounds` are as the user typed them."""
        if not math.isfinite(tolerance):
            raise InputError(f"--tolerance is {tolerance}; give a number")
        self._bounds, self._tolerance = [_Bound.parsed(each) for each in bounds], tolerance
        self._baseline = _Baseline.read(baseline) if baseline else None

    def notes(self, labels_sha256: str) -> list[str]:
        other = self._baseline and self._baseline.labels_sha256 != labels_sha256
        return ["the baseline was scored on another label file"] if other else []

    def check(self, measures: Measures) -> None:
        """A misspelt name is no regression."""
        for bound in self._bounds:
            bound.check(measures)

    def failures(self, measures: Measures) -> list[str]:
        worse = self._baseline.regressions(measures, self._tolerance) if self._baseline else ()
        return [*worse, *filter(None, (each.failure(measures) for each in self._bounds))]


class _StoredMeasure(BaseModel):
    """The schema of a measure in the file of `--json`: its field names are the keys."""

    value: float | None
    low: float | None = None
    high: float | None = None
    counts: str = ""
    unit: str = ""

    def to_measure(self) -> Measure:
        return Measure(self.value, self.low, self.high, self.counts, self.unit)


class _Baseline(BaseModel):
    """The schema of what `--baseline` reads of that file: its field names are the keys."""

    format: Literal[1]
    labels_sha256: str
    measures: dict[str, _StoredMeasure]

    @classmethod
    def read(cls, path: Path) -> "_Baseline":
        try:
            return cls.model_validate_json(path.read_text(encoding="utf-8-sig"))
        except (OSError, UnicodeError) as error:
            raise InputError(f"can't read {path} ({error}); give a file from --json") from error
        except ValidationError as error:
            raise InputError(
                f"{path} is not from --json: {format_validation_error(error)}"
            ) from error

    def regressions(self, now: Measures, tolerance: float) -> Iterator[str]:
        for name, stored in self.measures.items():
            old = stored.to_measure()
            if old.value is None or not _is_gated(name):
                continue
            new = now.get(name, Measure(None))
            if new.value is None:
                # No event at all has no precision or delay, and its recall already tells.
                if name not in now or name.endswith("recall"):
                    yield f"{name} was {old.figure}, and is no longer measured"
            elif _worse_by(old, new.value) > tolerance * max(abs(old.value), 1) + 1e-9:
                yield f"{name} went from {old.figure} to {new.figure}"


def _is_gated(name: str) -> bool:
    """The breakdowns have too few cases each."""
    group, _, last = name.partition(".")
    by_part = group in ("localisation", "status") and last != "mean"
    return group not in ("range", "fluent") and not by_part


def _worse_by(bound: Measure, value: float) -> float:
    return (value - (bound.value or 0)) * (1 if bound.unit else -1)


@dataclass(frozen=True)
class _Bound:
    name: str
    value: float

    @classmethod
    def parsed(cls, text: str) -> "_Bound":
        name, _, number = text.rpartition("=")
        try:
            value = float(number)
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise InputError(f"--fail-under is {text!r}; give a number, or NAME=NUMBER")
        return cls(name.strip().lower(), value)

    def _name(self, measures: Measures) -> str:
        return self.name or next((each for each in _HEADLINES if each in measures), _HEADLINES[0])

    def check(self, measures: Measures) -> None:
        if (name := self._name(measures)) not in measures:
            (nearest,) = difflib.get_close_matches(name, measures, n=1, cutoff=0)
            raise InputError(f"these labels give no measure {name}; the nearest is {nearest}")

    def failure(self, measures: Measures) -> str | None:
        if (name := self._name(measures)) not in measures:
            return f"there is no {name}"
        found = measures[name]
        if found.value is None:
            return f"{name} could not be measured ({found.counts})"
        bound = Measure(self.value, unit=found.unit)
        if _worse_by(bound, found.value) > 1e-9:
            return f"{name} is {found.figure}, {'over' if found.unit else 'under'} {bound.figure}"
        return None
