"""The GRU features of a manoeuvre, from two consecutive kinematic samples of a vehicle.

A kinematic sample maps names to tensors (N, 1) or (N, 2). Its lengths are in image widths, from the
image centre.
"""

from collections.abc import Mapping

import torch
from torch import Tensor

from carfluent_ros.learning.models.asinh import compute_asinh
from carfluent_ros.learning.models.headings import compute_heading
from carfluent_ros.learning.models.sequence import FeatureSpec
from carfluent_ros.vocabulary import MANOEUVRES, Fluent

_NORMALIZATION = {
    # Feature name: scale and offset, applied before asinh.
    "interval": (10, -2),
    "lateral_offset": (0.5, 0),
    "lateral_velocity": (1, 0),
    "yaw_compensated_velocity": (1, 0),
    "bearing": (4, 0),
    "yaw_flow": (25, 0),
    "log_height": (1, 0),
    "height_rate": (4, 0),
    "log_aspect_ratio": (3, -1.2),
    "aspect_rate": (3, 0),
    "bottom_offset": (1, -1),
    "heading_sine": (2, 0),
    "heading_cosine": (1, 0),
    "lamp_pair_offset": (8, 0),
    "lamp_pair_spacing": (2, 0),
    "is_truncated": (1, 0),
    "occluded_fraction": (2, 0),
    "ego_expansion": (3, 0),
    "ego_speed": (0.1, 0),
    "has_odometry": (1, 0),
    "ego_known": (1, 0),
    "blinker_left": (2, 0),
    "blinker_right": (2, 0),
}
MANOEUVRE_SPEC = FeatureSpec(
    name="manoeuvres",
    features=tuple(_NORMALIZATION),
    heads=(("none", *(fluent.value for fluent in MANOEUVRES)),),
    hidden_size=64,
    swapped_features=(("blinker_left", "blinker_right"),),
    negated_features=(
        "lateral_offset",
        "lateral_velocity",
        "yaw_compensated_velocity",
        "bearing",
        "yaw_flow",
        "heading_sine",
        "lamp_pair_offset",
    ),
    swapped_classes=(
        (Fluent.LANE_CHANGE_LEFT.value, Fluent.LANE_CHANGE_RIGHT.value),
        (Fluent.TURN_LEFT.value, Fluent.TURN_RIGHT.value),
    ),
)

_SCALES, _OFFSETS = torch.tensor(list(_NORMALIZATION.values())).T.contiguous()
_MIN_EXTENT = 1e-3
_REFERENCE_HEIGHT = 0.06
_TRUNCATION_X = 0.49


def _build_lamp_pair_matrix() -> Tensor:
    """Return the matrix (16, 4) from lamp boxes to the x midpoint and x distance of each pair."""
    centres = torch.kron(torch.eye(4), torch.tensor([[0.5], [0], [0.5], [0]]))
    return centres @ torch.kron(torch.eye(2), torch.tensor([[0.5, 1], [0.5, -1]]))


_LAMP_PAIR_MATRIX = _build_lamp_pair_matrix()


def measure_kinematics(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return the kinematic sample of the inputs of the manoeuvres stage."""
    return build_kinematic_sample(tensors, *measure_lamp_pair(tensors))


def measure_lamp_pair(tensors: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
    """Return the offset from the box centre and the spacing (N, 1) of a lamp pair, in box widths.

    They show a turn long before the view changes. The pair is the tail lamps if both are visible,
    else the headlamps; both values are 0 if neither pair is visible.
    """
    pairs = tensors["lamp_boxes"].reshape(-1, 16) @ _LAMP_PAIR_MATRIX
    front_centre, front_distance, rear_centre, rear_distance = pairs.split([1] * 4, dim=1)
    front_left, front_right, rear_left, rear_right = tensors["lamp_visible"].split([1] * 4, dim=1)
    uses_rear = rear_left * rear_right
    uses_front = front_left * front_right * (1 - uses_rear)
    centre = uses_front * front_centre + uses_rear * rear_centre
    distance = uses_front * front_distance + uses_rear * rear_distance

    x1, _, x2, _ = tensors["box"].split([1] * 4, dim=1)
    patch_x1, _, patch_x2, _ = tensors["patch_box"].split([1] * 4, dim=1)
    width = (x2 - x1).clamp(min=_MIN_EXTENT)
    scale = (patch_x2 - patch_x1) / width
    offset = centre * scale + (uses_front + uses_rear) * ((patch_x1 - x1) / width - 0.5)
    return offset, (distance * scale).abs()


def build_kinematic_sample(
    tensors: Mapping[str, Tensor], lamp_pair_offset: Tensor, lamp_pair_spacing: Tensor
) -> dict[str, Tensor]:
    """Return a kinematic sample with the given result of `measure_lamp_pair`.

    `tensors` holds `box`, `image_size`, `ego_motion`, `view_probabilities`, `occluded_fraction`
    and `blinker_probabilities`.
    """
    image_size = tensors["image_size"]
    limits = torch.cat([image_size, image_size], dim=1)
    clipped = torch.minimum(tensors["box"].relu(), limits)
    box = (clipped - limits / 2) / image_size[:, :1].clamp(min=1)
    x1, y1, x2, y2 = box.split([1] * 4, dim=1)
    height = (y2 - y1).clamp(min=_MIN_EXTENT)
    yaw_flow, focus_x, focus_y, expansion, speed, known = tensors["ego_motion"].split([1] * 6, 1)
    return {
        "centre_x": (x1 + x2) / 2,
        "bottom": y2,
        "height": height,
        "aspect_ratio": (x2 - x1).clamp(min=_MIN_EXTENT) / height,
        "is_truncated": (torch.maximum(x1.abs(), x2.abs()) > _TRUNCATION_X).float(),
        "heading": compute_heading(tensors["view_probabilities"]),
        "lamp_pair_offset": lamp_pair_offset,
        "lamp_pair_spacing": lamp_pair_spacing,
        "occluded_fraction": tensors["occluded_fraction"][:, None].clamp(max=1),
        "yaw_flow": yaw_flow,
        "focus_x": focus_x,
        "focus_y": focus_y,
        "ego_expansion": expansion,
        "ego_speed": speed,
        "ego_known": known,
        "blinker_probabilities": tensors["blinker_probabilities"].relu(),
    }


def compute_manoeuvre_features(
    sample: Mapping[str, Tensor], previous: Mapping[str, Tensor], interval: Tensor
) -> Tensor:
    """Return the features (N, C) of `MANOEUVRE_SPEC`.

    Lateral lengths are in heights of the vehicle, which needs no camera calibration.

    Args:
        sample: The current kinematic sample.
        previous: `centre_x`, `height`, `aspect_ratio` and `yaw_flow` of the previous sample.
        interval: (N, 1) seconds between the two.
    """
    duration = interval.clamp(min=1e-6)
    height = sample["height"]
    previous_height = previous["height"].clamp(min=_MIN_EXTENT)
    yaw_flow = (sample["yaw_flow"] + previous["yaw_flow"]) / 2
    bearing = sample["centre_x"] - sample["focus_x"]
    offset = bearing / height
    velocity = (offset - (previous["centre_x"] - sample["focus_x"]) / previous_height) / duration
    ratios = [
        height / _REFERENCE_HEIGHT,
        height / previous_height,
        sample["aspect_ratio"],
        sample["aspect_ratio"] / previous["aspect_ratio"].clamp(min=1e-6),
    ]
    log_height, height_change, log_aspect_ratio, aspect_change = (
        torch.cat(ratios, dim=1).log().split([1] * 4, dim=1)
    )
    columns = [
        interval,
        offset,
        velocity,
        velocity - yaw_flow / height,
        bearing,
        yaw_flow,
        log_height,
        height_change / duration,
        log_aspect_ratio,
        aspect_change / duration,
        (sample["bottom"] - sample["focus_y"]) / height,
        sample["heading"],
        sample["lamp_pair_offset"],
        sample["lamp_pair_spacing"],
        sample["is_truncated"],
        sample["occluded_fraction"],
        sample["ego_expansion"],
        sample["ego_speed"],
        (sample["ego_speed"] >= 0).float(),
        sample["ego_known"],
        sample["blinker_probabilities"],
    ]
    return compute_asinh(torch.cat(columns, dim=1) * _SCALES + _OFFSETS)
