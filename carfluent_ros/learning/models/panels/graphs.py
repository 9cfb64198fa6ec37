"""`panels.onnx`: the last graph of the parse stage."""

from collections.abc import Mapping

import torch
from torch import Tensor

from carfluent_ros.aog.crop import GRID_SIZE
from carfluent_ros.learning.models.panels.features import (
    PANEL_COUNT,
    PANEL_SPEC,
    compute_panel_features,
    measure_panels,
)
from carfluent_ros.learning.models.panels.motion import (
    PANEL_STATE,
    advance_panel_state,
    classify_panel_motions,
    update_panel_state,
)
from carfluent_ros.learning.models.panels.part_status import (
    classify_part_statuses,
    get_open_hood_trunk_mask,
    select_part_boxes,
)
from carfluent_ros.learning.models.sequence import GruWeights, SequenceClassifier
from carfluent_ros.learning.models.tracing import GraphDefinition
from carfluent_ros.ops.coverage import COVERAGE_CELLS
from carfluent_ros.runtime.backend import WEIGHTS_PREFIX
from carfluent_ros.vocabulary import PARTS, VIEWS, Status

_HIDDEN_SIZE = 2 * PANEL_SPEC.hidden_size
_OCCLUDED_INDEX = tuple(Status).index(Status.OCCLUDED)
_PER_FLUENT = torch.ones(2)
_INPUT_SHAPES = {
    "elapsed": (),
    "box": (4,),
    "has_parts": (),
    "is_photo": (),
    "crop_occlusion": (COVERAGE_CELLS, COVERAGE_CELLS),
    "needs_flow": (),
    "flow": (GRID_SIZE[1], GRID_SIZE[0], 2),
    "part_probabilities": (len(PARTS), 3),
    "status_scores": (len(PARTS), 3),
    "status_boxes": (len(PARTS), 2, 4),
    "path_boxes": (len(PARTS), 4),
    "view_probabilities": (len(VIEWS),),
    "car_probability": (),
    "is_car": (),
    "parse_count": (),
    "previous.panel_state": (PANEL_STATE.size,),
    "previous.panel_hidden": (PANEL_COUNT * _HIDDEN_SIZE,),
}


def run_panels(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return the panel fluents and the part statuses after one parse of each row.

    A row is readable where `has_parts` and `is_car` are 1. The other rows keep their fluents until
    `STATE_TIMEOUT_S` after their last readable parse.
    """
    is_readable = (tensors["has_parts"] * tensors["is_car"])[:, None]
    held_state, is_current = advance_panel_state(
        tensors["previous.panel_state"], tensors["elapsed"][:, None]
    )
    previous = PANEL_STATE.unpack(held_state)
    measurement = measure_panels(tensors)
    features = compute_panel_features(
        tensors,
        measurement,
        previous_appearance=previous["appearance"],
        previous_aspect_ratio=previous["aspect_ratio"],
        interval=previous["interval"].reshape(-1, 1),
    )
    weights = GruWeights.from_tensors(tensors, WEIGHTS_PREFIX + PANEL_SPEC.name)
    held_hidden = tensors["previous.panel_hidden"] * is_current
    hidden, (output,) = SequenceClassifier(PANEL_SPEC, weights).step(
        features.reshape(-1, len(PANEL_SPEC.features)), held_hidden.reshape(-1, _HIDDEN_SIZE)
    )
    has_step = is_readable * previous["parse_count"].reshape(-1, 1) > 0.5
    hidden = torch.where(has_step, hidden.reshape(-1, PANEL_COUNT * _HIDDEN_SIZE), held_hidden)
    updated, ages = update_panel_state(previous, measurement, tensors["view_probabilities"], output)
    packed_state = torch.where(is_readable > 0.5, PANEL_STATE.pack(updated), held_state)
    state = PANEL_STATE.unpack(packed_state)

    is_photo = tensors["is_photo"][:, None]
    open_hood_trunk = get_open_hood_trunk_mask(tensors["part_probabilities"], is_photo)
    statuses = classify_part_statuses(
        tensors["part_probabilities"],
        is_readable=is_readable,
        is_photo=is_photo,
        parse_count=tensors["parse_count"][:, None],
        confirmed_open=updated["confirmed_open"].reshape(-1, PANEL_COUNT),
        open_hood_trunk=open_hood_trunk,
    )
    is_visible = (statuses[:, :PANEL_COUNT] > _OCCLUDED_INDEX).float()
    is_observable = (measurement.occluded_probability < 0.5).float() * is_readable[:, None]
    probabilities = torch.where(state["parse_count"] > 1.5, state["probabilities"], -1.0)
    return {
        "fluent_probabilities": probabilities.reshape(-1, 2 * PANEL_COUNT),
        "fluent_active": state["active"].reshape(-1, 2 * PANEL_COUNT),
        "fluent_ages": (ages * _PER_FLUENT).reshape(-1, 2 * PANEL_COUNT),
        "fluent_observable": (is_observable * _PER_FLUENT).reshape(-1, 2 * PANEL_COUNT),
        "part_statuses": statuses,
        "panel_motions": classify_panel_motions(updated).reshape(-1, PANEL_COUNT) * is_visible,
        "part_boxes": select_part_boxes(
            tensors["path_boxes"], tensors["status_boxes"], open_hood_trunk
        ),
        "panel_state": packed_state,
        "panel_hidden": hidden,
    }


def define_panels_graph() -> GraphDefinition:
    inputs = {name: torch.zeros(2, *shape) for name, shape in _INPUT_SHAPES.items()}
    for key, shape in PANEL_SPEC.get_weight_shapes().items():
        inputs[WEIGHTS_PREFIX + key] = torch.zeros(shape)
    return GraphDefinition(run_panels, inputs)
