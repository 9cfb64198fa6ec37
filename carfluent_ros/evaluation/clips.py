"""Labelled clips, to be played as they are, mirrored, slower or smaller."""

import bisect
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import cv2

from carfluent_ros.errors import InputError
from carfluent_ros.evaluation.events import Span
from carfluent_ros.evaluation.recorded import Recorded
from carfluent_ros.evaluation.take import Take, slim
from carfluent_ros.io.bags.bag import Bag
from carfluent_ros.io.bags.files import Choice, bag_files
from carfluent_ros.io.bags.types import FLUENTS, IMAGES
from carfluent_ros.io.clip_labels import ClipLabel, read_clip_labels
from carfluent_ros.io.recording import Elapsed, Recording
from carfluent_ros.io.video import FOLDER_FPS, open_recording
from carfluent_ros.pipeline import Pipeline
from carfluent_ros.playback import Playback
from carfluent_ros.scene import Frame, Scene
from carfluent_ros.vocabulary import Fluent, mirror_enum

_OVER_S = 1.0


@dataclass(frozen=True)
class Clip:
    path: Path
    labels: list[ClipLabel]
    mirror: bool = False
    every: int = 1
    """Play one frame in this many."""
    shrink: int = 1
    choice: Choice = field(default_factory=Choice)

    def play(self, pipeline: Pipeline, *, most_fps: float = 1e6) -> Playback:
        """Stamped from its first frame, as the labels are."""
        recording = self._open()
        return Playback(
            pipeline, replace(recording, frames=self._altered(recording.frames, most_fps))
        )

    def take(self, pipeline: Callable[[], Pipeline], recorded: Recorded | None = None) -> Take:
        """A clip that is a bag of our messages and no images is its own `recorded`."""
        if recorded is None and self._has_only_results():
            return self._recorded_take(Recorded(self.path), pictures=False)
        if recorded is not None:
            pictures = self.path.exists() and not self._has_only_results()
            return self._recorded_take(recorded, pictures=pictures)
        playback = self.play(pipeline())
        numbers, scenes, size = [], [], (0, 0)
        for step in playback:
            numbers.append(step.index)
            scenes.append(slim(step.scene))
            size = step.size
        notes = list(playback.notes)
        if playback.skipped and self.every == 1:
            notes.append(
                f"{self.path}: skipped {playback.skipped} bad frames: {playback.first_problem}"
            )
        return self.take_of(
            scenes, size, lambda frame: bisect.bisect_right(numbers, frame) - 1, notes
        )

    def take_of(
        self,
        scenes: list[Scene],
        size: tuple[int, int] | None,
        place: Callable[[int], int] = lambda frame: frame,
        notes: Iterable[str] = (),
    ) -> Take:
        """`place` gives the index in `scenes` of the recording's frame of that number."""
        spans = [
            (label.fluent, replace(self._span(label, size), frame=max(place(label.box_frame), 0)))
            for label in self.labels
        ]
        late = [each for each in self.labels if each.start_s > scenes[-1].stamp + _OVER_S]
        notes = [*notes, *(f"{self.path} ends before its label at {e.start_s} s" for e in late[:1])]
        return Take(
            self.labels[0].clip + f" {self.choice.topic}".rstrip() + " mirrored" * self.mirror,
            scenes,
            [span for word, span in spans if word != "ignore"],
            size[0] if size else None,
            [span for word, span in spans if word == "ignore"],
            self._pictures if size else lambda: iter(()),
            notes,
        )

    def _recorded_take(self, recorded: Recorded, *, pictures: bool) -> Take:
        """The node may have dropped frames, so a label's frame is found by its stamp."""
        stamps: dict[int, float] = {}
        size, last = None, max(label.box_frame for label in self.labels)
        for number, frame in enumerate(self._open().frames if pictures else ()):
            if isinstance(frame, Frame):
                stamps[number], size = frame.stamp, frame.size
                if number >= last:
                    break
        origin, until = next(iter(stamps.values()), None), max(each.end_s for each in self.labels)
        scenes = [slim(*each) for each in recorded.scenes(self.labels[0].clip, origin, until)]
        played = [scene.stamp for scene in scenes]

        def place(frame: int) -> int:
            if origin is None or frame not in stamps:
                return frame
            return bisect.bisect_left(played, stamps[frame] - origin - 1e-4)

        return self.take_of(scenes, size, place)

    def _open(self) -> Recording:
        return open_recording(self.path, fps=self.labels[0].fps or FOLDER_FPS, choice=self.choice)

    def _has_only_results(self) -> bool:
        bag = Bag(self.path) if self.path.exists() and bag_files(self.path) else None
        return bool(bag and bag.topics_of(FLUENTS) and not bag.topics_of(*IMAGES))

    def _pictures(self) -> Iterator[Frame]:
        return (each for each in self._altered(self._open().frames, 1e6) if isinstance(each, Frame))

    def _altered(
        self, frames: Iterator[Frame | InputError], most_fps: float
    ) -> Iterator[Frame | InputError]:
        """A frame that is left out comes as an error, so that the rest keep their numbers."""
        due, elapsed = -math.inf, Elapsed()
        for index, frame in enumerate(frames):
            if isinstance(frame, InputError):
                yield frame
                continue
            frame = replace(frame, stamp=elapsed(frame.stamp))
            if index % self.every or frame.stamp < due:
                yield InputError("the frame is left out")
                continue
            due, image, zoom = frame.stamp + 1 / most_fps, frame.image, 1 / self.shrink
            if self.shrink > 1:
                image = cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
            if self.mirror:  # The odometry and the calibration are of the world as it was.
                frame = Frame(image := cv2.flip(image, 1), frame.stamp)
            yield replace(frame, image=image)

    def spans(self, size: tuple[int, int], fluents: Collection[Fluent]) -> list[Span]:
        """The labels, for frames played at `size`. Any but `fluents` only mean "watched"."""
        spans = (self._span(label, size) for label in self.labels if label.fluent != "ignore")
        return [each if each.fluent in fluents else replace(each, fluent=None) for each in spans]

    def _span(self, label: ClipLabel, size: tuple[int, int] | None) -> Span:
        fluent, box = None if label.fluent in ("none", "ignore") else Fluent(label.fluent), None
        if label.box is not None:
            x1, y1, x2, y2 = (each / self.shrink for each in label.box)
            box = (size[0] - x2, y1, size[0] - x1, y2) if self.mirror and size else (x1, y1, x2, y2)
        fluent = mirror_enum(fluent) if fluent and self.mirror else fluent
        frame = label.box_frame // self.every
        return Span(fluent, label.start_s, label.end_s, frame, box, label.car, label.note)


def clips_in(path: Path, choice: Choice | None = None, *, present: bool = True) -> list[Clip]:
    """Of a label file, or a folder's. Its `topic` column comes before the `choice`."""
    by_clip, choice = defaultdict(list), choice or Choice()
    for label in read_clip_labels(path, present=present):
        by_clip[label.clip, label.topic or choice.topic].append(label)
    folder = path if path.is_dir() else path.parent
    return [
        Clip(folder / name, labels, choice=replace(choice, topic=topic))
        for (name, topic), labels in by_clip.items()
    ]
