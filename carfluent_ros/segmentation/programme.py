"""Dynamic programming over a landmark tree: each landmark's place, and each outline's level."""

from dataclasses import dataclass

import numpy as np

from carfluent_ros.arrays import Floats, Indices, Mask
from carfluent_ros.ops.jit import njit_cached

ABSENT = -1


@dataclass(frozen=True)
class Scores:
    """A tree of n landmarks with K candidates each, in which parents precede their children.

    The landmarks of an outline share a level. Other outlines hang from the root's alone, and may
    be absent.
    """

    parents: Indices
    """(n,); the root's is ignored."""
    firsts: Mask
    """(n,): whether a landmark is its outline's first."""
    unary: Floats
    """(n, levels, K)"""
    pairwise: Floats
    """(n, levels, K, K): of a landmark's level and candidate, and its parent's candidate."""
    absence: Floats
    """(n,): at an outline's first landmark, what it scores in place of all its terms."""


@dataclass(frozen=True)
class Choice:
    score: float
    levels: Indices
    candidates: Indices
    """(n,) both, or `ABSENT`."""


def best_choice(scores: Scores) -> Choice:
    """Exact."""
    terms = (each.astype(np.float64) for each in (scores.unary, scores.pairwise, scores.absence))
    return Choice(*_solve(scores.parents, scores.firsts, *terms))


@njit_cached()
def _solve(
    parents: Indices, firsts: Mask, below: Floats, pairwise: Floats, absence: Floats
) -> tuple[float, Indices, Indices]:
    """`below` starts as the unaries, and gathers the best of each landmark's subtree."""
    count, depth, width = below.shape
    best = np.empty((count, depth, width, 2), np.int64)
    """By the parent's level and candidate: the landmark's own."""
    for i in range(count - 1, 0, -1):
        for level, theirs in np.ndindex(depth, width):
            top, state = absence[i] if firsts[i] else -np.inf, (ABSENT, ABSENT)
            for own in range(0 if firsts[i] else level, depth if firsts[i] else level + 1):
                for candidate in range(width):
                    score = below[i, own, candidate] + pairwise[i, own, candidate, theirs]
                    if score > top:
                        top, state = score, (own, candidate)
            below[parents[i], level, theirs] += top
            best[i, level, theirs, 0], best[i, level, theirs, 1] = state
    levels, candidates = np.full(count, ABSENT), np.full(count, ABSENT)
    levels[0], candidates[0] = divmod(below[0].argmax(), width)
    for i in range(1, count):
        if levels[parents[i]] != ABSENT:
            levels[i], candidates[i] = best[i, levels[parents[i]], candidates[parents[i]]]
    return below[0].max(), levels, candidates
