import numpy as np
import pytest
from builders import texture
from hypothesis import given, settings
from hypothesis import strategies as st

from carfluent_ros.imaging.pyramid import Pyramid
from carfluent_ros.scene import Odometry
from carfluent_ros.synth.backdrop import Backdrop
from carfluent_ros.synth.traffic import Act, Camera, in_traffic
from carfluent_ros.tracking.ego import EgoMotionEstimator

NO_CARS = np.empty((0, 4))


@settings(max_examples=8)
@given(st.integers(0, 999))
def test_the_pan_is_that_of_the_camera_that_filmed_a_street(seed):
    rng, times = np.random.default_rng(seed), np.arange(0, 2.5, 0.1)
    drive = in_traffic(rng, times, Act(None, 1, 2))
    camera = Camera.mounted(rng, drive, (640, 360))
    street, estimator = Backdrop(drive, [texture(rng, 300, 300)] * 2, rng), EgoMotionEstimator()

    found = [
        estimator.update(Pyramid(street.draw(camera, i)), t, NO_CARS, None)
        for i, t in enumerate(times)
    ]

    assert [each.is_known for each in found] == [False] + [True] * 24
    pans = np.diff(camera.way.headings) / 0.1 * camera.focal / 640
    assert (
        np.median(np.abs([each.yaw_flow for each in found[1:]] - pans))
        < 0.006 + 0.1 * np.abs(pans).mean()
    )


def test_a_vehicle_that_fills_most_of_the_picture_is_no_background():
    rng, estimator = np.random.default_rng(0), EgoMotionEstimator()
    street, truck = texture(rng, 640, 360), texture(rng, 420, 360)
    for step in range(3):
        image = street.copy()
        image[:, 100 + 6 * step : 520 + 6 * step] = truck
        motion = estimator.update(Pyramid(image), step / 10, np.array([[100.0, 0, 540, 360]]), None)

    assert (motion.is_known, motion.yaw_flow) == (True, pytest.approx(0, abs=0.003))


def test_a_blank_background_says_nothing_but_odometry_does():
    blank, estimator = Pyramid(np.full((360, 640, 3), 90, np.uint8)), EgoMotionEstimator()

    unaided = [estimator.update(blank, step / 10, NO_CARS, None) for step in range(3)][-1]
    aided = estimator.update(blank, 0.3, NO_CARS, Odometry(speed=9, yaw_rate=0.2, focal_length=320))

    assert not unaided.is_known
    assert (aided.is_known, aided.speed, aided.yaw_flow) == (True, 9, pytest.approx(0.1))
