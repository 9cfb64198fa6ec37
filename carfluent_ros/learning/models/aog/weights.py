"""The And-Or graph's weights and their file, `graph.safetensors`."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from carfluent_ros.errors import InputError
from carfluent_ros.learning.models.aog.structure import TERMINAL_COUNT
from carfluent_ros.vocabulary import PARSED_TYPES, PARTS, VIEWS

_FIELD_BY_KEY = {
    "view_templates": "view_templates",
    "type_templates": "type_templates",
    "body_bias": "body_bias",
    "body_deformation": "body_deformation",
    "part_templates": "part_templates",
    "anchors": "anchors",
    "deformation": "deformation",
    "part_bias": "part_bias",
    "occluded_bias": "occluded_bias",
    "box_weights": "box_weights",
    "box_bias": "box_bias",
    "root_calibration": "root_calibration",
    "motion": "motion",
    "view_change": "view_change",
    "path_weights": "path_weights",
    "status_change": "status_change",
}
"""The keys are a file format. Only the field names may change."""


@dataclass(frozen=True)
class AogWeights:
    """A deformation holds the weights on (dx, dx², dy, dy²), the offset from an anchor in cells."""

    view_templates: Tensor
    """(V, C). The body's template is the sum of its view's and its type's."""
    type_templates: Tensor
    """(T, C)"""
    body_bias: Tensor
    """(V, T)"""
    body_deformation: Tensor
    """(4,), anchored at the centre of the detector's box."""
    part_templates: Tensor
    """(V, P, K, C)"""
    anchors: Tensor
    """(V, P, K, 2), relative to the body."""
    deformation: Tensor
    """(V, P, K, 4)"""
    part_bias: Tensor
    """(V, P, K)"""
    occluded_bias: Tensor
    """(V, P)"""
    box_weights: Tensor
    """(P, K, 4, C): maps a terminal's features to its box's offset and log size, in cells."""
    box_bias: Tensor
    """(P, K, 4)"""
    root_calibration: Tensor
    """(2,): the slope and offset that map the root's score to the logit of a car."""
    motion: Tensor
    """(2,): the cost per squared cell of flow residual, and the cap on that cost."""
    view_change: Tensor
    """(V, V): the cost of each pair of views in consecutive parses."""
    path_weights: Tensor
    """(7,): the part HMM's costs of (dx, dx², dy, dy², ds, ds², 1 - IoU), with s the log scale."""
    status_change: Tensor
    """(3, 3): the part HMM's cost of a transition from the row's status to the column's."""

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor], prefix: str = "") -> "AogWeights":
        """Read each field from `tensors[prefix + key]`, without validation."""
        return cls(**{field: tensors[prefix + key] for key, field in _FIELD_BY_KEY.items()})

    @classmethod
    def from_bytes(cls, data: bytes) -> "AogWeights":
        """Parse a weights file. Raises `InputError` for a missing, misshapen or infinite tensor."""
        try:
            tensors = load(data)
        except SafetensorError as error:
            raise InputError(
                f"the And-Or graph's weights are not a safetensors file ({error}); "
                "copy the bundle again"
            ) from error
        _validate_tensors(tensors)
        return cls.from_tensors({key: tensor.float() for key, tensor in tensors.items()})

    def to_bytes(self) -> bytes:
        """Serialise as float32. Raises `InputError` for what `from_bytes` would reject."""
        tensors = {
            key: getattr(self, field).detach().to("cpu", torch.float32, copy=True).contiguous()
            for key, field in _FIELD_BY_KEY.items()
        }
        _validate_tensors(tensors)
        return save(tensors)


def get_weight_shapes(channel_count: int) -> dict[str, tuple[int, ...]]:
    """Return the shape of each tensor of a weights file, by key."""
    terminals = (len(PARTS), TERMINAL_COUNT)
    return {
        "view_templates": (len(VIEWS), channel_count),
        "type_templates": (len(PARSED_TYPES), channel_count),
        "body_bias": (len(VIEWS), len(PARSED_TYPES)),
        "body_deformation": (4,),
        "part_templates": (len(VIEWS), *terminals, channel_count),
        "anchors": (len(VIEWS), *terminals, 2),
        "deformation": (len(VIEWS), *terminals, 4),
        "part_bias": (len(VIEWS), *terminals),
        "occluded_bias": (len(VIEWS), len(PARTS)),
        "box_weights": (*terminals, 4, channel_count),
        "box_bias": (*terminals, 4),
        "root_calibration": (2,),
        "motion": (2,),
        "view_change": (len(VIEWS), len(VIEWS)),
        "path_weights": (7,),
        "status_change": (3, 3),
    }


def _validate_tensors(tensors: Mapping[str, Tensor]) -> None:
    def make_error(problem: str) -> InputError:
        return InputError(f"the And-Or graph's weights are invalid: {problem}; train it again")

    if missing_keys := sorted(_FIELD_BY_KEY.keys() - tensors.keys()):
        raise make_error(f"{', '.join(missing_keys)} missing")
    channel_count = tensors["view_templates"].numel() // len(VIEWS)
    for key, expected_shape in get_weight_shapes(channel_count).items():
        if (shape := tuple(tensors[key].shape)) != expected_shape:
            raise make_error(f"{key} has shape {shape}, expected {expected_shape}")
        if not tensors[key].isfinite().all():
            raise make_error(f"{key} is not finite")
