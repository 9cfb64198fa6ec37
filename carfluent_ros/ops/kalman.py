"""A batched linear Kalman filter.

Each of N filters has S state variables for each of K coordinates. The coordinates are independent
and share their model, so `mean` is (N, S, K) and one `covariance` (N, S, S) serves all K.
"""

from carfluent_ros.arrays import Floats


def predict_state(
    mean: Floats, covariance: Floats, transition: Floats, noise: Floats | float
) -> tuple[Floats, Floats]:
    """Apply `transition` (..., S, S), and add the process `noise` (..., S, S)."""
    return transition @ mean, transition @ covariance @ transition.swapaxes(-1, -2) + noise


def update_state(
    mean: Floats, covariance: Floats, observation: Floats, measured: Floats, variance: float
) -> tuple[Floats, Floats]:
    """Fuse `measured` (N, K), which is `observation` (S,) times the state, plus noise."""
    cross_covariance = covariance @ observation
    gain = (cross_covariance / (cross_covariance @ observation + variance)[:, None])[:, :, None]
    innovation = measured - observation @ mean
    return mean + gain * innovation[:, None], covariance - gain * cross_covariance[:, None]
