"""Wall-clock time of each stage of a step."""

import time

from carfluent_ros.vocabulary import StrEnum


class StageName(StrEnum):
    DECODE = "decode"
    TRACK = "track"
    DETECT = "detect"
    PARSE = "parse"
    EGO_MOTION = "ego_motion"
    LAMPS = "lamps"
    FLUENTS = "fluents"
    SCENE = "scene"


class Encoding(StrEnum):
    """The input of the stage `DECODE` in a benchmark."""

    FILE = "file"
    RAW = "raw"
    JPEG = "jpeg"


class StageTimer:
    def __init__(self) -> None:
        self.restart()

    def restart(self) -> None:
        self.seconds: dict[StageName, float] = {}
        """The time of each stage that has run since the last restart."""
        self._start = time.perf_counter()

    def record_stage(self, stage: StageName) -> None:
        """Add the time since the last call, or since the restart, to `stage`."""
        now = time.perf_counter()
        self.seconds[stage] = self.seconds.get(stage, 0) + now - self._start
        self._start = now
