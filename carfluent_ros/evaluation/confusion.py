"""The paper's measure of a classifier of clips."""

from collections.abc import Iterable

import numpy as np

from carfluent_ros.arrays import Indices
from carfluent_ros.evaluation.measure import Measure, mean_share
from carfluent_ros.vocabulary import PAPER_FLUENTS, Fluent


def confusion(answers: Iterable[tuple[Fluent, Fluent | None]]) -> Indices:
    """(16, 17) counts by truth and answer. The last column is for clips that got no answer."""
    columns, counts = (
        [*PAPER_FLUENTS, None],
        np.zeros((len(PAPER_FLUENTS), len(PAPER_FLUENTS) + 1), int),
    )
    for truth, answer in answers:
        counts[columns.index(truth), columns.index(answer)] += 1
    return counts


def mean_precision(counts: Indices) -> Measure:
    """MP: the mean of the diagonal, with each row that has any clip scaled to one."""
    return mean_share(counts.diagonal().tolist(), counts.sum(axis=1).tolist())
