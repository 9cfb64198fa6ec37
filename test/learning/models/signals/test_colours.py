import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

torch = pytest.importorskip("torch")

from carfluent_ros.learning.models.signals.cells import INNER_COLUMNS, INNER_ROWS
from carfluent_ros.learning.models.signals.colours import compute_cell_colours


@given(st.integers(0, 10**6))
def test_cell_colours_equal_opencv_filters(seed):
    patch = np.random.default_rng(seed).integers(0, 256, (64, 64, 3), np.uint8)
    blue, green, red = cv2.split(np.ceil(cv2.blur(patch.astype(np.float32), (2, 2))))
    chroma = np.maximum([np.minimum(red, green) - blue, red - blue], 0)
    yellow, redness = (cv2.dilate(plane, np.ones((7, 7)))[2::4, 2::4] for plane in chroma)
    glow, colour = (
        np.rint(cv2.resize(image, (16, 16), interpolation=cv2.INTER_AREA))
        for image in (np.rint(chroma[1] * red / 255), patch.astype(np.float32))
    )

    colours = compute_cell_colours(torch.from_numpy(patch)[None])

    expected_inner = np.array([yellow, redness, glow])[:, INNER_ROWS, INNER_COLUMNS].reshape(3, -1)
    assert np.array_equal(colours.chroma[0], expected_inner[:2])
    assert np.array_equal(colours.glow[0], expected_inner[2:])
    assert np.array_equal(colours.brightness.ravel(), colour[..., 1:].sum(axis=2).ravel())
    assert np.array_equal(colours.blue.ravel(), colour[..., 0].ravel())
    assert colours.log_exposure.item() == pytest.approx(np.log(patch[..., 0].mean() + 10))


def test_only_a_monochrome_patch_has_no_colour():
    grey = np.random.default_rng(0).integers(0, 250, (64, 64, 1), np.uint8).repeat(3, axis=2)
    tinted = grey + np.array([1, 0, 0], np.uint8)

    colours = compute_cell_colours(torch.from_numpy(np.array([grey, tinted])))

    assert colours.has_colour.ravel().tolist() == [0, 1]
