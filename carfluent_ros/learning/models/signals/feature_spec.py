"""The outputs of the lamp network, and the inputs and outputs of the signal classifier."""

from carfluent_ros.learning.models.sequence import FeatureSpec
from carfluent_ros.vocabulary import SIGNALS, Fluent

CELL_LOGITS = ("amber", "amber_rise", "amber_fall", "red_rise", "red_fall")
"""The channels of the lamp network's `maps`. A rise or fall is relative to the reference patch."""
VEHICLE_LOGITS = ("braking", "brake_rise", "brake_fall")
"""The columns of the lamp network's `whole`."""
PERIODIC_SIGNALS = ("amber", "red", "yellowness", "redness")
"""The signals of each cell that drive resonators."""
MAX_LOGIT = 6.0
"""The magnitude of a logit at which the features saturate."""

_VEHICLE_FEATURES = (
    "elapsed",
    "rear_probability",
    "front_probability",
    "height",
    "exposure",
    "exposure_change",
    *VEHICLE_LOGITS,
    "brake_network",
)
_SIDE_FEATURES = (
    *CELL_LOGITS,
    "yellowness_rise",
    "redness_rise",
    "yellowness_fall",
    "redness_fall",
    *(
        f"{signal}_{window}_amplitude"
        for signal in PERIODIC_SIGNALS
        for window in ("short", "long")
    ),
    "surround_rise",
    "surround_fall",
    "visible_fraction",
    "glow_over_baseline",
    "glow_over_recent",
)
SIGNAL_SPEC = FeatureSpec(
    name="signals",
    features=(
        *_VEHICLE_FEATURES,
        *(f"{side}_{name}" for side in ("left", "right") for name in _SIDE_FEATURES),
    ),
    heads=(("blinker_off", *SIGNALS), ("brake_off", "brake_normal", "brake_strong")),
    hidden_size=64,
    swapped_features=tuple((f"left_{name}", f"right_{name}") for name in _SIDE_FEATURES),
    swapped_classes=((Fluent.BLINKER_LEFT, Fluent.BLINKER_RIGHT),),
)
