"""Paths of the shipped data files: inside the installed package, or beside it in a checkout."""

from pathlib import Path

_PACKAGE_DIRECTORY = Path(__file__).parent


def shipped_bundle() -> Path:
    """Return the directory of the shipped model bundle."""
    installed = _PACKAGE_DIRECTORY / "model"
    return installed if installed.is_dir() else _PACKAGE_DIRECTORY.parent / "resource/model"


def get_sample_path() -> Path:
    """Return the path of the rendered sample video."""
    installed = _PACKAGE_DIRECTORY / "resource/sample.mp4"
    return installed if installed.is_file() else _PACKAGE_DIRECTORY.parent / "resource/sample.mp4"


def get_message_directory() -> Path:
    """Return the directory of the `.msg` files."""
    installed = _PACKAGE_DIRECTORY / "definitions"
    return installed if installed.is_dir() else _PACKAGE_DIRECTORY.parent / "msg"
