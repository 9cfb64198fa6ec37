"""Which files make a bag, and what a user chooses in one."""

import re
from dataclasses import dataclass
from pathlib import Path

from carfluent_ros.errors import InputError
from carfluent_ros.imaging.images import get_natural_sort_key

METADATA = "metadata.yaml"
_STORAGE = re.compile(r"[^.].*\.(mcap|db3|bag|bag\.active)(\.zstd)?", re.IGNORECASE | re.DOTALL)
_PIECE = re.compile(r"(.*)_\d+\.(mcap|db3)(\.zstd)?", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class Choice:
    topic: str = ""
    """Of the images. It may be left out if there is only one."""
    odometry_topic: str = ""
    """Without it, the one with the most messages."""
    base_frame: str = "base_link"
    base_height: float = 0.0


def is_storage(path: Path) -> bool:
    return _STORAGE.fullmatch(path.name) is not None


def bag_files(path: Path) -> list[Path]:
    """In order. None, if `path` is not one bag: a file, or the folder that rosbag2 writes."""
    if not path.is_dir():
        return [path] if is_storage(path) else []
    try:
        found = {each for each in path.iterdir() if is_storage(each)}
    except OSError as error:
        raise InputError(f"can't list {path}: {error.strerror}; check the path") from error
    # A compression that was cut short leaves the whole original beside it.
    files = [f for f in found if f.suffix != ".zstd" or f.with_suffix("") not in found]
    # The metadata is written last, so a bag that was cut short has none.
    stems = {(piece := _PIECE.fullmatch(each.name)) and piece[1] for each in files}
    if _is_described(path) or stems == {path.resolve().name}:
        return sorted(files, key=get_natural_sort_key)
    return []


def _is_described(folder: Path) -> bool:
    try:
        with (folder / METADATA).open("rb") as file:
            return b"rosbag2_bagfile_information" in file.read(4096)
    except OSError:
        return False


def parts_of(path: Path) -> list[Path]:
    """An input, and whatever else must not be overwritten if it is a bag."""
    return [path, path / METADATA, *bag_files(path)]
