"""The resume key, which names the directory of one recording's results.

It is a hash of all that could change them: the files, the topics, the settings and the bundle.
"""

import functools
import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from carfluent_ros.io.bags.files import Choice
from carfluent_ros.resources import shipped_bundle
from carfluent_ros.runtime import format2
from carfluent_ros.settings import Settings

FileState = tuple[str, int, int]
"""A file's name, size in bytes and modification time in nanoseconds."""


class ResumeKeys:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._manifest = Path(settings.model or shipped_bundle(), "manifest.json").read_bytes()

    def find_directory(
        self, parent: Path, name: str, files: Sequence[FileState], choice: Choice
    ) -> Path:
        """Return the directory in `parent` for the recording `name`. It need not exist.

        Results keyed by the shipped bundle's format 2 manifest count while its weights ship.
        """
        inputs = json.dumps([name, files, encode_choice(choice), encode_settings(self._settings)])
        directory = parent / _compute_key(inputs, self._manifest)
        if directory.exists() or self._settings.model:
            return directory
        format_2_directory = parent / _compute_key(inputs, format2.SHIPPED_MANIFEST.read_bytes())
        if format_2_directory.exists() and self._ships_format_2_weights:
            return format_2_directory
        return directory

    @functools.cached_property
    def _ships_format_2_weights(self) -> bool:
        return all(
            (path := shipped_bundle() / name).is_file()
            and hashlib.sha256(path.read_bytes()).hexdigest() == digest
            for name, digest in json.loads(format2.SHIPPED_MANIFEST.read_bytes())["sha256"].items()
        )


def encode_choice(choice: Choice) -> dict[str, Any]:
    """The keys and their order are part of the resume key."""
    return {
        "topic": choice.topic,
        "odometry_topic": choice.odometry_topic,
        "base_frame": choice.base_frame,
        "base_height": choice.base_height,
    }


def encode_settings(settings: Settings) -> dict[str, Any]:
    """Encode the settings that affect results. The keys and their order are part of the key."""
    return {
        "backend": settings.backend,
        "precision": settings.precision,
        "stride": settings.stride,
        "min_score": settings.min_score,
        "min_height": settings.min_height,
        "max_parsed": settings.max_parsed,
        "near_cars": settings.near_cars,
        "track_timeout": settings.track_timeout,
        "zone_sigmas": settings.zone_sigmas,
        "zone_timeout": settings.zone_timeout,
        "zone_memory": settings.zone_memory,
    }


def _compute_key(inputs: str, manifest: bytes) -> str:
    return hashlib.sha256(inputs.encode() + manifest).hexdigest()[:16]
