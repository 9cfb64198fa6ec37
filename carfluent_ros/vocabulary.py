"""The enums of parts, statuses, views, types and fluents. Their values are public names.

Left and right are always the observed car's own.
"""

from enum import Enum, IntEnum
from typing import TypeVar


class StrEnum(str, Enum):
    """An enum that prints and serialises as its value, like Python 3.11's `StrEnum`."""

    def __str__(self) -> str:
        return str(self.value)


class Part(StrEnum):
    HOOD = "hood"
    TRUNK = "trunk"
    DOOR_FRONT_LEFT = "door_front_left"
    DOOR_FRONT_RIGHT = "door_front_right"
    DOOR_REAR_LEFT = "door_rear_left"
    DOOR_REAR_RIGHT = "door_rear_right"
    HEADLIGHT_LEFT = "headlight_left"
    HEADLIGHT_RIGHT = "headlight_right"
    TAILLIGHT_LEFT = "taillight_left"
    TAILLIGHT_RIGHT = "taillight_right"


class Status(StrEnum):
    UNKNOWN = "unknown"
    OCCLUDED = "occluded"
    CLOSED = "closed"
    OPEN = "open"
    OFF = "off"
    ON = "on"


class Motion(StrEnum):
    UNKNOWN = "unknown"
    STILL = "still"
    OPENING = "opening"
    CLOSING = "closing"


class View(StrEnum):
    """The side of the car that the camera sees, in steps of 45 degrees around it."""

    UNKNOWN = "unknown"
    FRONT = "front"
    FRONT_LEFT = "front_left"
    LEFT = "left"
    BACK_LEFT = "back_left"
    BACK = "back"
    BACK_RIGHT = "back_right"
    RIGHT = "right"
    FRONT_RIGHT = "front_right"


class CarType(StrEnum):
    UNKNOWN = "unknown"
    SEDAN = "sedan"
    HATCHBACK = "hatchback"
    SUV = "suv"
    VAN = "van"
    PICKUP = "pickup"
    TRUCK = "truck"
    BUS = "bus"


class Fluent(StrEnum):
    HOOD_OPENING = "hood_opening"
    HOOD_CLOSING = "hood_closing"
    TRUNK_OPENING = "trunk_opening"
    TRUNK_CLOSING = "trunk_closing"
    DOOR_FRONT_LEFT_OPENING = "door_front_left_opening"
    DOOR_FRONT_LEFT_CLOSING = "door_front_left_closing"
    DOOR_FRONT_RIGHT_OPENING = "door_front_right_opening"
    DOOR_FRONT_RIGHT_CLOSING = "door_front_right_closing"
    DOOR_REAR_LEFT_OPENING = "door_rear_left_opening"
    DOOR_REAR_LEFT_CLOSING = "door_rear_left_closing"
    DOOR_REAR_RIGHT_OPENING = "door_rear_right_opening"
    DOOR_REAR_RIGHT_CLOSING = "door_rear_right_closing"
    LANE_CHANGE_LEFT = "lane_change_left"
    LANE_CHANGE_RIGHT = "lane_change_right"
    TURN_LEFT = "turn_left"
    TURN_RIGHT = "turn_right"
    BLINKER_LEFT = "blinker_left"
    BLINKER_RIGHT = "blinker_right"
    HAZARD = "hazard"
    BRAKE = "brake"


class Blinker(StrEnum):
    UNKNOWN = "unknown"
    OFF = "off"
    LEFT = "left"
    RIGHT = "right"
    HAZARD = "hazard"


class Brake(StrEnum):
    UNKNOWN = "unknown"
    OFF = "off"
    NORMAL = "normal"
    STRONG = "strong"
    """The emergency stop signal: the lamps flash at about 4 Hz."""


class Manoeuvre(StrEnum):
    UNKNOWN = "unknown"
    NONE = "none"
    LANE_CHANGE_LEFT = "lane_change_left"
    LANE_CHANGE_RIGHT = "lane_change_right"
    TURN_LEFT = "turn_left"
    TURN_RIGHT = "turn_right"


class Phase(StrEnum):
    START = "start"
    END = "end"


class EndReason(StrEnum):
    FINISHED = "finished"
    TRACK_LOST = "track_lost"
    RESET = "reset"


class ImageState(StrEnum):
    OK = "ok"
    DARK = "dark"
    BLINDED = "blinded"
    FROZEN = "frozen"


class PixelLabel(IntEnum):
    """The pixel values of a segmentation label map."""

    BACKGROUND = 0
    BODY = 1
    WHEEL = 2
    LIGHT = 3
    WINDOW = 4
    PLATE = 5


class Outline(StrEnum):
    """A region bounded by a closed chain of landmarks. Later members occlude earlier ones."""

    BODY = "body"
    WHEEL_FRONT_LEFT = "wheel_front_left"
    WHEEL_FRONT_RIGHT = "wheel_front_right"
    WHEEL_REAR_LEFT = "wheel_rear_left"
    WHEEL_REAR_RIGHT = "wheel_rear_right"
    SIDE_WINDOWS = "side_windows"
    WINDSHIELD = "windshield"
    REAR_WINDOW = "rear_window"
    HEADLIGHT_LEFT = "headlight_left"
    HEADLIGHT_RIGHT = "headlight_right"
    TAILLIGHT_LEFT = "taillight_left"
    TAILLIGHT_RIGHT = "taillight_right"
    PLATE = "plate"


OUTLINES = tuple(Outline)
OUTLINE_PIXEL_LABELS = {
    Outline.BODY: PixelLabel.BODY,
    **dict.fromkeys(OUTLINES[1:5], PixelLabel.WHEEL),
    **dict.fromkeys(OUTLINES[5:8], PixelLabel.WINDOW),
    **dict.fromkeys(OUTLINES[8:12], PixelLabel.LIGHT),
    Outline.PLATE: PixelLabel.PLATE,
}
PARTS = tuple(Part)
PANELS = PARTS[:6]
HOOD_AND_TRUNK = PARTS[:2]
DOORS = PARTS[2:6]
LAMPS = PARTS[6:]
INACTIVE, ACTIVE, OCCLUDED = range(3)
"""Indices of a part's status classes: closed or off, open or on, and occluded."""
VIEWS = tuple(View)[1:]
PARSED_TYPES = tuple(CarType)[1:6]
"""The types that the And-Or graph tells apart. Trucks and buses are the detector's classes."""
PANEL_FLUENTS = {
    Fluent(f"{part}_{motion}"): (part, motion)
    for part in PANELS
    for motion in (Motion.OPENING, Motion.CLOSING)
}
MANOEUVRES = tuple(Fluent(manoeuvre.value) for manoeuvre in tuple(Manoeuvre)[2:])
PAPER_FLUENTS = (*PANEL_FLUENTS, *MANOEUVRES)
SIGNALS = (Fluent.BLINKER_LEFT, Fluent.BLINKER_RIGHT, Fluent.HAZARD)

StrEnumT = TypeVar("StrEnumT", bound=StrEnum)


def mirror_name(name: str) -> str:
    """Swap the tokens `left` and `right` in the snake_case `name`."""
    swap = {"left": "right", "right": "left"}
    return "_".join(swap.get(token, token) for token in name.split("_"))


def mirror_enum(member: StrEnumT) -> StrEnumT:
    """Return the member that `member` becomes in a horizontally flipped image."""
    return type(member)(mirror_name(member.value))


def get_part_status(part: Part, *, active: bool) -> Status:
    """Return open or closed for a panel, and on or off for a lamp."""
    if part in PANELS:
        return Status.OPEN if active else Status.CLOSED
    return Status.ON if active else Status.OFF


def get_view(azimuth_deg: float) -> View:
    """Return the view of a camera at `azimuth_deg` from the car's front, towards its left."""
    return VIEWS[round(azimuth_deg / 45) % len(VIEWS)]
