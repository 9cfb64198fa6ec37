"""The three weight-free graphs of the signals stage."""

from collections.abc import Mapping

import torch
from torch import Tensor

from carfluent_ros.imaging.patches import PATCH_PX
from carfluent_ros.learning.models.hysteresis import clamp_onset_age
from carfluent_ros.learning.models.sequence import GruWeights, SequenceClassifier
from carfluent_ros.learning.models.signals.brake_gate import select_brake_logit, update_brake_gate
from carfluent_ros.learning.models.signals.cells import GRID_CELLS
from carfluent_ros.learning.models.signals.decisions import decide_blinker, decide_brake
from carfluent_ros.learning.models.signals.feature_spec import (
    CELL_LOGITS,
    SIGNAL_SPEC,
    VEHICLE_LOGITS,
)
from carfluent_ros.learning.models.signals.features import SignalInputs, extract_evidence
from carfluent_ros.learning.models.signals.reference_patch import (
    PatchHistory,
    select_reference_patch,
)
from carfluent_ros.learning.models.signals.state import (
    STATE_SHAPES,
    SignalState,
    pack_state,
    unpack_state,
)
from carfluent_ros.learning.models.tracing import GraphDefinition
from carfluent_ros.vocabulary import LAMPS, SIGNALS, VIEWS

_EXAMPLE_ROW_COUNT = 2


def run_reference_patch_graph(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    reference, history = select_reference_patch(
        tensors["patch"],
        PatchHistory(
            tensors["previous.patch"],
            tensors["previous.second_patch"],
            tensors["previous.third_patch"],
            tensors["previous.patch_intervals"],
        ),
        tensors["elapsed"],
    )
    return {
        "reference_patch": reference,
        "second_patch": history.second,
        "third_patch": history.third,
        "patch_intervals": history.intervals,
    }


def run_brake_gate_graph(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    gate = update_brake_gate(
        previous_timer=tensors["previous.brake_network_timer"],
        previous_logit=tensors["previous.brake_logit"],
        vehicle_logits=tensors["whole"],
        view_probabilities=tensors["view_probabilities"],
        box=tensors["box"],
        elapsed=tensors["elapsed"],
    )
    return {
        "needs_brake_network": gate.needs_network,
        "brake_network_timer": gate.timer,
        "cached_brake_logit": gate.cached_logit,
    }


def _read_signal_inputs(tensors: Mapping[str, Tensor]) -> SignalInputs:
    """Collect the stage's inputs and the outputs of its earlier graphs."""
    return SignalInputs(
        patch=tensors["patch"],
        elapsed=tensors["elapsed"],
        box=tensors["box"],
        view_probabilities=tensors["view_probabilities"],
        lamp_boxes=tensors["lamp_boxes"],
        lamp_visible=tensors["lamp_visible"],
        patch_occlusion=tensors["patch_occlusion"],
        patch_background=tensors["patch_background"],
        cell_logits=tensors["maps"],
        vehicle_logits=tensors["whole"],
        brake_logit=select_brake_logit(
            tensors["needs_brake_network"], tensors["braking"], tensors["cached_brake_logit"]
        ),
    )


def run_signals_graph(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    inputs = _read_signal_inputs(tensors)
    state = unpack_state({name: tensors[f"previous.{name}"] for name in STATE_SHAPES})
    weights = GruWeights.from_tensors(tensors, f"weights.{SIGNAL_SPEC.name}")
    elapsed = inputs.elapsed.view(-1, 1)

    evidence, feature_state = extract_evidence(inputs, state.features)
    classifier = SequenceClassifier(SIGNAL_SPEC, weights)
    hidden, (blinker_head, brake_head) = classifier.step(evidence.features, state.hidden)
    blinker, blinker_memory = decide_blinker(
        blinker_head.logits.softmax(1), evidence, state.blinker, elapsed
    )
    brake = decide_brake(brake_head.logits.softmax(1), evidence, state.is_brake_active)

    row_age = state.row_age + elapsed
    ages = torch.cat([blinker_head.age] * len(SIGNALS) + [brake_head.age], dim=1)
    observable = [blinker.is_observable] * len(SIGNALS) + [brake.is_observable]
    return {
        "fluent_probabilities": torch.cat([blinker.probabilities, brake.probabilities], dim=1),
        "fluent_active": torch.cat([blinker.active, brake.active], dim=1),
        "fluent_ages": clamp_onset_age(ages, row_age),
        "fluent_observable": torch.cat(observable, dim=1),
        "blinker_state": blinker.state.view(-1),
        "blinker_confidence": blinker.confidence.view(-1),
        "brake_state": brake.state.view(-1),
        "brake_confidence": brake.confidence.view(-1),
        "is_settled": (blinker.is_settled * brake.is_settled).view(-1),
        "brake_logit": inputs.brake_logit,
        **pack_state(SignalState(feature_state, hidden, blinker_memory, brake.active, row_age)),
    }


def define_reference_patch_graph() -> GraphDefinition:
    names = ("patch", "previous.patch", "previous.second_patch", "previous.third_patch")
    patches = {name: _create_example_patches() for name in names}
    times = _create_examples({"elapsed": (), "previous.patch_intervals": (2,)})
    return GraphDefinition(run_reference_patch_graph, patches | times)


def define_brake_gate_graph() -> GraphDefinition:
    shapes = {
        "elapsed": (),
        "box": (4,),
        "view_probabilities": (len(VIEWS),),
        "whole": (len(VEHICLE_LOGITS),),
        "previous.brake_network_timer": (),
        "previous.brake_logit": (),
    }
    return GraphDefinition(run_brake_gate_graph, _create_examples(shapes))


def define_signals_graph() -> GraphDefinition:
    shapes = {
        "elapsed": (),
        "box": (4,),
        "view_probabilities": (len(VIEWS),),
        "lamp_boxes": (len(LAMPS), 4),
        "lamp_visible": (len(LAMPS),),
        "patch_occlusion": (GRID_CELLS, GRID_CELLS),
        "patch_background": (GRID_CELLS, GRID_CELLS),
        "maps": (len(CELL_LOGITS), GRID_CELLS, GRID_CELLS),
        "whole": (len(VEHICLE_LOGITS),),
        "needs_brake_network": (),
        "cached_brake_logit": (),
        "braking": (1,),
        **{f"previous.{name}": shape for name, shape in STATE_SHAPES.items()},
    }
    weights = {
        f"weights.{key}": torch.zeros(shape)
        for key, shape in SIGNAL_SPEC.get_weight_shapes().items()
    }
    inputs = {"patch": _create_example_patches()} | _create_examples(shapes) | weights
    return GraphDefinition(run_signals_graph, inputs)


def _create_examples(row_shapes: Mapping[str, tuple[int, ...]]) -> dict[str, Tensor]:
    return {name: torch.zeros(_EXAMPLE_ROW_COUNT, *shape) for name, shape in row_shapes.items()}


def _create_example_patches() -> Tensor:
    return torch.zeros(_EXAMPLE_ROW_COUNT, PATCH_PX, PATCH_PX, 3, dtype=torch.uint8)
