"""Where a camera sits, and how the road frame lies in the frame that the user wants."""

import contextlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from carfluent_ros.arrays import Floats
from carfluent_ros.errors import InputError
from carfluent_ros.geometry.calibration import Calibration
from carfluent_ros.messages.camera_info import lens_of
from carfluent_ros.messages.links import Links, frame_name
from carfluent_ros.messages.stamps import NS_PER_S, nanoseconds

_RATE_OVER_NS = NS_PER_S // 10


@dataclass(frozen=True)
class Placement:
    calibration: Calibration
    frame: str
    matrix: Floats
    """(4, 4): from the road frame to `frame`."""
    rate: Floats | None
    """Its change in a second; None if tf doesn't reach back far enough to tell."""
    caveat: str = ""


@dataclass(frozen=True)
class Placer:
    links: Links
    rectified: bool
    base_frame: str
    base_height: float
    target_frame: str = ""

    def worth_waiting(self, header: Any, info: Any) -> bool:
        """Whether a link that moves is only a little behind the image."""
        optical, stamp = _optical_frame(header, info), nanoseconds(header.stamp)
        frames = filter(None, (self.base_frame, self.target_frame))
        newest = filter(None, (self.links.newest(frame, optical) for frame in frames))
        return any(each < stamp < each + NS_PER_S for each in newest)

    def place(self, header: Any, info: Any, size: tuple[int, int] | None = None) -> Placement:
        """For an image of `size`, if that is known. Raises `InputError` with what is missing."""
        optical, stamp, base = (
            _optical_frame(header, info),
            nanoseconds(header.stamp),
            self.base_frame,
        )
        if not optical:
            raise InputError("neither the image nor camera_info has a frame_id; set the driver's")
        lens, to_header = lens_of(info, rectified=self.rectified)
        lens, from_road = lens.rescale(size or lens.size), np.eye(4)
        if self.links.newest(base, optical) is not None:
            mount = self.links.matrix(base, optical, stamp) @ to_header
            from_road[2, 3] = -self.base_height
            calibration = Calibration(lens, mount[:3, :3], mount[:3, 3] - from_road[:3, 3])
            return self._in_target(calibration, base, from_road, stamp)
        calibration, guess = Calibration.level(lens), np.eye(4)
        guess[:3] = np.column_stack([calibration.rotation, calibration.position])
        caveat = f"no tf links {optical} to {base}, so the camera is taken to be level"
        return self._in_target(
            calibration, optical, to_header @ np.linalg.inv(guess), stamp, caveat
        )

    def _in_target(
        self, calibration: Calibration, via: str, to_via: Floats, stamp: int, caveat: str = ""
    ) -> Placement:
        target, rate = self.target_frame or via, None
        matrix = self.links.matrix(target, via, stamp) @ to_via
        if target == via or not self.links.newest(target, via):
            rate = np.zeros((4, 4))
        elif stamp > _RATE_OVER_NS:
            with contextlib.suppress(InputError):
                before = self.links.matrix(target, via, stamp - _RATE_OVER_NS)
                rate = (matrix - before @ to_via) * (NS_PER_S / _RATE_OVER_NS)
        return Placement(calibration, target, matrix, rate, caveat)


def _optical_frame(header: Any, info: Any) -> str:
    return frame_name(header.frame_id or info.header.frame_id)
