import numpy as np

from carfluent_ros.classifier.tps import PartSample, compute_tps


def test_tps_holds_status_transition_and_velocity_without_the_ego_yaw():
    previous = PartSample(0.0, np.zeros(10, int), np.zeros((10, 2)), 50.0, 100.0, np.ones(4))
    positions = np.tile([10.0, 0], (10, 1))
    positions[2, 0] -= 5
    intensities = np.array([1, 1, 1.5, 1])
    current = PartSample(0.1, np.eye(10, dtype=int)[2], positions, 50.0, 100.0, intensities)

    statuses, transitions, velocities, lamps = np.split(
        compute_tps(previous, current), [30, 120, 140]
    )

    assert statuses.reshape(10, 3)[2].tolist() == [0, 1, 0]
    assert transitions.reshape(10, 3, 3)[2, 0, 1] == transitions.reshape(10, 3, 3)[3, 0, 0] == 1
    assert np.flatnonzero(np.abs(velocities) > 1e-9).tolist() == [4]
    assert lamps.tolist() == [0, 0, 0.5, 0]
