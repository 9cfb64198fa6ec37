"""Training labels: a folder of images with a `labels.jsonl` of one line per image."""

import difflib
import itertools
from collections import defaultdict
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field, FiniteFloat, ValidationError, model_validator

from carfluent_ros.errors import InputError, format_validation_error
from carfluent_ros.vocabulary import CarType, Fluent, Part, Status, View, get_part_status

LABEL_FILE = "labels.jsonl"

_Corners = tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]


def _ordered(box: _Corners) -> _Corners:
    if box[2] <= box[0] or box[3] <= box[1]:
        raise ValueError("a box is x1, y1, x2, y2 with x1 < x2 and y1 < y2")
    return box


LabelBox = Annotated[_Corners, AfterValidator(_ordered)]


class _Label(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _no_misspelt_key(cls, entry: Any) -> Any:
        """Other keys are the user's own, but a misspelt one would silently lose its label."""
        absent = (
            [key for key in cls.model_fields if key not in entry] if isinstance(entry, dict) else []
        )
        for key in sorted(entry.keys() - cls.model_fields.keys()) if absent else ():
            for meant in difflib.get_close_matches(key.strip().lower(), absent, cutoff=0.75):
                raise ValueError(f"{key!r} is no key; write {meant!r}")
        return entry


class PartLabel(_Label):
    """`unknown` with a box teaches where the part is; a status with no box, only the status."""

    status: Status = Status.UNKNOWN
    box: LabelBox | None = None


class CarLabel(_Label):
    """What is known of one car. Whatever is left out is not trained on."""

    box: LabelBox
    id: int | None = None
    view: View = View.UNKNOWN
    type: CarType = CarType.UNKNOWN
    azimuth: FiniteFloat | None = None
    """Degrees from the car's nose to the camera, towards its left: a finer `view`."""
    distance: FiniteFloat | None = None
    """Metres from the camera, over the ground."""
    parts: dict[Part, PartLabel] = Field(default_factory=dict)
    fluents: dict[Fluent, float] = Field(default_factory=dict)
    footprint: list[tuple[float, float]] | None = None
    """Renders only: the corners of the ground under the car, for its shadow."""

    @model_validator(mode="after")
    def _statuses_fit_their_parts(self) -> "CarLabel":
        for part, label in self.parts.items():
            own = get_part_status(part, active=False), get_part_status(part, active=True)
            if label.status not in (*own, Status.UNKNOWN, Status.OCCLUDED):
                raise ValueError(f"{part} can be {own[0]} or {own[1]}, not {label.status}")
        return self


class ImageLabel(_Label):
    format: Literal[1] = 1
    file: str
    clip: str | None = None
    """Tells apart the clips of one folder."""
    frame: int | None = None
    """The image's place in its clip, if it is of one."""
    stamp: FiniteFloat | None = None
    """Its time in that clip, in seconds."""
    mask: str | None = None
    night: bool = False
    cars: list[CarLabel]
    label_origin: str | None = None
    partial: bool | None = None
    """Whether the image may have cars without a label."""

    def line(self, *, unset: bool = True) -> str:
        """Without what is `unset`, it doesn't say that a car has no fluents."""
        return self.model_dump_json(exclude_none=True, exclude_unset=not unset) + "\n"


def read_labels(place: Path) -> list[ImageLabel]:
    """Every line of a label file, or of a folder's, checked, with the files it names present."""
    path = place if place.is_file() else place / LABEL_FILE
    folder = path.parent
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except (OSError, UnicodeError) as error:
        raise InputError(f"can't read {path} ({error}); see docs/labels.md") from error
    labels = []
    for number, line in enumerate(lines, start=1):
        if not line.strip():
            continue
        try:
            label = ImageLabel.model_validate_json(line)
        except ValidationError as error:
            raise InputError(f"{path}, line {number}: {format_validation_error(error)}") from error
        if not (folder / label.file).is_file():
            raise InputError(f"{path}, line {number}: {label.file} is missing; correct its path")
        labels.append(label)
    return labels


def by_clip(labels: list[ImageLabel], path: Path) -> list[list[ImageLabel]]:
    """The frames of each clip of the file `path`, in order."""
    clips = defaultdict(list)
    for label in labels:
        if label.stamp is None:
            raise InputError(f"{path}: {label.file} has no stamp; give its time in seconds")
        clips[label.clip].append(label)
    for frames in clips.values():
        frames.sort(key=lambda label: label.stamp or 0)
        for a, b in itertools.pairwise(frames):
            if a.stamp == b.stamp:
                raise InputError(
                    f"{path}: {a.file} and {b.file} have the same stamp; "
                    "correct it, or name each one's clip"
                )
    return list(clips.values())
