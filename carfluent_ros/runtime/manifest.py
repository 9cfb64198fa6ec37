"""The schema of a bundle's `manifest.json`. Every alias is a key of the file format."""

import json
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from carfluent_ros.errors import InputError, format_validation_error

FORMAT = 3
MANIFEST = "manifest.json"
FileName = Annotated[str, Field(pattern=r"^\w[\w.-]*$")]
"""A name inside the bundle's directory, never a path."""
Schema = TypeVar("Schema", bound=BaseModel)


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, populate_by_name=True, allow_inf_nan=False)


class DetectorSpec(_Section):
    """The parameters that decode the detector's outputs."""

    anchors: list[list[tuple[float, float, float, float]]] = Field(alias="anchors")
    """For each level, boxes around the origin in the order of the proposal network's channels."""
    delta_weights: tuple[float, float, float, float] = Field(alias="delta_weights")
    proposals: int = Field(alias="proposals", default=64, ge=1, le=1000)
    zoom: int = Field(alias="zoom", default=1, ge=1, le=4)
    """The factor on the width and height of every input size."""


class GraphSpec(_Section):
    file: FileName = Field(alias="file")
    weights: FileName | None = Field(alias="weights", default=None)
    """The safetensors file that holds the graph's `weights.<key>` inputs."""
    input_names: dict[str, str] = Field(alias="input_names", default={})
    force_fp32: bool = Field(alias="force_fp32", default=False)
    gate: str | None = Field(alias="gate", default=None)


class StageSpec(_Section):
    graphs: list[GraphSpec] = Field(alias="graphs", min_length=1)
    min_interval_s: float = Field(alias="min_interval_s", default=0, ge=0)
    """The minimum time between two runs for one track."""

    @property
    def file_names(self) -> set[str]:
        return {name for graph in self.graphs for name in (graph.file, graph.weights) if name}


class StageSpecs(_Section):
    flow: StageSpec = Field(alias="flow")
    parse: StageSpec = Field(alias="parse")
    signals: StageSpec = Field(alias="signals")
    manoeuvres: StageSpec = Field(alias="manoeuvres")
    crop_margins: tuple[float, float, float, float] = Field(alias="crop_margins")
    """The offsets from a car's box to the window of the `parse` stage's crop, in car heights."""

    @property
    def all_stages(self) -> tuple[StageSpec, ...]:
        return self.flow, self.parse, self.signals, self.manoeuvres

    @property
    def file_names(self) -> set[str]:
        return {name for stage in self.all_stages for name in stage.file_names}


class FileListing(_Section):
    """The keys that formats 2 and 3 share."""

    format: int = Field(alias="format")
    detector: DetectorSpec = Field(alias="detector")
    sha256: dict[FileName, str] = Field(alias="sha256")


class Manifest(FileListing):
    stages: StageSpecs = Field(alias="stages")
    borrowed: list[FileName] = Field(alias="borrowed", default=[])
    """The weight files that come from a shipped bundle, and so are under its terms."""

    def to_json(self) -> bytes:
        return self.model_dump_json(by_alias=True, exclude_none=True, indent=1).encode() + b"\n"


def read_document(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is not JSON; copy the bundle again") from error


def validate_document(schema: type[Schema], document: Any, path: Path) -> Schema:
    try:
        return schema.model_validate(document)
    except ValidationError as error:
        raise InputError(
            f"{path} is damaged ({format_validation_error(error)}); copy the bundle again"
        ) from error
