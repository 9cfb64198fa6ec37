"""The recordings under a folder, each as a task with a place of its own for its results."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import ValidationError

from carfluent_ros.errors import InputError
from carfluent_ros.io.bags.files import Choice, bag_files, is_storage
from carfluent_ros.io.recording import VIDEO_SUFFIXES
from carfluent_ros.mining.finds import Find, Finds
from carfluent_ros.mining.resume import ResumeKeys
from carfluent_ros.settings import Settings

RESULTS, MARKER = "recordings", ".carfluent-mine"
"""In the folder that is written to. The marker keeps its clips from being mined in turn."""
_FINDS, _CLIPS = "finds.json", "clips"


@dataclass(frozen=True)
class Task:
    path: Path
    name: str
    """Its path from the folder that is mined."""
    choice: Choice
    settings: Settings
    place: Path
    """A folder that appears, whole, when the recording has been read."""
    clips: bool
    size: int

    @property
    def title(self) -> str:
        return f"{self.name} {self.choice.topic}".rstrip()

    @property
    def finds_file(self) -> Path:
        return self.place / _FINDS

    @property
    def clips_folder(self) -> Path:
        return self.place / _CLIPS

    def finds(self) -> Finds:
        try:
            return Finds.model_validate_json(self.finds_file.read_bytes())
        except ValidationError as error:
            raise InputError(f"{self.finds_file} is damaged or newer; delete its folder") from error

    @property
    def done(self) -> bool:
        return self.finds_file.exists() and (self.clips_folder.exists() or not self.clips)


def find_tasks(
    folder: Path,
    out: Path,
    settings: Settings,
    choice: Choice,
    topics: Sequence[str],
    notes: list[str],
    *,
    clips: bool,
) -> list[Task]:
    """One for each video, and for each of `topics` in each bag."""
    resume_keys = ResumeKeys(settings)
    tasks = []
    for path in _recordings(folder, out, notes):
        name = path.name if path == folder else path.relative_to(folder).as_posix()
        files = [(each.name, *_state(each)) for each in bag_files(path) or [path]]
        for topic in dict.fromkeys(topics or [""]) if bag_files(path) else [""]:
            chosen = replace(choice, topic=topic) if bag_files(path) else Choice()
            place = resume_keys.find_directory(out / RESULTS, name, files, chosen)
            size = sum(each[1] for each in files)
            tasks.append(Task(path, name, chosen, settings, place, clips, size))
    return tasks


def _state(file: Path) -> tuple[int, int]:
    try:
        return (about := file.stat()).st_size, about.st_mtime_ns
    except OSError:  # Such as a broken link, which fails in its turn.
        return 0, 0


def _recordings(folder: Path, out: Path, notes: list[str]) -> Iterator[Path]:
    """In order, and once each however many links lead to it."""
    seen, waiting = {out.resolve()}, [folder]
    while waiting:
        path = waiting.pop()
        if (real := Path(os.path.realpath(path))) in seen:
            continue
        seen.add(real)
        if not path.is_dir():
            if is_storage(path) or path.suffix.lower() in VIDEO_SUFFIXES:
                yield path
        elif not os.access(path, os.R_OK | os.X_OK):
            notes.append(f"can't read the folder {path}; passing it over")
        elif not (path / MARKER).exists():
            if is_bag := bool(bag_files(path)):
                yield path
            inside = (each for each in path.iterdir() if not (is_bag and is_storage(each)))
            waiting += sorted((each for each in inside if each.name[0] != "."), reverse=True)


def finished(tasks: Sequence[Task], folder: Path) -> list[Task]:
    """Those that are, and the last results of recordings that have since gone or failed."""
    done = [task for task in tasks if task.finds_file.exists()]
    names, places = {printable(task.name) for task in done}, {task.place for task in done}
    earlier = {}
    files = tasks[0].place.parent.glob(f"[!.]*/{_FINDS}")
    for file in sorted(files, key=lambda each: each.stat().st_mtime_ns):
        task = replace(tasks[0], place=file.parent)
        if task.place not in places and (finds := task.finds()).name not in names:
            earlier[finds.name, finds.topic] = replace(
                task, name=finds.name, path=folder / finds.name, choice=Choice(finds.topic)
            )
    return sorted([*done, *earlier.values()], key=lambda task: Path(task.name))


def frame_file(frame: int) -> str:
    return f"frames/{frame:07d}.jpg"


def clip_file(index: int, find: Find) -> str:
    return f"{index + 1:04d}_{find.fluent}.mp4"


def printable(text: str) -> str:
    """A file's name needn't be Unicode."""
    return text.encode(errors="replace").decode()
