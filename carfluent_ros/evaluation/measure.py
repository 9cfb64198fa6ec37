"""A figure, with the counts behind it and its 95% confidence interval."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

TIMES = "times"
"""The unit of a plain count."""
_TAIL, _Z = 0.025, 1.959964


@dataclass(frozen=True)
class Measure:
    value: float | None
    """None if there was nothing to measure."""
    low: float | None = None
    high: float | None = None
    counts: str = ""
    unit: str = ""
    """Empty for a share, of which more is better. Of anything else, less is."""

    def __str__(self) -> str:
        if self.value is None:
            return "-"
        interval = f" ({self.interval})" if self.interval else ""
        return f"{self.figure}{interval}, {self.counts}".removesuffix(", ")

    @property
    def figure(self) -> str:
        return "-" if self.value is None else f"{self._digits(self.value)} {self.unit}".strip()

    @property
    def interval(self) -> str:
        if self.low is None or self.high is None:
            return ""
        return f"{self._digits(self.low)} to {self._digits(self.high)}"

    def _digits(self, number: float) -> str:
        whole = self.unit == TIMES or abs(number) >= 10
        return f"{number:.{3 if not self.unit else 0 if whole else 2}f}"


def share(hits: float, total: float) -> Measure:
    """With Wilson's interval."""
    if not total:
        return Measure(None, counts="0 of 0")
    middle = (hits + _Z**2 / 2) / (total + _Z**2)
    reach = _Z * (hits * (total - hits) / total + _Z**2 / 4) ** 0.5 / (total + _Z**2)
    value = hits / total
    low, high = (min(max(each, 0), 1) for each in (middle - reach, middle + reach))
    return Measure(value, min(low, value), max(high, value), f"{hits} of {total}")


def share_of(outcomes: Iterable[object]) -> Measure:
    hits = [bool(each) for each in outcomes]
    return share(sum(hits), len(hits))


def f1(found: int, missed: int, false: int) -> Measure:
    """It is 2J / (1 + J) of the share J of all three that are found, and so is its interval."""
    j = share(found, found + missed + false)
    value, low, high = (None if e is None else 2 * e / (1 + e) for e in (j.value, j.low, j.high))
    return Measure(value, low, high, f"{found} found, {missed} missed, {false} false")


def hourly(count: int, seconds: float) -> Measure:
    """With the exact interval of a Poisson count."""
    counts, hours = f"{count} in {seconds / 60:.1f} car-minutes", seconds / 3600
    if not hours:
        return Measure(None, counts=counts, unit="an hour")
    low = float(special.gammaincinv(count, _TAIL)) if count else 0.0
    high = float(special.gammaincinv(count + 1, 1 - _TAIL))
    return Measure(count / hours, low / hours, high / hours, counts, "an hour")


def median(values: Sequence[float], unit: str) -> Measure:
    """With the interval between two of the values, which takes six or more."""
    ranked, count = sorted(values), len(values)
    measure = Measure(float(np.median(ranked)) if ranked else None, counts=f"of {count}", unit=unit)
    outside = int((special.bdtr(np.arange(count), count, 0.5) <= _TAIL).sum())
    return replace(measure, low=ranked[outside - 1], high=ranked[-outside]) if outside else measure


def mean_share(hits: Sequence[int], totals: Sequence[int]) -> Measure:
    """The mean of the shares of those classes that have any, with Wilson's interval.

    That is for as many trials as would give the mean its variance if all classes were alike.
    """
    shares = [hit / total for hit, total in zip(hits, totals, strict=True) if total]
    if not shares:
        return share(0, 0)
    value, trials = float(np.mean(shares)), len(shares) ** 2 / sum(1 / n for n in totals if n)
    counts = f"{sum(hits)} of {sum(totals)}, in {len(shares)} classes"
    return replace(share(value * trials, trials), value=value, counts=counts)
