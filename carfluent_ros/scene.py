"""The input and output types of the pipeline."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from carfluent_ros.arrays import Floats, Image
from carfluent_ros.geometry.calibration import Calibration
from carfluent_ros.mask import BodyMask
from carfluent_ros.vocabulary import (
    PANEL_FLUENTS,
    Blinker,
    Brake,
    CarType,
    EndReason,
    Fluent,
    ImageState,
    Manoeuvre,
    Motion,
    Part,
    Phase,
    Status,
    View,
)

Box = tuple[float, float, float, float]
"""x1, y1, x2, y2 in the input's pixels."""
Matrix = tuple[tuple[float, ...], ...]
DOOR_HEIGHTS_M = (0.5, 1.0)
"""The middle and the waist of a door, above the ground. Ground filters drop lower points."""


def to_box(corners: Floats) -> Box:
    """Convert an array (4,) to a tuple of Python floats."""
    x1, y1, x2, y2 = corners.tolist()
    return x1, y1, x2, y2


def get_image_box(image: Image) -> Box:
    """Return the box that covers all of `image`."""
    return 0, 0, image.shape[1], image.shape[0]


@dataclass(frozen=True)
class Odometry:
    """The ego vehicle's motion."""

    speed: float
    """Forward, in metres per second."""
    yaw_rate: float
    """In radians per second, positive to the left."""
    focal_length: float | None = None
    """The camera's, in pixels. Without it or a calibration, a 64° lens is assumed."""
    lateral_speed: float = 0.0
    """To the left, in metres per second."""


@dataclass(frozen=True)
class Detection:
    """A vehicle from an external detector. It starts a track whatever its `score`."""

    box: Box
    score: float = 1.0
    type: CarType = CarType.UNKNOWN
    """Only `TRUCK` and `BUS` are used. The And-Or graph estimates the other types."""
    id: str = ""


@dataclass(frozen=True)
class Frame:
    image: Image
    stamp: float
    """Seconds, on the camera's clock."""
    odometry: Odometry | None = None
    calibration: Calibration | None = None
    mask: BodyMask | None = None
    detections: Sequence[Detection] | None = None
    """External detections, which replace the built-in detector's in this frame."""
    detect: bool = True
    """False disables the built-in detector even if `detections` is None."""

    @property
    def size(self) -> tuple[int, int]:
        """The image's width and height."""
        return self.image.shape[1], self.image.shape[0]


@dataclass(frozen=True)
class Pose:
    """In metres, radians and seconds, in the road frame: x forward, y left, z up from the road."""

    position: tuple[float, float, float]
    """Of the car's centre."""
    heading: float
    size: tuple[float, float, float]
    """Length, width and height."""
    velocity: tuple[float, float]
    """Relative to the ego vehicle, as is `yaw_rate`."""
    yaw_rate: float
    covariance: Matrix
    heading_variance: float
    velocity_covariance: Matrix
    yaw_rate_variance: float


@dataclass(frozen=True)
class Zone:
    """The ground that an open or opening door sweeps, dilated by the pose's uncertainty."""

    car: int
    door: Part
    outline: tuple[tuple[float, float], ...]
    """Convex and anticlockwise, in the road frame."""
    ground: float
    """The z of `outline`, which is 0 unless the camera's extrinsics are defaults."""
    age: float
    """Seconds since the door was seen open."""


@dataclass(frozen=True)
class PartState:
    status: Status = Status.UNKNOWN
    p_open: float = 0.0
    """The probability that the part is visible and open, or on. Also low when occluded."""
    box: Box | None = None
    motion: Motion = Motion.UNKNOWN


@dataclass(frozen=True)
class Car:
    id: int
    box: Box
    score: float
    view: View
    type: CarType
    readable: bool
    """Whether its parts were parsed. If not, they are all unknown."""
    parts: dict[Part, PartState]
    blinker: Blinker
    blinker_confidence: float
    fluents: dict[Fluent, float]
    """The active fluents, each with its confidence."""
    brake: Brake = Brake.UNKNOWN
    brake_confidence: float = 0.0
    manoeuvre: Manoeuvre = Manoeuvre.UNKNOWN
    manoeuvre_confidence: float = 0.0
    chances: dict[Fluent, float] = field(default_factory=dict)
    """The probability of each fluent that is being estimated, whether active or not."""
    source_id: str = ""
    """The `id` of the external `Detection`."""
    pose: Pose | None = None
    """None unless the frame has a calibration."""

    def get_panel_motion(self, panel: Part) -> Motion | None:
        """Return the motion of an active fluent of `panel`, which often precedes its status."""
        motions = (PANEL_FLUENTS[fluent] for fluent in self.fluents if fluent in PANEL_FLUENTS)
        return next((motion for part, motion in motions if part is panel), None)

    def is_open_or_opening(self, panel: Part) -> bool:
        """Return whether `panel` is open or opening."""
        return (
            self.parts[panel].status is Status.OPEN
            or self.get_panel_motion(panel) is Motion.OPENING
        )


@dataclass(frozen=True)
class Event:
    car: int
    fluent: Fluent
    phase: Phase
    onset: float
    """The stamp at which the fluent began, which precedes its recognition."""
    confidence: float
    reason: EndReason | None = None


@dataclass(frozen=True)
class Scene:
    stamp: float
    image_state: ImageState
    cars: tuple[Car, ...]
    events: tuple[Event, ...] = ()
    zones: tuple[Zone, ...] | None = None
    """Includes cars that are no longer visible. None if not `valid` or without a calibration."""

    @property
    def valid(self) -> bool:
        """False if the image is unusable. Empty `cars` then does not imply a clear road."""
        return self.image_state is ImageState.OK
