import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from carfluent_ros.ops.kalman import predict_state, update_state


@given(st.integers(0, 999))
def test_each_filter_and_coordinate_equals_opencvs(seed):
    rng = np.random.default_rng(seed)
    mean = rng.normal(size=(2, 3, 4))
    factor, transition = rng.normal(size=(2, 2, 3, 3))
    covariance = factor @ factor.swapaxes(1, 2)
    noise = np.diag(rng.uniform(0.1, 1, 3))
    observation = rng.normal(size=3)
    measured = rng.normal(size=(2, 4))

    predicted = predict_state(mean, covariance, transition, noise)
    new_mean, new_covariance = update_state(*predicted, observation, measured, 0.3)

    for row, coordinate in np.ndindex(2, 4):
        expected = cv2.KalmanFilter(3, 1, 0, cv2.CV_64F)
        expected.statePost = mean[row, :, coordinate, None].copy()
        expected.errorCovPost = covariance[row].copy()
        expected.transitionMatrix = transition[row]
        expected.processNoiseCov = noise
        expected.measurementMatrix = observation[None]
        expected.measurementNoiseCov = np.array([[0.3]])
        expected.predict()
        expected.correct(measured[row, coordinate].reshape(1, 1))
        assert np.allclose(new_mean[row, :, coordinate], expected.statePost[:, 0])
        assert np.allclose(new_covariance[row], expected.errorCovPost)
