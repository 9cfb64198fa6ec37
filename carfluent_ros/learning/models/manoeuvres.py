"""`manoeuvres.onnx`: lane changes and turns, from lateral motion, heading and blinkers."""

from collections.abc import Mapping

import torch
from torch import Tensor

from carfluent_ros.learning.models.hysteresis import (
    TIME_EPSILON_S,
    clamp_onset_age,
    update_trigger,
)
from carfluent_ros.learning.models.manoeuvre_features import (
    MANOEUVRE_SPEC,
    compute_manoeuvre_features,
    measure_kinematics,
)
from carfluent_ros.learning.models.sequence import GruWeights, SequenceClassifier
from carfluent_ros.learning.models.tracing import GraphDefinition, TensorLayout
from carfluent_ros.runtime.backend import WEIGHTS_PREFIX
from carfluent_ros.vocabulary import LAMPS, MANOEUVRES, VIEWS, Manoeuvre

START_THRESHOLD = 0.7
STOP_THRESHOLD = 0.2
PREVIOUS_STEP_THRESHOLD = 0.6
"""A start also needs this probability in the previous step, so one jump of the box is no event."""
MIN_OBSERVED_DURATION_S = 1.0

_STATE = TensorLayout(
    {
        "step_count": (1,),  # Saturates at 2.
        "observed_duration": (1,),
        "trigger_duration": (1,),
        "centre_x": (1,),
        "height": (1,),
        "aspect_ratio": (1,),
        "yaw_flow": (1,),
        "probabilities": (len(MANOEUVRES),),
        "active": (len(MANOEUVRES),),
        "hidden": (2 * MANOEUVRE_SPEC.hidden_size,),
    }
)
_STATES = tuple(Manoeuvre)
_ACTIVE_STATE_INDICES = torch.tensor(
    [_STATES.index(Manoeuvre(fluent.value)) for fluent in MANOEUVRES]
).float()
_NONE_INDEX = float(_STATES.index(Manoeuvre.NONE))
_PER_FLUENT = torch.ones(len(MANOEUVRES))
_INPUT_SHAPES = {
    "elapsed": (),
    "box": (4,),
    "image_size": (2,),
    "patch_box": (4,),
    "view_probabilities": (len(VIEWS),),
    "lamp_boxes": (len(LAMPS), 4),
    "lamp_visible": (len(LAMPS),),
    "occluded_fraction": (),
    "blinker_probabilities": (2,),
    "ego_motion": (6,),
    "previous.manoeuvre_memory": (_STATE.size,),
}


def run_manoeuvres(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return the manoeuvre fluents after one step of each row. The first step only stores the box.

    The fluents are observable after `MIN_OBSERVED_DURATION_S`, while the ego motion is known.
    """
    previous = _STATE.unpack(tensors["previous.manoeuvre_memory"])
    elapsed = tensors["elapsed"][:, None]
    sample = measure_kinematics(tensors)
    features = compute_manoeuvre_features(sample, previous, elapsed)
    weights = GruWeights.from_tensors(tensors, WEIGHTS_PREFIX + MANOEUVRE_SPEC.name)
    hidden, (output,) = SequenceClassifier(MANOEUVRE_SPEC, weights).step(
        features, previous["hidden"]
    )
    none, probabilities = output.logits.softmax(dim=1).split([1, len(MANOEUVRES)], dim=1)

    has_previous = previous["step_count"].clamp(max=1)
    observed_duration = previous["observed_duration"] + elapsed * has_previous
    trigger_duration = previous["trigger_duration"] + elapsed * (previous["step_count"] - 1).relu()
    was_observed = (observed_duration >= MIN_OBSERVED_DURATION_S - TIME_EPSILON_S).float()
    is_observable = was_observed * sample["ego_known"]
    probabilities = torch.where(has_previous > 0.5, probabilities, -1.0)
    active = update_trigger(
        previous["active"],
        probabilities,
        start_threshold=START_THRESHOLD,
        stop_threshold=STOP_THRESHOLD,
        may_start=is_observable * (previous["probabilities"] > PREVIOUS_STEP_THRESHOLD).float(),
    )

    active_state = (active * _ACTIVE_STATE_INDICES).sum(dim=1, keepdim=True)
    active_confidence = (active * probabilities).sum(dim=1, keepdim=True)
    is_none = is_observable * (none > 0.5).float() * (1 - active_state.clamp(max=1))
    state = sample | {
        "step_count": has_previous + 1,
        "observed_duration": observed_duration,
        "trigger_duration": trigger_duration,
        "probabilities": probabilities,
        "active": active,
        "hidden": torch.where(has_previous > 0.5, hidden, 0.0),
    }
    return {
        "fluent_probabilities": probabilities,
        "fluent_active": active,
        "fluent_ages": clamp_onset_age(output.age, trigger_duration) * _PER_FLUENT,
        "fluent_observable": is_observable * _PER_FLUENT,
        "manoeuvre_state": (active_state + is_none * _NONE_INDEX).reshape(-1),
        "manoeuvre_confidence": (active_confidence + is_none * none).reshape(-1),
        "manoeuvre_memory": _STATE.pack(state),
    }


def define_manoeuvres_graph() -> GraphDefinition:
    inputs = {name: torch.zeros(2, *shape) for name, shape in _INPUT_SHAPES.items()}
    for key, shape in MANOEUVRE_SPEC.get_weight_shapes().items():
        inputs[WEIGHTS_PREFIX + key] = torch.zeros(shape)
    return GraphDefinition(run_manoeuvres, inputs)
