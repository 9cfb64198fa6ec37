"""The trees before the SVM: their edges, mean shapes and first weights, from labelled landmarks."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from carfluent_ros.arrays import Floats, Image
from carfluent_ros.errors import InputError
from carfluent_ros.segmentation.landmarks import COUNTS, GRID_SIZE, OWNERS, SPANS
from carfluent_ros.segmentation.trees import SAC_TERMS, Trees
from carfluent_ros.vocabulary import OUTLINES, VIEWS, Outline

_LEAST_SHARE = 0.02
"""Of a view's cars that must show an outline, for it to be in that view's tree."""
_LEAST_CELLS = 0.5
"""Added to every measured deviation."""
_DEFORMATION_SHARE = 0.3
"""Of a Laplace distribution's log density, since neighbours' templates already agree."""
_ABSENT_LOG_ODDS = -4.0
"""A landmark's: its best cell holds only a part of its chance of being there at all."""
_RIDGE, _LDA_SHARE = 0.05, 0.15


@dataclass(frozen=True)
class Labelled:
    crop: Image
    view: int
    cells: Floats | None
    """(landmarks, 2), NaN where absent. None for a window without a car."""


def first_trees(cars: Sequence[Labelled], templates: Floats, biases: Floats) -> Trees:
    """`templates` and `biases` are for each view, or for all alike."""
    shapes = []
    for index, view in enumerate(VIEWS):
        own = [car.cells for car in cars if car.view == index and car.cells is not None]
        if not own:
            raise InputError(f"no car is seen from the {view}; add renders from `carfluent synth`")
        shapes.append(_shape(np.array(own)))
    every = len(VIEWS), len(OWNERS)
    measured: dict[str, Any] = {n: np.array([shape[n] for shape in shapes]) for n in shapes[0]}
    return Trees(
        **measured,
        templates=np.broadcast_to(templates, (*every, templates.shape[-1])).astype(np.float32),
        biases=np.broadcast_to(biases, every).astype(np.float32),
        closeness=np.zeros(every, np.float32),
        sac=np.zeros((*every, SAC_TERMS), np.float32),
        absence=np.tile(_ABSENT_LOG_ODDS * COUNTS, (len(VIEWS), 1)).astype(np.float32),
        view_bias=np.zeros(len(VIEWS), np.float32),
    )


def _shape(cells: Floats) -> dict[str, NDArray[Any]]:
    """An outline is a chain, which hangs from the body's landmark that it follows best."""
    parents = np.full(len(OWNERS), -1)
    anchors, offsets, deformation = np.zeros((3, len(OWNERS), 2), np.float32)
    spread, drift = np.ones_like(anchors), np.ones((len(OUTLINES), 2), np.float32)
    for index, span in enumerate(SPANS.values()):
        cars = cells[np.isfinite(cells[:, span.start, 0])]
        if len(cars) < _LEAST_SHARE * len(cells):
            continue
        own = cars[:, span]
        to_body = own[:, :1] - cars[:, SPANS[Outline.BODY]]
        parents[span] = np.arange(span.start, span.stop) - 1
        parents[span.start] = to_body.var(axis=0).sum(axis=-1).argmin()
        steps = own - cars[:, parents[span]]
        anchors[span], offsets[span] = own.mean(axis=0), steps.mean(axis=0)
        strain = np.abs(steps - offsets[span]).mean(axis=0) + _LEAST_CELLS
        deformation[span] = _DEFORMATION_SHARE / strain
        shifts = (own - anchors[span]).mean(axis=1, keepdims=True)
        drift[index] = shifts[:, 0].std(axis=0) + _LEAST_CELLS
        spread[span] = (own - shifts).std(axis=0) + _LEAST_CELLS
    return {
        "parents": parents,
        "anchors": anchors,
        "offsets": offsets,
        "deformation": deformation,
        "spread": spread,
        "drift": drift,
    }


def nearest_cells(cells: Floats) -> Floats:
    """As whole numbers, with any for an absent landmark."""
    return np.asarray(np.nan_to_num(cells).round().clip(0, np.subtract(GRID_SIZE, 1)), np.int64)


def discriminants(seen: Iterable[tuple[Labelled, Floats]]) -> tuple[Floats, Floats]:
    """Templates and biases for features that come with none: each landmark against any cell."""
    sums: Floats | float = 0.0
    counts, samples = np.zeros((len(VIEWS), len(OWNERS), 1)), []
    for car, features in seen:
        samples.append(features[:, 3::16, 5::16].reshape(len(features), -1).T.copy())
        if car.cells is not None:
            x, y = nearest_cells(car.cells).T
            present = (np.arange(len(VIEWS)) == car.view)[:, None, None] & np.isfinite(
                car.cells[:, :1]
            )
            sums, counts = sums + present * features[:, y, x].T, counts + present
    anywhere = np.concatenate(samples)
    mean, covariance = anywhere.mean(axis=0), np.cov(anywhere.T)
    means = (sums + mean) / (counts + 1)
    ridge = _RIDGE * covariance.diagonal().mean() * np.eye(len(mean))
    templates = _LDA_SHARE * (means - mean) @ np.linalg.inv(covariance + ridge)
    return templates, _ABSENT_LOG_ODDS - (templates * (means + mean) / 2).sum(axis=-1)
