import cv2
import numpy as np
from builders import texture
from hypothesis import given
from hypothesis import strategies as st

from carfluent_ros.imaging.pyramid import PAD_VALUE, Pyramid, select_levels

SIZES = st.tuples(st.integers(1, 500), st.integers(1, 300))
WINDOWS = st.tuples(*[st.floats(-80, 400)] * 2, *[st.floats(3, 700)] * 2)


@given(SIZES, WINDOWS, st.booleans())
def test_a_crop_equals_opencvs_warp_of_the_pyramid_level(image_size, window, has_alpha):
    pixels = texture(np.random.default_rng(0), *image_size)
    image = Pyramid(np.dstack([pixels, pixels[..., 0]]) if has_alpha else pixels)
    x, y, width, height = window
    steps = np.array([width / 40, height / 32])

    crop = image.crop_and_resize(np.array([x, y, x + width, y + height]), (40, 32))

    level = int(select_levels(steps, image_size))
    matrix = np.column_stack([np.diag(steps), steps / 2 + (x, y)]) / 2**level - (0, 0, 0.5)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    source = image.get_level(level)
    expected = cv2.warpAffine(source, matrix, (40, 32), flags=flags, borderValue=PAD_VALUE)
    difference = np.abs(crop.astype(int) - expected)
    assert difference.mean() < 0.8
    assert difference.max() <= 6  # OpenCV places its samples to a 32nd of a pixel.


def test_a_fine_pattern_does_not_alias():
    stripes = np.zeros((512, 512, 3), np.uint8)
    stripes[:, ::2] = 254

    crop = Pyramid(stripes).crop_and_resize(np.array([20.0, 20, 430, 430]), (64, 64))

    assert (crop == 127).all()
