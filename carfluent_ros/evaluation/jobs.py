"""From a user's labels to the work of scoring against them."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from carfluent_ros.errors import InputError
from carfluent_ros.evaluation import frame_labels
from carfluent_ros.evaluation.clips import clips_in
from carfluent_ros.evaluation.images import ImageScores
from carfluent_ros.evaluation.recorded import Recorded
from carfluent_ros.evaluation.take import Take
from carfluent_ros.io.bags.files import Choice, parts_of
from carfluent_ros.io.clip_labels import CLIP_LABEL_FILE
from carfluent_ros.io.coco import COCO_FILE, Street, read_streets
from carfluent_ros.io.labels import LABEL_FILE, ImageLabel, by_clip, read_labels
from carfluent_ros.pipeline import Pipeline


@dataclass(frozen=True)
class Job:
    inputs: list[Path]
    run: Callable[[], Take | None]
    """It adds what it finds of single frames to the `ImageScores`."""


@dataclass(frozen=True)
class Planner:
    pipeline: Callable[[], Pipeline]
    """Not called if all is `recorded`."""
    scores: ImageScores
    choice: Choice
    recorded: Recorded | None = None
    given_boxes: bool = False

    def jobs(self, file: Path) -> list[Job]:
        """All labels are read and checked at once."""
        plan = {".jsonl": self._frames, ".json": self._streets}.get(
            file.suffix.lower(), self._clips
        )
        if not (jobs := plan(file)):
            raise InputError(f"{file} has no labels; see docs/labels.md")
        if self.recorded:
            self.recorded.check(len(jobs))
        return jobs

    def _clips(self, file: Path) -> list[Job]:
        if self.given_boxes:
            raise InputError(f"{file} has no box for each frame; leave out --given-boxes")
        clips = clips_in(file, self.choice, present=self.recorded is None)
        return [
            Job(parts_of(clip.path), functools.partial(clip.take, self.pipeline, self.recorded))
            for clip in clips
        ]

    def _streets(self, file: Path) -> list[Job]:
        self._refuse_recorded(file)
        return [Job([e.path], functools.partial(self._detect, e)) for e in read_streets(file)]

    def _detect(self, street: Street) -> None:
        frame_labels.score_street(street, self.pipeline(), self.scores)

    def _frames(self, file: Path) -> list[Job]:
        labels, folder = read_labels(file), file.parent
        photos = [[each] for each in labels if each.stamp is None]
        clips = by_clip([each for each in labels if each.stamp is not None], file)
        if photos:
            self._refuse_recorded(file)
        return [
            Job([folder / each.file for each in some], functools.partial(self._score, folder, some))
            for some in photos + clips
        ]

    def _score(self, folder: Path, labels: list[ImageLabel]) -> Take | None:
        scores, given = self.scores, self.given_boxes
        if labels[0].stamp is None:
            frame_labels.score_photo(folder, labels[0], self.pipeline(), scores, given=given)
            return None
        if self.recorded:
            take = frame_labels.recorded_clip(folder, labels, self.recorded, scores)
        else:
            take = frame_labels.play_clip(folder, labels, self.pipeline(), scores, given=given)
        return take if take.spans else None

    def _refuse_recorded(self, file: Path) -> None:
        if self.recorded:
            raise InputError(f"{file} has images without a stamp; leave out --recorded")


def label_file(path: Path) -> Path:
    """The file itself, or the first kind that a folder has."""
    names = CLIP_LABEL_FILE, LABEL_FILE, COCO_FILE
    if not path.exists():
        raise InputError(f"{path} does not exist; give a label file, or its folder")
    if not path.is_dir():
        return path
    for name in names:
        if (path / name).exists():
            return path / name
    raise InputError(f"{path} has none of {', '.join(names)}; name the label file")
