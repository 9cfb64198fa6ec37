"""The convex step: a cache of hard examples, and dual coordinate ascent over it.

It minimises ½|(w - start) / freedom|² + C Σ slack, where an example's slack is the most by which
any rival's score plus its loss exceeds the true score. All scores are w · terms.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from carfluent_ros.arrays import Floats, Indices
from carfluent_ros.learning.svm.weights import Layout
from carfluent_ros.ops.jit import njit_cached

Rival = tuple[Floats, float]
"""Its terms and its loss."""

_NEGLIGIBLE = 1e-5
_SETTLED = 0.01
_EASY = 1.0
"""A rival that bears no weight, and is beaten by this much more than its loss, leaves the cache."""


@dataclass
class _Row:
    """A sparse vector: the true terms less a rival's or, with no loss, the true terms alone."""

    columns: Indices
    values: Floats
    loss: float = 0.0
    dual: float = 0.0

    @classmethod
    def of(cls, dense: Floats, loss: float = 0.0, dual: float = 0.0) -> "_Row":
        columns = np.flatnonzero(np.abs(dense) > _NEGLIGIBLE).astype(np.int32)
        return cls(columns, dense[columns].astype(np.float32), loss, dual)

    def added_to(self, dense: Floats, sign: int = 1) -> Floats:
        total = dense.copy()
        total[self.columns] += sign * self.values
        return total


class Solver:
    def __init__(self, layout: Layout, cost: float) -> None:
        self._layout, self._cost = layout, cost
        self._cache: dict[int, list[_Row]] = {}
        """By example: its true terms, then its rivals."""
        self.weights = np.maximum(layout.start, layout.least)

    def add(self, example: int, true: Floats, rivals: list[Rival]) -> None:
        """Cache more rivals. Those already there must from now on be beaten by this `true`."""
        rows = []
        if old := self._cache.pop(example, None):
            relabelled = old[0].added_to(true, -1)
            rows = [_Row.of(row.added_to(relabelled), row.loss, row.dual) for row in old[1:]]
        for terms, loss in rivals:
            row = _Row.of(true - terms, loss)
            if len(row.columns) and not any(_same(row, other) for other in rows):
                rows.append(row)
        if rows:
            self._cache[example] = [_Row.of(true), *rows]

    def solve(self, sweeps: int) -> None:
        """Update `weights`, and forget the rivals that have become easy."""
        rows = [row for each in self._cache.values() for row in each[1:]]
        if not rows:
            return
        packed, layout = _packed(rows), self._layout
        groups = np.cumsum([0, *(len(each) - 1 for each in self._cache.values())])
        self.weights, violations = _ascend(
            **packed,
            groups=groups,
            start=layout.start,
            variance=layout.freedom**2,
            least=layout.least,
            cost=self._cost,
            sweeps=sweeps,
        )
        for row, dual, violation in zip(rows, packed["duals"], violations, strict=True):
            row.dual = dual if dual > 0 or violation > -_EASY else -1
        kept = {key: [row for row in each if row.dual >= 0] for key, each in self._cache.items()}
        self._cache = {key: each for key, each in kept.items() if len(each) > 1}

    def state(self) -> dict[str, NDArray[Any]]:
        examples = [key for key, each in self._cache.items() for _ in each]
        rows = [row for each in self._cache.values() for row in each]
        return _packed(rows) | {"examples": np.array(examples, np.int64), "weights": self.weights}

    def restore(self, state: dict[str, NDArray[Any]]) -> None:
        self.weights, self._cache = state["weights"], {}
        for index, example in enumerate(state["examples"].tolist()):
            span = slice(*state["ends"][index : index + 2])
            row = _Row(
                state["columns"][span],
                state["values"][span],
                state["losses"][index],
                state["duals"][index],
            )
            self._cache.setdefault(example, []).append(row)


def _same(a: _Row, b: _Row) -> bool:
    return np.array_equal(a.columns, b.columns) and np.allclose(a.values, b.values, atol=1e-4)


def _packed(rows: list[_Row]) -> dict[str, NDArray[Any]]:
    return {
        "ends": np.cumsum([0, *(len(row.columns) for row in rows)]),
        "columns": np.concatenate([np.empty(0, np.int32), *(row.columns for row in rows)]),
        "values": np.concatenate([np.empty(0, np.float32), *(row.values for row in rows)]),
        "losses": np.array([row.loss for row in rows], np.float64),
        "duals": np.array([row.dual for row in rows], np.float64),
    }


@njit_cached(fastmath={"reassoc", "contract"})
def _ascend(
    ends: Indices,
    columns: Indices,
    values: Floats,
    losses: Floats,
    duals: Floats,
    groups: Indices,
    start: Floats,
    variance: Floats,
    least: Floats,
    cost: float,
    sweeps: int,
) -> tuple[Floats, Floats]:
    """The weights and each row's violation. Updates `duals`.

    An example's duals sum to at most `cost`; the unspent rest is like the dual of a row of zeros,
    here -1. A step moves dual from the example's least violated row to its most violated.
    """
    np.random.seed(0)  # noqa: NPY002  Numba's own generator, which NumPy's never sees.
    free, scratch, violations = start.copy(), np.zeros(len(start)), np.zeros(len(losses))
    for row in range(len(losses)):
        for i in range(ends[row], ends[row + 1]):
            free[columns[i]] += duals[row] * values[i] * variance[columns[i]]
    weights = np.maximum(free, least)
    for _ in range(sweeps):
        widest = 0.0
        for group in np.random.permutation(len(groups) - 1):  # noqa: NPY002
            spare = cost - duals[groups[group] : groups[group + 1]].sum()
            up, down, high, low = -1, -1, 0.0, 0.0 if spare > 1e-9 * cost else 1e30
            for row in range(groups[group], groups[group + 1]):
                violation = losses[row]
                for i in range(ends[row], ends[row + 1]):
                    violation -= weights[columns[i]] * values[i]
                violations[row] = violation
                if violation > high:
                    up, high = row, violation
                if violation < low and duals[row] > 0:
                    down, low = row, violation
            widest = max(widest, high - low)
            if high - low < _SETTLED / 10:
                continue
            moved = ((up, 1.0), (down, -1.0))
            curvature = 1e-12
            for row, sign in moved:
                for i in range(ends[row], ends[row + 1] if row >= 0 else 0):
                    value, column = sign * values[i], columns[i]
                    curvature += value * (value + 2 * scratch[column]) * variance[column]
                    scratch[column] += value
            step = min((high - low) / curvature, duals[down] if down >= 0 else spare)
            for row, sign in moved:
                if row >= 0:
                    duals[row] += sign * step
                    for column in columns[ends[row] : ends[row + 1]]:
                        free[column] += step * scratch[column] * variance[column]
                        weights[column], scratch[column] = max(free[column], least[column]), 0
        if widest < _SETTLED:
            break
    return weights, violations
