import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from carfluent_ros.errors import InputError
from carfluent_ros.geometry.calibration import FORWARD_ROTATION, Calibration
from carfluent_ros.geometry.lens import Lens

SIZE, FOCAL, CENTRE = (1280, 720), (900.0, 910.0), (630.0, 370.0)
MATRIX = np.array([(FOCAL[0], 0, CENTRE[0]), (0, FOCAL[1], CENTRE[1]), (0, 0, 1)])
LENSES = [
    Lens(SIZE, FOCAL, CENTRE),
    Lens(SIZE, FOCAL, CENTRE, (-0.3, 0.12, 0.001, -0.002, -0.01)),
    Lens(SIZE, FOCAL, CENTRE, (0.4, 0.05, 0.001, 0.0, 0.0, 0.7, 0.1, 0.0)),
    Lens(SIZE, FOCAL, CENTRE, (-0.02, 0.004, -0.001, 0.0001), fisheye=True),
]


@given(st.sampled_from(LENSES), st.floats(0, SIZE[0]), st.floats(0, SIZE[1]))
def test_unprojection_inverts_opencv_projection(lens, x, y):
    ray = lens.unproject(np.array([(x, y)]))
    zero = np.zeros(3)
    project = cv2.fisheye.projectPoints if lens.fisheye else cv2.projectPoints

    opencv_pixel = project(ray[None], zero, zero, MATRIX, np.array(lens.distortion))[0].ravel()

    assert opencv_pixel + 0.5 == pytest.approx([x, y], abs=0.05)
    assert lens.project(7 * ray)[0] == pytest.approx([x, y], abs=0.05)


def test_fisheye_unprojects_beyond_90_degrees():
    lens = Lens(SIZE, (300.0, 300.0), CENTRE, (0.0,) * 4, fisheye=True)
    (ray,) = lens.unproject(np.array([(CENTRE[0] + 0.5 + 300 * np.radians(100), CENTRE[1] + 0.5)]))

    assert np.degrees(np.arctan2(ray[0], ray[2])) == pytest.approx(100)


def test_points_behind_or_far_outside_the_field_of_view_project_to_nan():
    assert np.isnan(LENSES[1].project(np.array([(0, 0, -5.0), (3.0, 0, 1)]))).all()


def test_scaled_lens_gives_the_same_rays():
    pixels = np.array([(100.0, 650.0)])

    assert LENSES[1].rescale((640, 360)).unproject(pixels / 2) == pytest.approx(
        LENSES[1].unproject(pixels), abs=1e-4
    )


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Lens(SIZE, (0, 0), CENTRE), "focal"),
        (lambda: Lens(SIZE, FOCAL, CENTRE, (np.nan,) * 5), "calibrate"),
        (lambda: Lens(SIZE, FOCAL, CENTRE, (0.1,) * 3), "3 distortion"),
        (lambda: LENSES[0].rescale((640, 480)), "1280x720"),
        (lambda: Calibration(LENSES[0], np.eye(3), np.array([0, 0, 1.0])), "optical frame"),
        (lambda: Calibration(LENSES[0], FORWARD_ROTATION, np.zeros(3)), "base_height"),
    ],
)
def test_invalid_calibration_is_rejected(make, cause):
    with pytest.raises(InputError, match=cause):
        make()
