import cv2
import numpy as np
import pytest
from builders import texture
from hypothesis import given
from hypothesis import strategies as st

torch = pytest.importorskip("torch")

from carfluent_ros.imaging.patches import crop_patch
from carfluent_ros.imaging.pyramid import Pyramid
from carfluent_ros.learning.models.dense_flow import compute_dense_flow
from carfluent_ros.learning.models.patch_flow import estimate_patch_motion
from carfluent_ros.ops import boxes

SCENE = texture(np.random.default_rng(0), 400, 300)
BOX = np.array([150.0, 110.0, 250.0, 190.0])


def track_box(image, next_image):
    patches = (
        torch.tensor(crop_patch(Pyramid(pixels), BOX))[None] for pixels in (image, next_image)
    )
    box, is_valid = estimate_patch_motion(*patches)
    return boxes.denormalize(box[0].numpy(), BOX) if is_valid else None


def move_scene(dx, dy, scale=1.0):
    warp = cv2.getRotationMatrix2D((199.5, 149.5), 0, scale)
    warp[:, 2] += (dx, dy)
    return cv2.warpAffine(SCENE, warp, (400, 300))


@given(st.floats(-7, 7), st.floats(-5, 5), st.floats(0.95, 1.05))
def test_patch_motion_recovers_shift_and_scale(dx, dy, scale):
    expected = boxes.from_centres(
        boxes.get_centres(BOX) + np.array([dx, dy]), boxes.get_sizes(BOX) * scale
    )

    assert np.abs(track_box(SCENE, move_scene(dx, dy, scale)) - expected).max() < 1.5


def test_a_static_occluder_and_a_change_of_exposure_do_not_bias_the_motion():
    moved = move_scene(6, 0)
    moved[:, :180] = SCENE[:, :180]

    assert np.abs(track_box(SCENE, cv2.add(moved, (25,) * 3)) - BOX - (6, 0, 6, 0)).max() < 1


def test_a_blank_patch_is_lost():
    assert track_box(0 * SCENE, 0 * SCENE) is None


def test_dense_flow_is_in_cells_is_local_and_points_into_the_other_crop():
    crop = SCENE[20:148, 20:180]
    other = crop.copy()
    other[:, :80] = SCENE[20:148, 16:96]

    flow = compute_dense_flow(torch.tensor(crop)[None], torch.tensor(other)[None])[0].numpy()

    assert np.allclose(np.median(flow[:, :16], axis=(0, 1)), (1, 0), atol=0.1)
    assert np.allclose(np.median(flow[:, 24:], axis=(0, 1)), (0, 0), atol=0.1)
