"""A whole recording through a pipeline."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from carfluent_ros.errors import InputError
from carfluent_ros.io.recording import Recording
from carfluent_ros.pipeline import Pipeline, TrackObservation
from carfluent_ros.scene import Frame, Scene


@dataclass(frozen=True)
class Step:
    index: int
    """The frame's place in the recording, counting those that were skipped."""
    frame: Frame
    scene: Scene
    observations: dict[int, TrackObservation]
    """Empty unless the pipeline's `record_observations` is set."""

    @property
    def size(self) -> tuple[int, int]:
        return self.frame.size


class Playback:
    """Iterates over the usable frames. The last scene holds the ends of all active fluents."""

    def __init__(self, pipeline: Pipeline, recording: Recording) -> None:
        self._pipeline, self._recording = pipeline, recording
        self.skipped = 0
        self.first_problem: InputError | None = None

    @property
    def notes(self) -> list[str]:
        return self._recording.notes

    def __iter__(self) -> Iterator[Step]:
        self._pipeline.reset()
        held = None
        for index, frame in enumerate(self._recording.frames):
            try:
                if isinstance(frame, InputError):
                    raise frame
                step = Step(
                    index, frame, self._pipeline.process(frame), self._pipeline.observations
                )
            except InputError as error:
                self.skipped += 1
                self.first_problem = self.first_problem or error
                continue
            if held is not None:
                yield held
            held = step
        if held is None:
            raise self._recording.unusable(self.first_problem)
        yield replace(
            held, scene=replace(held.scene, events=held.scene.events + self._pipeline.reset())
        )
