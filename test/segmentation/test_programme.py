import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from carfluent_ros.segmentation.programme import ABSENT, Scores, best_choice

LEVELS, CANDIDATES = 2, 2


def total(scores, outline_of, levels, candidates):
    """`levels` are by outline, and None for one that is absent."""
    result = 0.0
    for i, own in enumerate(candidates):
        level = levels[outline_of[i]]
        if level is None:
            result += scores.absence[i] * scores.firsts[i]
        else:
            result += scores.unary[i, level, own]
            result += scores.pairwise[i, level, own, candidates[scores.parents[i]]] if i else 0
    return result


@given(st.lists(st.integers(1, 3), min_size=1, max_size=3), st.integers(0, 2**32))
def test_it_finds_what_brute_force_finds(sizes, seed):
    rng, count = np.random.default_rng(seed), sum(sizes)
    outline_of = np.repeat(np.arange(len(sizes)), sizes)
    firsts = np.diff(outline_of, prepend=-1) > 0
    parents = np.where(firsts, rng.integers(sizes[0], size=count), np.arange(count) - 1)
    scores = Scores(
        parents,
        firsts,
        rng.normal(size=(count, LEVELS, CANDIDATES)),
        rng.normal(size=(count, LEVELS, CANDIDATES, CANDIDATES)),
        rng.normal(2, 2, count),
    )
    every_level = itertools.product(range(LEVELS), *[[None, *range(LEVELS)]] * (len(sizes) - 1))
    every = itertools.product(every_level, itertools.product(range(CANDIDATES), repeat=count))

    choice = best_choice(scores)

    levels = [None if each == ABSENT else each for each in choice.levels[firsts]]
    assert choice.score == pytest.approx(max(total(scores, outline_of, *each) for each in every))
    assert choice.score == pytest.approx(total(scores, outline_of, levels, choice.candidates))
    assert np.array_equal(choice.levels, choice.levels[firsts][outline_of])
