"""The packing of the signals graph's state into few tensors."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from carfluent_ros.learning.models.signals.cells import CELL_COUNT, INNER_CELL_COUNT
from carfluent_ros.learning.models.signals.colours import ColourHistory
from carfluent_ros.learning.models.signals.decisions import BlinkerMemory
from carfluent_ros.learning.models.signals.feature_spec import PERIODIC_SIGNALS, SIGNAL_SPEC
from carfluent_ros.learning.models.signals.features import FeatureState
from carfluent_ros.learning.models.signals.flashes import FallHistory
from carfluent_ros.learning.models.signals.resonators import RESONATOR_COUNT, Phasors
from carfluent_ros.learning.models.tracing import TensorLayout

_LAYOUT = TensorLayout(
    {
        "last_chroma": (2, INNER_CELL_COUNT),
        "recent_chroma": (2, INNER_CELL_COUNT),
        "recent_glow": (1, INNER_CELL_COUNT),
        "baseline_glow": (1, INNER_CELL_COUNT),
        "recent_brightness": (1, CELL_COUNT),
        "recent_blue": (1, CELL_COUNT),
        "last_log_exposure": (1,),
        "peak_fall": (2, INNER_CELL_COUNT),
        "last_fall": (2, INNER_CELL_COUNT),
        "hidden": (2 * SIGNAL_SPEC.hidden_size,),
        "active_blinkers": (3,),
        "flash_timers": (4,),
        "is_observed": (1,),
        "observed_duration": (1,),
        "is_brake_active": (1,),
        "row_age": (1,),
    }
)
_PHASOR_SHAPE = (len(PERIODIC_SIGNALS) * RESONATOR_COUNT, INNER_CELL_COUNT)
STATE_SHAPES = {
    "signal_state": (_LAYOUT.size,),
    "phasors_real": _PHASOR_SHAPE,
    "phasors_imaginary": _PHASOR_SHAPE,
}
"""The shape of each state tensor, without the row axis."""


class SignalState(NamedTuple):
    features: FeatureState
    hidden: Tensor
    """(N, 2 * H), of the classifier."""
    blinker: BlinkerMemory
    is_brake_active: Tensor
    row_age: Tensor
    """Seconds since the row's first run. These two are (N, 1)."""


def create_initial_state(row_count: int) -> SignalState:
    return unpack_state(
        {name: torch.zeros(row_count, *shape) for name, shape in STATE_SHAPES.items()}
    )


def unpack_state(tensors: Mapping[str, Tensor]) -> SignalState:
    """Read the state from `tensors`, which has the keys of `STATE_SHAPES`."""
    fields = _LAYOUT.unpack(tensors["signal_state"])
    return SignalState(
        features=FeatureState(
            ColourHistory(*(fields[name] for name in ColourHistory._fields)),
            FallHistory(*(fields[name] for name in FallHistory._fields)),
            Phasors(tensors["phasors_real"], tensors["phasors_imaginary"]),
        ),
        hidden=fields["hidden"],
        blinker=BlinkerMemory(*(fields[name] for name in BlinkerMemory._fields)),
        is_brake_active=fields["is_brake_active"],
        row_age=fields["row_age"],
    )


def pack_state(state: SignalState) -> dict[str, Tensor]:
    """The inverse of `unpack_state`."""
    colours, falls, phasors = state.features
    fields = state._asdict() | colours._asdict() | falls._asdict() | state.blinker._asdict()
    return {
        "signal_state": _LAYOUT.pack(fields),
        "phasors_real": phasors.real,
        "phasors_imaginary": phasors.imaginary,
    }
