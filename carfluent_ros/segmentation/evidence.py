"""What a crop shows at each landmark's few candidate places, and the scores that follow."""

import functools
from dataclasses import dataclass

import cv2
import numpy as np

from carfluent_ros.aog.crop import CELL_PX
from carfluent_ros.arrays import Floats, Image, Indices, Mask
from carfluent_ros.ops.jit import njit_cached
from carfluent_ros.segmentation.appearance import Appearance
from carfluent_ros.segmentation.hierarchy import LEVELS, segment_levels
from carfluent_ros.segmentation.landmarks import FIRSTS, GRID_SIZE, OWNERS
from carfluent_ros.segmentation.pairs import NO_SEGMENT, nearest_boundary
from carfluent_ros.segmentation.placement import compute_distance_transform, find_best_cells
from carfluent_ros.segmentation.programme import Scores
from carfluent_ros.segmentation.trees import SAC_TERMS, Trees

CANDIDATES = 6
_SHIFT = np.array([14, 10], np.float32)
"""The cells that an outline may move as a whole while candidates are sought."""
_PRIOR_SHARE = 0.5
"""Of a Gaussian's log density. Cut-off and hidden cars give the places long tails."""
_SEGMENTED_PX = 2
"""A pixel of the hierarchy, in the crop's."""
_REACH_PX = 4
"""In its pixels: a boundary that is farther away counts as not near at all."""


class Segments:
    """A crop's hierarchy, which all views share."""

    def __init__(self, crop: Image) -> None:
        zoom = 1 / _SEGMENTED_PX
        self._image = cv2.resize(crop, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        self.levels = segment_levels(self._image)

    @functools.cached_property
    def distances(self) -> list[Floats]:
        appearance = Appearance(self._image)
        return [appearance.distances(level) for level in self.levels]


def appearance_maps(trees: Trees, view: int, features: Floats) -> Floats:
    """(n, h, w): each landmark's template and bias at every cell."""
    nodes = trees.nodes(view)
    maps = trees.templates[view, nodes] @ features.reshape(len(features), -1)
    maps += trees.biases[view, nodes, None]
    return np.asarray(maps.reshape(-1, *GRID_SIZE[::-1]))


def candidates(trees: Trees, view: int, maps: Floats) -> Indices:
    """(n, K, 2): each landmark's best cells, once its outline lies best as a star of parts.

    The And-Or graph places its parts in the same way. SAC depends on both ends of an edge, so no
    distance transform can find the tree's best over all cells.
    """
    nodes = trees.nodes(view)
    anchors = trees.anchors[view, nodes]
    stiffness = _PRIOR_SHARE / (2 * trees.spread[view, nodes] ** 2)
    width, height = (_SHIFT + 1).astype(int).tolist()
    # Every second cell is near enough for this, and takes a tenth of the time.
    rows = np.maximum(maps[:, ::2], maps[:, 1::2])
    coarse = np.maximum(rows[..., ::2], rows[..., 1::2])
    placed = compute_distance_transform(
        coarse, (anchors - _SHIFT - 0.5) / 2, 4 * stiffness, (width, height)
    )
    outlines, starts, owners = np.unique(OWNERS[nodes], return_index=True, return_inverse=True)
    shifts = (2 * np.mgrid[:width, :height].T.reshape(-1, 2) - _SHIFT).astype(np.float32)
    straying = (_PRIOR_SHARE / (2 * trees.drift[view, outlines] ** 2)) @ (shifts**2).T
    totals = np.add.reduceat(placed.reshape(len(nodes), -1), starts) - straying
    moved = anchors + shifts[totals.argmax(axis=1)][owners]
    return find_best_cells(maps, moved, stiffness, CANDIDATES)


@dataclass(frozen=True)
class Evidence:
    """For the n landmarks of a view's tree, with K candidates each."""

    view: int
    nodes: Indices
    parents: Indices
    """As places in `nodes`."""
    firsts: Mask
    cells: Indices
    """(n, K, 2)"""
    appearance: Floats
    """(n, K)"""
    closeness: Floats
    """(n, levels, K): one less the distance to a boundary."""
    strain: Floats
    """(n, K, K, 2): the absolute differences from the mean offset to the parent's candidates."""
    sac: Floats
    """(n, levels, K, K, 8)"""

    @classmethod
    def gather(
        cls, trees: Trees, view: int, maps: Floats, cells: Indices, segments: Segments
    ) -> "Evidence":
        nodes, (count, width, _) = trees.nodes(view), cells.shape
        parents, firsts = np.searchsorted(nodes, trees.parents[view, nodes]), np.isin(nodes, FIRSTS)
        steps = cells[:, :, None] - cells[parents, None] - trees.offsets[view, nodes, None, None]
        steps[0] = 0
        pixels = ((cells.reshape(-1, 2) + 0.5) * CELL_PX / _SEGMENTED_PX).astype(np.int64)
        closeness = np.empty((count, LEVELS, width), np.float32)
        sac = np.zeros((count, LEVELS, width, width, SAC_TERMS), np.float32)
        for level, plane in enumerate(segments.levels):
            distances, pairs = nearest_boundary(plane, pixels)
            closeness[:, level] = 1 - np.minimum(distances / _REACH_PX, 1).reshape(count, width)
            pairs = pairs.reshape(count, width, 2)
            _consistency(pairs, parents, firsts, segments.distances[level], sac[:, level])
        appearance = maps[np.arange(count)[:, None], cells[..., 1], cells[..., 0]]
        strain = np.abs(steps, dtype=np.float32)
        return cls(view, nodes, parents, firsts, cells, appearance, closeness, strain, sac)

    def scores(self, trees: Trees) -> Scores:
        own = self.view, self.nodes
        unary = self.appearance[:, None] + trees.closeness[own][:, None, None] * self.closeness
        unary[0] += trees.view_bias[self.view]
        consistency = self.sac.reshape(len(unary), -1, SAC_TERMS) @ trees.sac[own][..., None]
        strain = np.einsum("nkjd,nd->nkj", self.strain, trees.deformation[own])
        pairwise = consistency.reshape(self.sac.shape[:-1]) - strain[:, None]
        absence = trees.absence[self.view, OWNERS[self.nodes]]
        return Scores(self.parents, self.firsts, unary, pairwise, absence)


@njit_cached()
def _consistency(
    pairs: Indices, parents: Indices, firsts: Mask, distances: Floats, terms: Floats
) -> None:
    for i, own, theirs in np.ndindex(terms.shape[:3]):
        ours, parent = pairs[i, own], pairs[parents[i], theirs]
        if not firsts[i] and ours[0] != NO_SEGMENT and parent[0] != NO_SEGMENT:
            for a, b, kind in np.ndindex(2, 2, 2):
                terms[i, own, theirs, 4 * a + 2 * b + kind] = distances[ours[a], parent[b], kind]


def refined(maps: Floats, cells: Indices) -> Floats:
    """Cells (n, 2), each moved to the top of a parabola through its neighbours' scores."""
    rows, (x, y) = np.arange(len(cells))[:, None], cells.T[..., None] + np.arange(-1, 2)
    x, y = x.clip(0, GRID_SIZE[0] - 1), y.clip(0, GRID_SIZE[1] - 1)
    before, here, after = np.stack([maps[rows, y[:, 1:2], x], maps[rows, y, x[:, 1:2]]]).T
    bend = np.maximum(2 * here - before - after, 1e-3)
    return np.asarray(cells + np.clip((after - before) / (2 * bend), -0.5, 0.5))
