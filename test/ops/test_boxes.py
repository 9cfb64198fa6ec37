import cv2
import numpy as np
import pytest

from carfluent_ros.ops import boxes


@pytest.mark.parametrize("seed", range(10))
def test_nms_keeps_the_same_indices_as_opencv(seed):
    rng = np.random.default_rng(seed)
    corners = boxes.from_centres(
        rng.uniform(0, 100, (20 * seed, 2)), rng.uniform(5, 60, (20 * seed, 2))
    )
    scores = rng.uniform(0.1, 1, len(corners))
    rectangles = np.hstack([corners[:, :2], boxes.get_sizes(corners)])

    expected = list(cv2.dnn.NMSBoxes(rectangles.tolist(), scores.tolist(), 0.0, 0.4))

    assert boxes.nms(corners, scores, 0.4).tolist() == expected
    assert boxes.nms(corners, scores - 5, 0.4, 7).tolist() == expected[:7]
