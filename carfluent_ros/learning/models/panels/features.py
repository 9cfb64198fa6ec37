"""The GRU features of each panel, from two consecutive parses of a car."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from carfluent_ros.aog.crop import CROP_MARGINS, GRID_SIZE
from carfluent_ros.learning.models.asinh import compute_asinh
from carfluent_ros.learning.models.headings import compute_heading
from carfluent_ros.learning.models.panels.regions import (
    compute_local_flow,
    compute_occluded_fractions,
)
from carfluent_ros.learning.models.sequence import FeatureSpec
from carfluent_ros.vocabulary import ACTIVE, PANELS, Part

PANEL_COUNT = len(PANELS)
MAX_LOGIT = 8.0
CONFUSABLE_PANEL_INDICES = torch.tensor([1, 0, 4, 5, 2, 3])
"""For each panel, the one it is most often confused with: hood and trunk, or doors on one side."""

APPEARANCE_FEATURES = (
    "open_logit",
    "open_margin",
    "protrusion_left",
    "protrusion_up",
    "protrusion_right",
)
_PANEL_FEATURES = (
    *APPEARANCE_FEATURES,
    *(f"{name}_change" for name in APPEARANCE_FEATURES),
    "flow_speed",
    "flow_x",
    "flow_y",
)
_CAR_FEATURES = (
    "interval",
    "log_height",
    "heading_sine",
    "heading_cosine",
    "car_probability",
    "has_flow",
    "aspect_change",
)
PANEL_SPEC = FeatureSpec(
    name="panels",
    features=(
        *(panel.value for panel in PANELS),
        *_CAR_FEATURES,
        "occluded_probability",
        "occluded_fraction",
        "max_open_margin",
        *_PANEL_FEATURES,
        *(f"confusable_{name}" for name in _PANEL_FEATURES),
    ),
    heads=(("still", "opening", "closing"),),
    hidden_size=40,
    swapped_features=(
        (Part.DOOR_FRONT_LEFT.value, Part.DOOR_FRONT_RIGHT.value),
        (Part.DOOR_REAR_LEFT.value, Part.DOOR_REAR_RIGHT.value),
        ("protrusion_left", "protrusion_right"),
        ("protrusion_left_change", "protrusion_right_change"),
        ("confusable_protrusion_left", "confusable_protrusion_right"),
        ("confusable_protrusion_left_change", "confusable_protrusion_right_change"),
    ),
    negated_features=("heading_sine", "flow_x", "confusable_flow_x"),
)

_PANEL_ONE_HOT = torch.eye(PANEL_COUNT)
# Each of these has one value for the left, top and right edge of a box.
_GRID_EXTENTS = torch.tensor([GRID_SIZE[0], GRID_SIZE[1], GRID_SIZE[0]]).float()
_CROP_OFFSETS = torch.tensor([CROP_MARGINS[axis] for axis in (0, 1, 0)])
_CROP_GROWTH = torch.tensor([CROP_MARGINS[axis + 2] - CROP_MARGINS[axis] for axis in (0, 1, 0)])
_IS_HORIZONTAL = torch.tensor([1.0, 0, 1])
_BODY_EDGES = torch.tensor([0.0, 0, 1])
_OUTWARD_SIGNS = torch.tensor([-1.0, -1, 1])


class PanelMeasurement(NamedTuple):
    """What one parse shows of the six panels."""

    open_probability: Tensor
    """(N, 6, 1), filtered by the part HMM."""
    occluded_probability: Tensor
    """(N, 6, 1), filtered by the part HMM."""
    open_margin: Tensor
    """(N, 6, 1): the open score less the best other score, in this parse alone."""
    open_boxes: Tensor
    """(N, 6, 4) in cells: the best open proposals."""
    appearance: Tensor
    """(N, 6, 5): `APPEARANCE_FEATURES`."""
    height: Tensor
    """(N, 1): of the car's box, in pixels."""
    aspect_ratio: Tensor
    """(N, 1): width over height of the car's box."""


def measure_panels(tensors: Mapping[str, Tensor]) -> PanelMeasurement:
    """Read `part_probabilities`, `status_scores`, `status_boxes` and `box` from `tensors`."""
    probabilities = tensors["part_probabilities"][:, :PANEL_COUNT]
    _, open_probability, occluded_probability = probabilities.split([1] * 3, dim=2)
    scores = tensors["status_scores"][:, :PANEL_COUNT]
    closed_score, open_score, occluded_score = scores.split([1] * 3, dim=2)
    open_margin = open_score - torch.maximum(closed_score, occluded_score)
    open_logit = ((open_probability + 1e-4) / (1 - open_probability + 1e-4)).log()

    x1, y1, x2, y2 = tensors["box"].split([1] * 4, dim=1)
    height = (y2 - y1).clamp(min=1e-3)
    aspect_ratio = (x2 - x1).clamp(min=1e-3) / height
    open_boxes = tensors["status_boxes"][:, :PANEL_COUNT, ACTIVE : ACTIVE + 1]
    open_boxes = open_boxes.reshape(-1, PANEL_COUNT, 4)
    protrusions = _compute_protrusions(open_boxes, aspect_ratio).clamp(-0.5, 0.7)
    # The best open proposal of a panel that is far from open is at an arbitrary position.
    protrusion_weight = (open_margin / 3 + 2).clamp(0, 1)
    appearance = [
        open_logit.clamp(-MAX_LOGIT, MAX_LOGIT) / 4,
        open_margin.clamp(-MAX_LOGIT, MAX_LOGIT) / 4,
        4 * protrusions * protrusion_weight,
    ]
    return PanelMeasurement(
        open_probability,
        occluded_probability,
        open_margin,
        open_boxes,
        torch.cat(appearance, dim=2),
        height,
        aspect_ratio,
    )


def _compute_protrusions(boxes: Tensor, aspect_ratio: Tensor) -> Tensor:
    """Return how far (N, 6, 3) `boxes` extend left of, above and right of the car, in its size."""
    crop_fractions = boxes[:, :, :3] / _GRID_EXTENTS
    margin_scale = _IS_HORIZONTAL / aspect_ratio[:, None] + (1 - _IS_HORIZONTAL)
    edges = crop_fractions + margin_scale * (crop_fractions * _CROP_GROWTH + _CROP_OFFSETS)
    return (edges - _BODY_EDGES) * _OUTWARD_SIGNS


def compute_panel_features(
    tensors: Mapping[str, Tensor],
    measurement: PanelMeasurement,
    *,
    previous_appearance: Tensor,
    previous_aspect_ratio: Tensor,
    interval: Tensor,
) -> Tensor:
    """Return the features (N, 6, C) of `PANEL_SPEC`.

    Args:
        tensors: `view_probabilities`, `car_probability`, `crop_occlusion`, `needs_flow`, and
            `flow` in cells per `elapsed` seconds.
        measurement: Of the current parse.
        previous_appearance: (N, 6, 5) of the previous readable parse.
        previous_aspect_ratio: (N, 1) of the previous readable parse.
        interval: (N, 1) seconds since the previous readable parse.
    """
    appearance = measurement.appearance
    has_flow = tensors["needs_flow"][:, None]
    local_flow = compute_local_flow(tensors["flow"], measurement.open_boxes)
    flow_rate = local_flow / (2 * tensors["elapsed"][:, None, None].clamp(min=1e-6))
    flow_features = compute_asinh(torch.where(has_flow[:, None] > 0.5, flow_rate, 0.0))
    appearance_change = 2 * (appearance - previous_appearance)
    panel_features = torch.cat([appearance, appearance_change, flow_features], dim=2)

    aspect_change = (measurement.aspect_ratio / previous_aspect_ratio.clamp(min=1e-6)).log()
    car_features = [
        10 * interval - 1.5,
        (measurement.height / 64).log(),
        compute_heading(tensors["view_probabilities"]),
        tensors["car_probability"][:, None],
        has_flow,
        compute_asinh(10 * aspect_change),
    ]
    max_open_margin = measurement.open_margin.amax(dim=1, keepdim=True)
    per_panel = torch.zeros(PANEL_COUNT, 1)
    columns = [
        _PANEL_ONE_HOT + 0 * max_open_margin,
        torch.cat(car_features, dim=1)[:, None] + per_panel,
        measurement.occluded_probability,
        compute_occluded_fractions(tensors["crop_occlusion"], measurement.open_boxes),
        max_open_margin.clamp(-MAX_LOGIT, MAX_LOGIT) / 4 + per_panel,
        panel_features,
        panel_features.index_select(1, CONFUSABLE_PANEL_INDICES),
    ]
    return torch.cat(columns, dim=2)
