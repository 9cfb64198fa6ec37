"""What all recordings gave, as an event table and as labels."""

import hashlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from carfluent_ros.io.clip_labels import CLIP_LABEL_FILE
from carfluent_ros.io.labels import LABEL_FILE, CarLabel, ImageLabel
from carfluent_ros.io.tables import write_table
from carfluent_ros.mining.finds import Find
from carfluent_ros.mining.tasks import Task, clip_file, frame_file, printable
from carfluent_ros.system.atomic import atomic_write

Row = dict[str, Any]
_CORNERS = ("x1", "y1", "x2", "y2")
EVENT_COLUMNS = {
    **dict.fromkeys(("recording", "topic"), "string"),
    "car": "int64",
    "fluent": "string",
    **dict.fromkeys(("onset_s", "start_s", "end_s", "stamp", "confidence"), "float64"),
    "end_reason": "string",
    "frame": "int64",
    **dict.fromkeys((*_CORNERS, "range_m"), "float64"),
    "clip": "string",
}
_LABEL_COLUMNS = (
    *("clip", "topic", "car", "box_frame", *_CORNERS, "fluent", "start_s", "end_s"),
    *("label_origin", "confidence", "video"),
)
_ORIGIN = "model-labelled"


class Harvest:
    """Each output is made anew from the recordings' own results, so none has a row twice."""

    def __init__(self, out: Path, tasks: Sequence[Task]) -> None:
        """`tasks` are finished."""
        self._out, self._tasks = out, tasks
        self.events = 0
        self.notes: list[str] = []

    def write(self, failures: Mapping[Task, str], *, parquet: bool) -> Path:
        """Returns the event table's path."""
        table = self._out / f"events.{'parquet' if parquet else 'csv'}"
        rows = [_event_row(*each, self._out) for each in self._finds()]
        self.events = len(rows)
        with atomic_write(table) as file:
            _write_parquet(file, rows) if parquet else write_table(file, list(EVENT_COLUMNS), rows)
        with atomic_write(self._out / "recordings.csv") as file:
            columns = "recording", "topic", "frames", "events", "failure", "notes"
            write_table(file, columns, self._recordings(failures))
        labels = (_label_row(*each, self._out) for each in self._finds())
        self._keeping_edits(CLIP_LABEL_FILE, lambda file: write_table(file, _LABEL_COLUMNS, labels))
        self._keeping_edits(LABEL_FILE, self._write_frame_labels)
        return table

    def _finds(self) -> Iterator[tuple[Task, int, Find]]:
        for task in self._tasks:
            yield from ((task, index, each) for index, each in enumerate(task.finds().finds))

    def _recordings(self, failures: Mapping[Task, str]) -> Iterator[Row]:
        for task in dict.fromkeys([*failures, *self._tasks]):
            row: Row = {"recording": task.name, "topic": task.choice.topic}
            if task.finds_file.exists():
                finds = task.finds()
                row |= {"frames": finds.frame_count, "events": len(finds.finds)}
                row["notes"] = ". ".join(finds.notes)
            yield row | {"failure": failures.get(task)}

    def _write_frame_labels(self, file: Path) -> None:
        with file.open("w", encoding="utf-8") as lines:
            for task in self._tasks:
                lines.writelines(
                    label.line(unset=False) for label in _frame_labels(task, self._out)
                )

    def _keeping_edits(self, name: str, write: Callable[[Path], None]) -> None:
        """A file that isn't as we wrote it has a user's corrections. The new goes beside it."""
        path, number = self._out / name, 1
        while path.exists() and not self._receipt(path, path).exists():
            number += 1
            path = self._out / f"{Path(name).stem}.{number}{Path(name).suffix}"
        with atomic_write(path) as file:
            write(file)
            (receipt := self._receipt(path, file)).parent.mkdir(parents=True, exist_ok=True)
            receipt.touch()
        for older in set(receipt.parent.iterdir()) - {receipt}:
            older.unlink()
        if number > 1:
            self.notes.append(f"{name} has your changes and is kept; all labels are in {path.name}")

    def _receipt(self, path: Path, content: Path) -> Path:
        return self._out / ".written" / path.name / hashlib.sha256(content.read_bytes()).hexdigest()


def _video(task: Task, index: int, find: Find, out: Path) -> str | None:
    video = task.clips_folder / clip_file(index, find)
    return video.relative_to(out).as_posix() if video.exists() else None


def _corners(find: Find) -> Row:
    return {name: round(value, 1) for name, value in zip(_CORNERS, find.box, strict=True)}


def _event_row(task: Task, index: int, find: Find, out: Path) -> Row:
    return {
        "recording": printable(task.name),
        "topic": task.choice.topic,
        "car": find.car,
        "fluent": str(find.fluent),
        "onset_s": round(find.onset, 3),
        "start_s": round(find.start, 3),
        "end_s": find.end and round(find.end, 3),
        "stamp": round(find.stamp, 6),
        "confidence": round(find.confidence, 3),
        "end_reason": find.end_reason and str(find.end_reason),
        "frame": find.frame,
        **_corners(find),
        "range_m": find.range_m and round(find.range_m, 1),
        "clip": _video(task, index, find, out),
    }


def _label_row(task: Task, index: int, find: Find, out: Path) -> Row:
    return {
        "clip": os.path.relpath(task.path.resolve(), out.resolve()),
        "topic": task.choice.topic,
        "car": f"car {find.car}",
        "box_frame": find.frame,
        **_corners(find),
        "fluent": find.fluent,
        "start_s": round(find.onset, 2),
        "end_s": round(find.start if find.end is None else find.end, 2),
        "label_origin": _ORIGIN,
        "confidence": round(find.confidence, 2),
        "video": _video(task, index, find, out),
    }


def _frame_labels(task: Task, out: Path) -> Iterator[ImageLabel]:
    frames: dict[int, tuple[float, dict[int, CarLabel]]] = {}
    for find in task.finds().finds:
        for each in find.trajectory:
            if each.label is not None:
                frames.setdefault(each.frame, (each.time, {}))[1][find.car] = each.label
    for frame, (time, cars) in sorted(frames.items()):
        yield ImageLabel(
            format=1,
            file=(task.place / frame_file(frame)).relative_to(out).as_posix(),
            clip=printable(task.title),
            frame=frame,
            stamp=round(time, 4),
            cars=list(cars.values()),
            label_origin=_ORIGIN,
            partial=True,
        )


def _write_parquet(file: Path, rows: list[Row]) -> None:
    import pyarrow.parquet

    schema = pyarrow.schema(EVENT_COLUMNS.items())
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows, schema), file)
