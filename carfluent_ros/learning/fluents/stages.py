"""The stages of `carfluent train-fluents`. Needs no torch, so the command line can list them."""

from carfluent_ros.vocabulary import StrEnum


class FluentStage(StrEnum):
    LAMPS = "lamps"
    SIGNALS = "signals"
    PANELS = "panels"
    MANOEUVRES = "manoeuvres"
    CLASSIFIER = "classifier"
