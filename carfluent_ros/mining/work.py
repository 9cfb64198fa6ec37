"""One recording's mining. Local workers and Ray's both call `mine_one`."""

import contextlib
import functools
import shutil
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import cv2

from carfluent_ros.errors import InputError
from carfluent_ros.io.recording import Elapsed
from carfluent_ros.io.video import open_recording, video_writer
from carfluent_ros.mining.finds import MARGIN_S, Collector, Find, Finds
from carfluent_ros.mining.tasks import MARKER, Task, clip_file, frame_file, printable
from carfluent_ros.pipeline import Pipeline
from carfluent_ros.playback import Playback
from carfluent_ros.scene import Frame
from carfluent_ros.settings import Settings
from carfluent_ros.system.atomic import create_staging_directory
from carfluent_ros.system.process import tune_process
from carfluent_ros.viz.overlay import mark

_CLIP_WIDTH = 960


def mine_one(task: Task) -> str:
    """Does what is not yet done. Returns why it failed, or nothing."""
    try:
        if not (task.place.parents[1] / MARKER).exists():
            raise InputError(
                f"this worker can't see {task.place.parents[1]}; share it at that path"
            )
        if not task.finds_file.exists():
            with _folder(task.place) as folder:
                finds = _read(task)
                _save_frames(task, finds, folder)
                (folder / task.finds_file.name).write_text(finds.to_json(), encoding="utf-8")
        if not task.done:
            with _folder(task.clips_folder) as folder:
                _save_clips(task, task.finds(), folder)
    except InputError as error:
        return str(error)
    except Exception as error:  # noqa: BLE001 (one recording must not end a fleet's run)
        return repr(error)
    return ""


@contextlib.contextmanager
def _folder(place: Path) -> Iterator[Path]:
    """It takes that place, whole, unless a worker that was given up for lost got there first."""
    with create_staging_directory(place) as scratch:
        (folder := scratch / place.name).mkdir()
        yield folder
        if not place.exists():
            shutil.move(folder, place)


@functools.lru_cache(maxsize=1)
def _pipeline(settings: Settings) -> Pipeline:
    tune_process()
    return Pipeline(settings)


def _read(task: Task) -> Finds:
    recording = open_recording(task.path, choice=task.choice)
    playback, collector, frames = Playback(_pipeline(task.settings), recording), Collector(), 0
    for step in playback:
        collector.add(step.index, step.scene)
        frames += 1
    notes = list(recording.notes)
    if playback.skipped:
        notes.append(f"skipped {playback.skipped} bad frames; the first: {playback.first_problem}")
    if collector.elapsed.jumps:
        notes.append(f"its clock jumps {collector.elapsed.jumps} times, which count as pauses")
    return Finds(
        format=1,
        name=printable(task.name),
        topic=task.choice.topic,
        frame_count=frames,
        notes=[printable(each) for each in notes],
        finds=collector.finds,
    )


def _again(task: Task, last: int) -> Iterator[tuple[int, Frame]]:
    frames = open_recording(task.path, choice=task.choice).frames if last >= 0 else iter(())
    numbered = zip(range(last + 1), frames, strict=False)
    return ((number, frame) for number, frame in numbered if isinstance(frame, Frame))


def _save_frames(task: Task, finds: Finds, folder: Path) -> None:
    wanted = {each.frame for find in finds.finds for each in find.trajectory if each.label}
    for number, frame in _again(task, max(wanted, default=-1)):
        if number in wanted:
            (file := folder / frame_file(number)).parent.mkdir(exist_ok=True)
            file.write_bytes(cv2.imencode(".jpg", frame.image)[1].tobytes())


def _save_clips(task: Task, finds: Finds, folder: Path) -> None:
    """Each is open from a little before its onset until its trajectory ends."""
    waiting = sorted(enumerate(finds.finds), key=lambda each: -each[1].onset)
    filming: list[tuple[Find, Callable[[Frame], None], contextlib.ExitStack]] = []
    elapsed = Elapsed()
    with contextlib.ExitStack() as unfinished:
        for _, frame in _again(task, 2**62 if waiting else -1):
            time = elapsed(frame.stamp)
            while waiting and time >= waiting[-1][1].onset - MARGIN_S:
                index, find = waiting.pop()
                film = unfinished.enter_context(contextlib.ExitStack())
                write = film.enter_context(video_writer(folder / clip_file(index, find)))
                filming.append((find, write, film))
            for find, write, film in filming:
                write(
                    replace(
                        frame, image=mark(frame.image, find.box_at(time), find.fluent, _CLIP_WIDTH)
                    )
                )
                if time >= find.last:
                    film.close()
            filming = [each for each in filming if time < each[0].last]
            if not (waiting or filming):
                break
