"""The trees' latent SVM, by CCCP, on the And-Or graph's solver.

As in the paper, a car's true parse must score above 1 and every parse of another window below -1,
with levels and small shifts latent. The true parse must also beat every other by its landmarks'
errors: telling cars from streets is too easy to teach where a lamp ends.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from carfluent_ros.arrays import Floats, Mask
from carfluent_ros.learning.segmentation.shapes import Labelled, nearest_cells
from carfluent_ros.learning.svm.solver import Rival, Solver
from carfluent_ros.learning.svm.weights import Block, Layout
from carfluent_ros.learning.watch import Watch
from carfluent_ros.segmentation.evidence import Evidence, Segments, appearance_maps, candidates
from carfluent_ros.segmentation.landmarks import COUNTS, OWNERS
from carfluent_ros.segmentation.programme import ABSENT, Choice, Scores, best_choice
from carfluent_ros.segmentation.segmenter import OutlineFeatures
from carfluent_ros.segmentation.trees import Trees

ROUNDS = 3
_COST, _SWEEPS, _EXAMPLES_PER_UPDATE = 0.002, 15, 400
_LATENT_CELLS, _WRONG_CELLS = 1.0, 3.0
"""A landmark's loss rises from none to one between these distances from its label."""
_FORBIDDEN = -1e6


class TreeTerms:
    """The trees' weights as one vector, and a parse as the vector that they multiply."""

    def __init__(self, start: Trees, *, sac: bool, template_freedom: float) -> None:
        self._start = start
        self.layout = Layout(
            {
                "templates": Block(start.templates, template_freedom),
                "biases": Block(start.biases, 0.5),
                "closeness": Block(start.closeness, 2.0, 0.0),
                "deformation": Block(start.deformation, 0.3, 0.01),
                "sac": Block(start.sac, 2.0 * sac),
                "absence": Block(start.absence, COUNTS),
                "view_bias": Block(start.view_bias, 100.0),
            }
        )

    def trees(self, weights: Floats) -> Trees:
        learned: dict[str, Any] = self.layout.named(weights.astype(np.float32))
        return replace(self._start, **learned)

    def of(self, choice: Choice, found: Evidence, features: Floats) -> Floats:
        vector = self.layout.zeros()
        terms = {name: each[found.view, ...] for name, each in self.layout.named(vector).items()}
        (i,) = np.nonzero(choice.candidates != ABSENT)
        nodes, level, own = found.nodes[i], choice.levels[i], choice.candidates[i]
        theirs, (x, y) = choice.candidates[found.parents[i]], found.cells[i, own].T
        terms["templates"][nodes], terms["biases"][nodes] = features[:, y, x].T, 1
        terms["closeness"][nodes] = found.closeness[i, level, own]
        terms["deformation"][nodes] = -found.strain[i, own, theirs]
        terms["sac"][nodes] = found.sac[i, level, own, theirs]
        terms["absence"][OWNERS[found.nodes[choice.candidates == ABSENT]]] = 1
        terms["view_bias"][...] = 1
        return vector


def learn_trees(
    terms: TreeTerms, windows: Sequence[Labelled], features: OutlineFeatures, watch: Watch
) -> Trees:
    solver = Solver(terms.layout, _COST)
    for done in range(ROUNDS):
        order = np.random.default_rng(done).permutation(len(windows)).tolist()
        trees = terms.trees(solver.weights)
        for count, index in enumerate(watch(order, f"trees, round {done + 1}"), start=1):
            window = windows[index]
            solver.add(index, *constraints(terms, trees, window, features(window.crop)[0]))
            if count % _EXAMPLES_PER_UPDATE == 0 or count == len(order):
                solver.solve(_SWEEPS)
                trees = terms.trees(solver.weights)
    return terms.trees(solver.weights)


def constraints(
    terms: TreeTerms, trees: Trees, window: Labelled, features: Floats
) -> tuple[Floats, list[Rival]]:
    """The true terms, and the rivals that they must beat. No car at all has no terms."""
    maps, nothing = appearance_maps(trees, window.view, features), terms.layout.zeros()
    cells, segments = candidates(trees, window.view, maps), Segments(window.crop)
    if window.cells is None:
        found = Evidence.gather(trees, window.view, maps, cells, segments)
        return nothing, [(terms.of(best_choice(found.scores(trees)), found, features), 1.0)]
    labelled = window.cells[trees.nodes(window.view)]
    cells = np.concatenate([cells, nearest_cells(labelled)[:, None]], axis=1)
    found = Evidence.gather(trees, window.view, maps, cells, segments)
    scores, present = found.scores(trees), np.isfinite(labelled[:, 0])
    errors = np.linalg.norm(cells - labelled[:, None], axis=-1)
    losses = np.nan_to_num(np.interp(errors, [_LATENT_CELLS, _WRONG_CELLS], [0, 1]), nan=1)
    losses[present, -1] = 0
    missing = present * COUNTS[OWNERS[found.nodes]]
    true = best_choice(_augmented(scores, _FORBIDDEN * (losses > 0), _FORBIDDEN * present))
    rival = best_choice(_augmented(scores, losses, missing))
    loss = np.where(
        rival.candidates == ABSENT, present, losses[np.arange(len(cells)), rival.candidates]
    )
    rivals = [(terms.of(rival, found, features), float(loss.sum())), (nothing, 1.0)]
    return terms.of(true, found, features), rivals


def _augmented(scores: Scores, by_candidate: Floats, by_absence: Floats | Mask) -> Scores:
    unary = scores.unary + by_candidate[:, None]
    return replace(scores, unary=unary, absence=scores.absence + by_absence)
