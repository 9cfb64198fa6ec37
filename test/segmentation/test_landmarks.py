import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from carfluent_ros.segmentation.landmarks import LABELS, SPANS, landmarks_of, outline_of
from carfluent_ros.segmentation.painting import polygon_labels
from carfluent_ros.vocabulary import OUTLINES, Outline


def code(outline):
    return OUTLINES.index(outline) + 1


@given(st.integers(0, 20), st.integers(0, 20), st.integers(2, 40), st.integers(2, 40))
def test_a_rectangles_landmarks_are_its_corners_clockwise_from_the_top_left(x, y, width, height):
    region = np.zeros((60, 60), bool)
    region[y : y + height, x : x + width] = True

    corners = [[x, y], [x + width, y], [x + width, y + height], [x, y + height]]
    assert np.allclose(outline_of(region, 8)[::2], corners)


def test_the_polygons_of_a_masks_landmarks_give_the_mask_back():
    codes = np.zeros((192, 288), np.uint8)
    codes[80:150, 20:270] = codes[30:80, 80:220] = code(Outline.BODY)
    codes[40:75, 90:148] = codes[40:75, 152:210] = code(Outline.SIDE_WINDOWS)
    codes[90:105, 20:45] = code(Outline.HEADLIGHT_LEFT)
    cv2.circle(codes, (70, 145), 28, code(Outline.WHEEL_FRONT_LEFT), cv2.FILLED)
    codes[0, 0] = code(Outline.PLATE)

    points = landmarks_of(codes)

    present = {name: points[s] for name, s in SPANS.items() if np.isfinite(points[s]).all()}
    assert list(present) == ["body", "wheel_front_left", "side_windows", "headlight_left"]
    painted = polygon_labels({name: p / (288, 192) for name, p in present.items()}, (288, 192))
    for label in range(1, 5):
        true, found = LABELS[codes] == label, painted == label
        assert (true & found).sum() / (true | found).sum() > 0.87
