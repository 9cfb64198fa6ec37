"""What happens in a folder of clips: a `labels.csv` with a row for each car and fluent."""

import csv
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from carfluent_ros.errors import InputError, format_validation_error
from carfluent_ros.io.tables import as_name, read_table
from carfluent_ros.scene import Box
from carfluent_ros.vocabulary import Fluent

CLIP_LABEL_FILE = "labels.csv"
_NEEDED = ("clip", "fluent", "start_s", "end_s")
_NUMBERS = ("fps", "box_frame", "x1", "y1", "x2", "y2", "start_s", "end_s", "ajar_s")


def _fluent(word: str) -> str:
    if as_name(word) not in (*Fluent, "none", "ignore"):
        raise ValueError(f"{word!r} is no fluent, nor `none` or `ignore`; see docs/labels.md")
    return as_name(word)


class ClipLabel(BaseModel):
    """`none` is a car that was watched and quiet, and `ignore` one that was not judged."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    clip: str
    car: str = ""
    box_frame: int = Field(default=0, ge=0)
    x1: float | None = None
    y1: float | None = None
    x2: float | None = None
    y2: float | None = None
    fluent: Annotated[Fluent | Literal["none", "ignore"], BeforeValidator(_fluent)]
    start_s: float
    end_s: float
    ajar_s: float | None = None
    """When a swinging panel has gone its first 15 degrees."""
    note: str = ""
    topic: str = ""
    """Of a bag that has several cameras."""
    fps: float | None = Field(default=None, ge=1, le=1000)
    """Of a clip that is a folder of images."""

    @model_validator(mode="after")
    def _is_in_order(self) -> "ClipLabel":
        given = any(each is not None for each in (self.x1, self.y1, self.x2, self.y2))
        if given and not (self.box and self.box[0] < self.box[2] and self.box[1] < self.box[3]):
            raise ValueError("a box is x1, y1, x2, y2 with x1 < x2 and y1 < y2")
        if self.end_s < self.start_s:
            raise ValueError("end_s is before start_s")
        return self

    @property
    def box(self) -> Box | None:
        """The car's in frame `box_frame`. None stands for every car."""
        if self.x1 is None or self.y1 is None or self.x2 is None or self.y2 is None:
            return None
        return self.x1, self.y1, self.x2, self.y2


def read_clip_labels(place: Path, *, present: bool = True) -> list[ClipLabel]:
    """Of a file, or of a folder's. The clips that it names are checked to be `present`."""
    path = place if place.is_file() else place / CLIP_LABEL_FILE
    labels = []
    for line, cells in read_table(path, _NEEDED, _NUMBERS):
        if "frame" in cells and "x1" in cells and "box_frame" not in cells:
            raise InputError(f"{path}, row {line} has a box and a frame; call that box_frame")
        try:
            labels.append(ClipLabel.model_validate(cells))
        except ValidationError as error:
            raise InputError(f"{path}, row {line}: {format_validation_error(error)}") from error
        if present and not (path.parent / labels[-1].clip).exists():
            raise InputError(f"{path}, row {line}: {labels[-1].clip} is missing; correct its path")
    return labels


_WRITTEN = [name for name in ClipLabel.model_fields if name not in ("topic", "fps")]


def append_clip_labels(folder: Path, labels: list[ClipLabel]) -> None:
    with (folder / CLIP_LABEL_FILE).open("a", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, _WRITTEN, extrasaction="ignore")
        if not file.tell():
            writer.writeheader()
        writer.writerows(label.model_dump() for label in labels)
