"""Atomic writes: a partially written file is never visible under its final name."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from carfluent_ros.errors import InputError

_TEMPORARY_PATHS: set[Path] = set()


def remove_temporary_paths() -> None:
    """Remove the files of all writes in progress, before an exit that skips `finally` blocks."""
    for path in _TEMPORARY_PATHS.copy():
        _remove_path(path)


@contextlib.contextmanager
def _remove_on_exit(path: Path) -> Iterator[None]:
    _TEMPORARY_PATHS.add(path)
    try:
        yield
    finally:
        _remove_path(path)
        _TEMPORARY_PATHS.discard(path)


def _remove_path(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with contextlib.suppress(OSError):
        path.unlink()


@contextlib.contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path that is renamed to `path` if the block raises no exception.

    A pipe or a device, such as /dev/stdout, cannot be replaced, so `path` itself is yielded.
    """
    if path.is_dir():
        raise InputError(f"{path} is a directory; give the path of a file to write")
    if (path.exists() and not path.is_file()) or path.parent in (Path("/dev"), Path("/dev/fd")):
        yield path
        return
    target = path.resolve()
    temporary = target.with_name(f".{target.stem}.{os.getpid()}{target.suffix}")
    with _remove_on_exit(temporary):
        with _report_write_error(path):
            target.parent.mkdir(parents=True, exist_ok=True)
            temporary.touch()
        yield temporary
        temporary.replace(target)


@contextlib.contextmanager
def create_staging_directory(path: Path) -> Iterator[Path]:
    """Yield a temporary sibling directory of `path`, so that a rename to `path` is atomic."""
    staging_directory = path.parent.absolute() / f".unfinished-{secrets.token_hex(4)}"
    with _remove_on_exit(staging_directory):
        with _report_write_error(path):
            staging_directory.mkdir(parents=True)
        yield staging_directory


@contextlib.contextmanager
def _report_write_error(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"can't write {path}: {error.strerror}; choose another path") from error


def check_no_overwrite(inputs: Iterable[Path], outputs: Iterable[Path | None]) -> None:
    """Raise `InputError` if one of `outputs` resolves to an input or to another output."""
    used_paths = {path.resolve() for path in inputs}
    for path in filter(None, outputs):
        if path.resolve() in used_paths:
            raise InputError(
                f"{path} is given twice and would be overwritten; choose another output"
            )
        used_paths.add(path.resolve())
