"""Opening a video, a directory of images or a bag as a recording, and writing video.

PyAV and rosbags are imported on first use, so a directory of images needs neither.
"""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

from carfluent_ros.errors import InputError
from carfluent_ros.imaging.images import list_images, read_image
from carfluent_ros.imaging.raw import BitDepth
from carfluent_ros.io.bags.files import Choice, bag_files, is_storage
from carfluent_ros.io.recording import INPUT_KINDS, Recording
from carfluent_ros.scene import Frame

FOLDER_FPS = 10.0


def open_recording(
    path: Path, *, fps: float = FOLDER_FPS, choice: Choice | None = None
) -> Recording:
    """A video, a folder of images taken `fps` times a second, or the `choice` of a bag.

    A bag keeps its stamps. The others' begin at 0.
    """
    if not path.exists():
        raise InputError(f"{path} does not exist; give {INPUT_KINDS}")
    if bag_files(path):
        with _report_missing_module(f"read {path}"):
            from carfluent_ros.io.bags.frames import open_bag

        return open_bag(path, choice or Choice())
    if path.is_dir():
        images = _images_in(path)
        return Recording(path, _folder_frames(images, fps), len(images), len(images) / fps)
    with _report_missing_module(f"read {path}"):
        from carfluent_ros.io.pyav import open_video

    return open_video(path, fps)


def video_writer(path: Path) -> contextlib.AbstractContextManager[Callable[[Frame], None]]:
    """Return a context that yields a function to append a frame. The first sets the size."""
    with _report_missing_module(f"write {path}"):
        from carfluent_ros.io.pyav import open_video_writer

    return open_video_writer(path)


@contextlib.contextmanager
def _report_missing_module(action: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"can't {action} without the Python module {error.name}; install the dependencies "
            "of carfluent_ros, or use a directory of images"
        ) from error


def _images_in(folder: Path) -> list[Path]:
    try:
        return list_images(folder)
    except InputError:
        if stray := next((each for each in folder.glob("*") if is_storage(each)), None):
            raise InputError(
                f"{folder} is not one bag; name a file, such as {stray.name}"
            ) from None
        raise


def _folder_frames(paths: list[Path], fps: float) -> Iterator[Frame | InputError]:
    depth = BitDepth()
    for index, path in enumerate(paths):
        try:
            yield Frame(read_image(path, depth), index / fps)
        except InputError as error:
            yield error
