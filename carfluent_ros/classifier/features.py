"""The descriptors of a clip and their fusions. The values are CLI choices and safetensors keys."""

from carfluent_ros.vocabulary import StrEnum


class Feature(StrEnum):
    TPS = "tps"
    TRAJECTORIES = "trajectories"
    CNN = "cnn"
    STREAMING = "streaming"
    """The fluent probabilities of the streaming pipeline."""


class Fusion(StrEnum):
    TPS = "tps"
    TRAJECTORIES = "trajectories"
    CNN = "cnn"
    TPS_TRAJECTORIES = "tps+trajectories"
    PAPER = "tps+trajectories+cnn"
    ALL = "tps+trajectories+cnn+streaming"

    @property
    def features(self) -> list[Feature]:
        return [Feature(name) for name in self.value.split("+")]
