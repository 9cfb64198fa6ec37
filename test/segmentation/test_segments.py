"""The hierarchy, its ordered pairs and their appearance."""

import itertools

import numpy as np
import pytest
from builders import texture

from carfluent_ros.segmentation.appearance import Appearance
from carfluent_ros.segmentation.hierarchy import SEGMENTS, segment_levels
from carfluent_ros.segmentation.pairs import NO_SEGMENT, ORDER, RING, nearest_boundary

Y, X = np.mgrid[:21, :21] - 10


def test_the_table_has_32_patterns_whose_half_turns_have_the_opposite_order():
    patterns = np.flatnonzero(ORDER)

    assert len(patterns) == 32
    assert all(ORDER[(each << 4 | each >> 4) & 255] == -ORDER[each] for each in patterns)


@pytest.mark.parametrize("normal", RING.tolist())
def test_a_pair_has_one_order_on_both_sides_of_a_straight_boundary_and_far_from_it(normal):
    segments = np.where(X * normal[0] + Y * normal[1] >= 0, 7, 3)
    points = np.argwhere(np.hypot(X, Y) < 6)

    _, pairs = nearest_boundary(segments, points)
    _, swapped = nearest_boundary(10 - segments, points)

    assert np.unique(pairs, axis=0).tolist() in ([[3, 7]], [[7, 3]])
    assert np.array_equal(swapped, 10 - pairs)


def test_distances_are_to_the_boundary_and_a_thin_line_or_a_plain_image_has_no_pair():
    points = np.array([[10, 10], [9, 10], [5, 10]])

    assert nearest_boundary((X >= 0).astype(int), points)[0].tolist() == [0, 0, 4]
    assert (nearest_boundary((X == 0).astype(int), points[:1])[1] == NO_SEGMENT).all()
    assert (nearest_boundary(0 * X, points)[1] == NO_SEGMENT).all()


def test_levels_are_nested_and_the_last_keeps_a_strong_edge():
    image = texture(np.random.default_rng(0), 144, 96) // 4
    image[30:70, 40:100] += 150

    levels = segment_levels(image)

    assert [len(np.unique(each)) for each in levels] == [each.max() + 1 for each in levels]
    assert all(most / 2 < each.max() < most for each, most in zip(levels, SEGMENTS, strict=True))
    for fine, coarse in itertools.pairwise(levels):
        assert len(np.unique(fine * 1000 + coarse)) == fine.max() + 1
    assert not set(levels[-1, 33:67, 43:97].flat) & set(levels[-1, :27].flat)
    assert not segment_levels(np.zeros_like(image)).any()


def test_colour_and_texture_are_told_apart_separately():
    image, segments = np.zeros((8, 32, 3), np.uint8), np.tile(np.arange(32) // 8, (8, 1))
    image[:] = 40, 40, 200
    image[:, 16:24] = 200, 40, 40
    image[::2, 24:] //= 2

    colour, pattern = np.moveaxis(Appearance(image).distances(segments)[0], -1, 0)

    assert colour == pytest.approx([0, 0, 1, 0])
    assert pattern[1] == 0 < pattern[2] < pattern[3] <= 1


def test_cooccurrence_measures_agree_with_their_definitions():
    image = np.random.default_rng(0).integers(256, size=(12, 12, 3), dtype=np.uint8)
    greys = image[..., 1] // 32
    counts = np.histogram2d(greys[:-1].ravel(), greys[1:].ravel(), np.arange(9))[0]
    p, (i, j) = (counts + counts.T) / (2 * counts.sum()), np.mgrid[:8, :8]
    mean = (p * i).sum()
    variance = (p * (i - mean) ** 2).sum()

    measures = Appearance(image).textures(np.zeros((12, 12), np.int32))[0, 2, 1]

    assert measures == pytest.approx(
        [
            mean / 7,
            4 * variance / 49,
            (p * (i - j) ** 2).sum() / 49,
            (p * abs(i - j)).sum() / 7,
            (p / (1 + (i - j) ** 2)).sum(),
            (p**2).sum(),
            -(p[p > 0] * np.log(p[p > 0])).sum() / np.log(64),
            (1 + (p * (i - mean) * (j - mean)).sum() / variance) / 2,
        ],
        rel=1e-3,
    )
