"""The frames of a video, a folder of images or a bag, one after another."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

from carfluent_ros.errors import InputError
from carfluent_ros.scene import Frame

VIDEO_SUFFIXES = (".mp4", ".mkv", ".mov", ".avi", ".webm", ".m4v", ".mpg", ".mpeg", ".mts", ".ts")
INPUT_KINDS = "a video, a bag or a folder of images"
_LONGEST_GAP_S, _PAUSE_S = 60.0, 1.1
"""The pause is long enough for the pipeline to begin anew, as it would at the jump."""


@dataclass(frozen=True)
class Recording:
    """A frame that can't be decoded comes as the error that says why, so that reading goes on."""

    path: Path
    frames: Iterator[Frame | InputError]
    length: int | None
    """The number of frames, where the file says."""
    seconds: float = 0.0
    """How long it lasts, likewise; otherwise 0."""
    notes: list[str] = field(default_factory=list)
    """What the user should be told, such as that it is cut short. Reading may add to it."""
    has_odometry: bool = False

    def unusable(self, problem: InputError | None) -> InputError:
        """The error for a recording that gave no frame at all."""
        return InputError(
            f"{self.path} has no usable frame: {problem or 'it is empty; record it again'}"
        )


def read_ahead(recording: Recording) -> Recording:
    """The same, with each frame decoded on another thread while the one before is in use."""

    def frames() -> Iterator[Frame | InputError]:
        with ThreadPoolExecutor(1) as decoder:
            coming = decoder.submit(next, recording.frames, None)
            while (frame := coming.result()) is not None:
                coming = decoder.submit(next, recording.frames, None)
                yield frame

    return replace(recording, frames=frames())


class Elapsed:
    """Seconds from a recording's first frame, in which a jump of its clock is a short pause."""

    def __init__(self) -> None:
        self.jumps = 0
        self._origin: float | None = None
        self._last = 0.0

    def __call__(self, stamp: float) -> float:
        if self._origin is None:
            self._origin = stamp
        elif not -_PAUSE_S < stamp - self._origin - self._last < _LONGEST_GAP_S:
            self._origin, self.jumps = stamp - self._last - _PAUSE_S, self.jumps + 1
        self._last = stamp - self._origin
        return self._last
