"""Validation of a frame, and its working state during one step."""

import math
from dataclasses import dataclass, replace

import numpy as np

from carfluent_ros.arrays import Floats, Image, Mask
from carfluent_ros.detection.detections import Detections
from carfluent_ros.errors import InputError
from carfluent_ros.geometry.calibration import Calibration
from carfluent_ros.imaging.pyramid import Pyramid
from carfluent_ros.limits import check_image_size
from carfluent_ros.ops import boxes
from carfluent_ros.pipeline.camera import CameraState
from carfluent_ros.scene import Frame, Odometry, Scene
from carfluent_ros.vocabulary import ImageState

_MAX_EGO_IOA = 0.6
"""Nothing is read in a box that the ego mask covers more than this."""
_NO_BOXES = np.empty((0, 4))


@dataclass(eq=False)
class FrameContext:
    camera: CameraState
    frame: Frame
    """Its calibration, if any, is scaled to the image's size."""
    image: Pyramid
    """With the ego mask applied."""
    stamp: float
    elapsed: float | None
    """Seconds since the camera's last frame, or None if this frame begins a new recording."""
    ego_boxes: Floats
    """(n, 4): boxes that tile the ego mask."""
    detections: Detections | None
    """The caller's, or our detector's once it has run."""
    image_state: ImageState = ImageState.OK
    is_keyframe: bool = False
    scene: Scene | None = None

    @classmethod
    def from_frame(cls, frame: Frame, camera: CameraState) -> "FrameContext":
        """Raise `InputError` for a frame that cannot be used. It changes nothing."""
        pixels = _validate_image(frame.image)
        _validate_odometry(frame.odometry)
        size = frame.size
        if frame.calibration is not None:
            frame = _apply_calibration(frame, frame.calibration)
        ego_boxes = _NO_BOXES
        if frame.mask is not None:
            pixels = frame.mask.apply_mask(pixels)
            ego_boxes = frame.mask.to_boxes(size)
        external = frame.detections
        detections = None if external is None else Detections.from_external(external, size)
        stamp = float(frame.stamp)
        elapsed = camera.get_elapsed(stamp, size)
        return cls(camera, frame, Pyramid(pixels), stamp, elapsed, ego_boxes, detections)

    @property
    def is_blind(self) -> bool:
        return self.image_state in (ImageState.DARK, ImageState.BLINDED)

    def is_on_ego_vehicle(self, corners: Floats) -> Mask:
        """Return which of the boxes `corners` (..., 4) the ego mask mostly covers."""
        covered = boxes.compute_ioa(corners[..., None, :], self.ego_boxes).sum(axis=-1)
        return np.asarray(covered > _MAX_EGO_IOA)


def _validate_image(image: Image) -> Image:
    if image.dtype != np.uint8 or image.shape[2:] != (3,):
        raise InputError(
            f"the image is {image.dtype} of shape {image.shape}; give (height, width, 3) bytes, BGR"
        )
    check_image_size(image.shape[1], image.shape[0])
    return np.ascontiguousarray(image)


def _validate_odometry(odometry: Odometry | None) -> None:
    if odometry is None:
        return
    focal_length = 1 if odometry.focal_length is None else odometry.focal_length
    total = odometry.speed + odometry.lateral_speed + odometry.yaw_rate + focal_length
    if not (math.isfinite(total) and focal_length > 0):
        raise InputError(f"can't use {odometry}; give finite numbers, or no odometry")


def _apply_calibration(frame: Frame, calibration: Calibration) -> Frame:
    calibration = calibration.rescale(frame.size)
    odometry = frame.odometry
    if odometry is not None and odometry.focal_length is None:
        odometry = replace(odometry, focal_length=calibration.lens.focal[0])
    return replace(frame, calibration=calibration, odometry=odometry)
