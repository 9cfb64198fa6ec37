"""The six-level segmentation hierarchy: Higra's watershed hierarchy by volume, in place of SWA."""

import functools
from typing import Any

import cv2
import higra
import numpy as np

from carfluent_ros.arrays import Image, Indices

SEGMENTS = (160, 96, 56, 32, 16, 8)
"""At each level, or fewer in a plain image: from about a lamp's size to about a body's."""
LEVELS = len(SEGMENTS)


@functools.lru_cache(maxsize=2)
def _grid(shape: tuple[int, ...]) -> Any:
    return higra.get_4_adjacency_graph(shape)


def segment_levels(image: Image) -> Indices:
    """(levels, height, width): each pixel's segment, from 0. A segment lies in one of the next."""
    grid = _grid(image.shape[:2])
    colours = cv2.cvtColor(cv2.GaussianBlur(image, (3, 3), 0), cv2.COLOR_BGR2Lab).reshape(-1, 3)
    one, other = (colours.take(ends, axis=0) for ends in grid.edge_list())
    contrasts = cv2.transform(cv2.absdiff(one, other)[None].astype(np.float32), np.ones((1, 3)))[0]
    # Basins first: the hierarchy over their graph takes a fifth of the time of one over pixels.
    basins = higra.labelisation_watershed(grid, contrasts)
    if basins.max() == 1:
        return np.zeros((LEVELS, *image.shape[:2]), np.int32)
    graph = higra.make_region_adjacency_graph_from_labelisation(grid, basins)
    weights = higra.rag_accumulate_on_edges(graph, higra.Accumulators.mean, contrasts)
    tree, altitudes = higra.watershed_hierarchy_by_volume(graph, weights)
    cuts = higra.HorizontalCutExplorer(tree, altitudes)
    levels = np.empty((LEVELS, graph.num_vertices()), np.int32)
    for level, most in enumerate(SEGMENTS):
        cut = cuts.horizontal_cut_from_num_regions(most, at_least=False)
        nodes = cut.labelisation_leaves(tree, leaf_graph=graph, handle_rag=False)
        levels[level] = np.unique(nodes, return_inverse=True)[1]
    pixels = higra.CptRegionAdjacencyGraph.get_vertex_map(graph)
    return np.reshape(levels.take(pixels, axis=1), (LEVELS, *image.shape[:2]))
