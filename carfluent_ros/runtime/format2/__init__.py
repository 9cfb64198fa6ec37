"""Migration of bundle format 2, which held weights but not the computation that reads them.

The graphs in this directory are that computation. They hold no weights, and they must not be
exported again when the models in `learning.models` change.
"""

from pathlib import Path

from carfluent_ros.runtime.manifest import StageSpecs, read_document, validate_document

_DIRECTORY = Path(__file__).parent
SHIPPED_MANIFEST = _DIRECTORY / "shipped_manifest.json"
"""That of the format 2 bundle that was shipped. It identifies the files that came from it."""


def load_stages() -> tuple[StageSpecs, dict[str, bytes]]:
    """Return the stages of every format 2 bundle, and their weight-free graphs by file name."""
    path = _DIRECTORY / "stages.json"
    stages = validate_document(StageSpecs, read_document(path), path)
    return stages, {graph.name: graph.read_bytes() for graph in _DIRECTORY.glob("*.onnx")}
