"""What is known of a vehicle's size and outline before it is measured."""

import numpy as np

from carfluent_ros.vocabulary import CarType

_SIZES_M = {
    CarType.UNKNOWN: ((4.4, 1.8, 1.55), 0.09),
    CarType.SEDAN: ((4.6, 1.8, 1.45), 0.06),
    CarType.HATCHBACK: ((4.1, 1.75, 1.5), 0.06),
    CarType.SUV: ((4.5, 1.83, 1.66), 0.07),
    CarType.VAN: ((4.9, 1.9, 1.9), 0.12),
    CarType.PICKUP: ((5.3, 1.9, 1.8), 0.09),
    CarType.TRUCK: ((7.0, 2.3, 3.0), 0.2),
    CarType.BUS: ((11.0, 2.5, 3.1), 0.12),
}
"""A usual length, width and height, and the share by which the height varies."""
_SPREADS = np.array([1.4, 0.7, 1.0])
"""Of the three, against the height's. Lanes hold widths close together."""
_CORRELATIONS = np.array([(1, 0.5, 0.2), (0.5, 1, 0.4), (0.2, 0.4, 1)])

_CAR = (
    *((0.3, 0.48, 0.0), (-0.3, 0.48, 0.0)),  # Tyres
    *((0.5, 0.33, 0.2), (-0.5, 0.36, 0.25), (0.48, 0.33, 0.5), (-0.48, 0.36, 0.65)),  # Bumpers
    *((0.36, 0.5, 0.45), (-0.38, 0.5, 0.45)),  # Wings
    *((0.05, 0.33, 1.0), (-0.25, 0.33, 1.0)),  # Roof
)
_LORRY = (
    *((0.35, 0.5, 0.0), (-0.3, 0.5, 0.0)),
    *((0.5, 0.5, 0.12), (-0.5, 0.5, 0.15)),
    *((0.5, 0.5, 0.6), (-0.5, 0.5, 0.6), (0, 0.5, 0.6), (0, 0.5, 1.0)),
    *((0.45, 0.48, 1.0), (-0.5, 0.48, 1.0)),
)
"""Points of the left half's hull, as shares of the size, from the ground under the centre."""

TYPE_INDEX = {kind: index for index, kind in enumerate(_SIZES_M)}
SIZES = np.array([size for size, _ in _SIZES_M.values()])
_SIGMAS = SIZES * _SPREADS * np.array([spread for _, spread in _SIZES_M.values()])[:, None]
SIZE_COVARIANCES = _SIGMAS[:, :, None] * _CORRELATIONS * _SIGMAS[:, None]
HULLS = np.array(
    [
        [(x, side * y, z) for x, y, z in hull for side in (1, -1)]
        for hull in (_LORRY if kind in (CarType.TRUCK, CarType.BUS) else _CAR for kind in _SIZES_M)
    ]
)
