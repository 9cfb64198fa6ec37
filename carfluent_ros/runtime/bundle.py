"""A model bundle: a directory of ONNX graphs, their weights and a manifest."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from carfluent_ros.errors import InputError
from carfluent_ros.resources import shipped_bundle
from carfluent_ros.runtime import format2
from carfluent_ros.runtime.manifest import (
    FORMAT,
    MANIFEST,
    DetectorSpec,
    FileListing,
    Manifest,
    StageSpecs,
    read_document,
    validate_document,
)
from carfluent_ros.settings import Settings
from carfluent_ros.system.atomic import atomic_write

__all__ = ["Bundle", "DetectorSpec", "load_bundle", "shipped_bundle"]

PROPOSALS = "proposals.onnx"
REGIONS = "regions.onnx"
PARTS = "parts.onnx"
GRAPH_WEIGHTS = "graph.safetensors"
LAMPS = "lamps.onnx"
BRAKES = "brakes.onnx"
READERS = "readers.safetensors"
OUTLINES = "outlines.onnx"
TREES = "trees.safetensors"
CLASSIFIER = "classifier.safetensors"
SEGMENTER = (OUTLINES, TREES)

_BORROWABLE = (LAMPS, BRAKES, READERS, *SEGMENTER)
"""The files that work with any detector, part network and And-Or graph."""
_WEIGHT_FILES = (PROPOSALS, REGIONS, PARTS, GRAPH_WEIGHTS, *_BORROWABLE, CLASSIFIER)


@dataclass(frozen=True)
class Bundle:
    detector: DetectorSpec
    stages: StageSpecs
    networks: dict[str, bytes]
    """Every file but the manifest, by name."""
    shipped_digests: frozenset[str] = frozenset()
    """The SHA-256 of the files that are known to come from a shipped bundle."""

    @classmethod
    def load(cls, directory: Path) -> "Bundle":
        """Read a bundle of format 3, or migrate one of format 2. Raises `InputError`."""
        try:
            return _read_bundle(directory)
        except OSError as error:
            raise InputError(
                f"can't read {error.filename}: {error.strerror}; give a model bundle's directory"
            ) from error

    @classmethod
    def from_files(cls, detector: DetectorSpec, files: Mapping[str, bytes]) -> "Bundle":
        """Return a bundle of newly trained `files`, with the shipped stages for the rest."""
        shipped = cls.load(shipped_bundle())
        names = shipped.stages.file_names | set(SEGMENTER)
        networks = {name: shipped.networks[name] for name in names} | dict(files)
        return cls(detector, shipped.stages, networks, shipped.shipped_digests)

    @property
    def borrowed_files(self) -> list[str]:
        """The weight files that come from a shipped bundle, and so are under its terms."""
        return [
            name
            for name in _WEIGHT_FILES
            if name in self.networks
            and _compute_digest(self.networks[name]) in self.shipped_digests
        ]

    def describe_weights(self) -> str:
        """Return one line that names the borrowed files, for the start-up log and `doctor`."""
        borrowed = self.borrowed_files
        if not borrowed:
            return "all weights are the bundle's own"
        if set(borrowed) == set(_WEIGHT_FILES):
            return "all weights are the shipped ones"
        return f"borrowed from the shipped bundle, under its terms: {', '.join(borrowed)}"

    def save(self, directory: Path) -> None:
        """Write format 3. The manifest is written last."""
        is_shipped = directory.resolve() == shipped_bundle().resolve()
        manifest = Manifest(
            format=FORMAT,
            detector=self.detector,
            stages=self.stages,
            sha256={name: _compute_digest(self.networks[name]) for name in sorted(self.networks)},
            borrowed=[] if is_shipped else self.borrowed_files,
        )
        for name, data in {**self.networks, MANIFEST: manifest.to_json()}.items():
            with atomic_write(directory / name) as path:
                path.write_bytes(data)


def load_bundle(settings: Settings) -> Bundle:
    return Bundle.load(Path(settings.model).expanduser() if settings.model else shipped_bundle())


def _read_bundle(directory: Path) -> Bundle:
    path = directory / MANIFEST
    document = read_document(path)
    version = document.get("format", FORMAT) if isinstance(document, dict) else FORMAT
    if version == 1:
        raise InputError(
            f"{path} is of format 1, which is no longer read; "
            "load and save the bundle with carfluent_ros 0.5.0"
        )
    if version not in (2, FORMAT):
        raise InputError(f"{path} is of format {version}, not {FORMAT}; upgrade carfluent_ros")
    listing = validate_document(Manifest if version == FORMAT else FileListing, document, path)
    files = _read_files(directory, listing.sha256)
    shipped = _read_digests(shipped_bundle() / MANIFEST)
    shipped_digests = {*shipped.values(), *_read_digests(format2.SHIPPED_MANIFEST).values()}
    if isinstance(listing, Manifest):
        stages = listing.stages
        shipped_digests |= {listing.sha256[name] for name in listing.borrowed if name in files}
    else:
        stages, graphs = format2.load_stages()
        missing = {name: shipped[name] for name in _BORROWABLE if name not in files}
        files |= graphs | _read_files(shipped_bundle(), missing)
    if absent := {PROPOSALS, REGIONS, *SEGMENTER, *stages.file_names} - files.keys():
        raise InputError(f"{path} does not list {min(absent)}; copy the bundle again")
    return Bundle(listing.detector, stages, files, frozenset(shipped_digests))


def _read_files(directory: Path, digests: Mapping[str, str]) -> dict[str, bytes]:
    files = {name: (directory / name).read_bytes() for name in digests}
    for name, data in files.items():
        if _compute_digest(data) != digests[name]:
            raise InputError(f"{directory / name} is damaged; copy the bundle again")
    return files


def _read_digests(path: Path) -> dict[str, str]:
    return dict(validate_document(FileListing, read_document(path), path).sha256)


def _compute_digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
