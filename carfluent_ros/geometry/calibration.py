"""A camera's intrinsics and its extrinsics in the road frame."""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from carfluent_ros.arrays import Floats
from carfluent_ros.errors import InputError
from carfluent_ros.geometry.lens import Lens

FORWARD_ROTATION = np.array([(0, 0, 1), (-1, 0, 0), (0, -1, 0)], float)
"""The rotation from the optical frame to the road frame of a level, forward-facing camera."""
_DEFAULT_HEIGHT_M = 1.4
_MIN_HEIGHT_M = 0.05
_MIN_TILT_COSINE = 0.5
"""Of the angle between the optical frame's y axis and the road frame's negative z axis."""


@dataclass(frozen=True, eq=False)
class Calibration:
    lens: Lens
    rotation: Floats
    """(3, 3): from the optical frame to the road frame."""
    position: Floats
    """(3,): the camera in the road frame, so z is its height above the ground."""
    has_extrinsics: bool = True
    """False if the extrinsics are defaults. Range from the ground plane is then unreliable."""

    def __post_init__(self) -> None:
        shapes = np.shape(self.rotation), np.shape(self.position)
        if shapes != ((3, 3), (3,)) or not all(
            map(np.isfinite, itertools.chain(self.rotation.flat, self.position))
        ):
            raise InputError(
                f"the camera's rotation and position must be finite, of shapes (3, 3) and (3,); "
                f"their shapes are {shapes[0]} and {shapes[1]}"
            )
        if -self.rotation[2, 1] < _MIN_TILT_COSINE:
            raise InputError(
                "the y axis of the camera's frame is more than 60° from straight down; "
                "use its optical frame (z forward, y down)"
            )
        if self.position[2] < _MIN_HEIGHT_M:
            raise InputError(
                f"the camera is {self.position[2]:.2f} m above the road, less than "
                f"{_MIN_HEIGHT_M} m; correct its position, or base_height"
            )

    @classmethod
    def level(cls, lens: Lens, height: float | None = None) -> "Calibration":
        """Create a level, forward-facing camera `height` metres above the road (default 1.4)."""
        position = np.array([0, 0, _DEFAULT_HEIGHT_M if height is None else height], float)
        return cls(lens, FORWARD_ROTATION, position, has_extrinsics=height is not None)

    def rescale(self, size: tuple[int, int]) -> "Calibration":
        """Return the calibration for the same field of view at `size` (width, height)."""
        return self if size == self.lens.size else replace(self, lens=self.lens.rescale(size))

    def unproject(self, pixels: Floats) -> Floats:
        """Unproject `pixels` (n, 2) to unit vectors (n, 3) in the road frame."""
        return self.lens.unproject(pixels) @ self.rotation.T

    def project(self, points: Floats) -> Floats:
        """Project road-frame `points` (n, 3) to pixels (n, 2); NaN behind the camera."""
        return self.lens.project((points - self.position) @ self.rotation)
