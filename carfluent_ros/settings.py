"""The settings that the library, the command line and the node share."""

from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from carfluent_ros.errors import InputError, format_validation_error

BACKENDS = ("tensorrt", "cuda", "openvino")
"""Best first."""
LIVE = frozenset(
    {
        *("stride", "min_score", "min_height", "max_parsed", "near_cars", "track_timeout"),
        *("zone_sigmas", "zone_timeout", "zone_memory", "camera_timeout"),
    }
)
"""The settings that may change between two frames."""
SettingsT = TypeVar("SettingsT", bound="Settings")


class Settings(BaseModel):
    """What a `Pipeline` does. Each field is also a parameter of the node."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    model: str = Field(
        default="", description="Folder of a model bundle; empty for the shipped one."
    )
    backend: Literal["auto", "tensorrt", "cuda", "openvino"] = Field(
        default="auto",
        description="What runs the networks: `tensorrt`, `cuda`, `openvino` (the CPU), or `auto` "
        "for the first of these that works.",
    )
    precision: Literal["auto", "f32"] = Field(
        default="auto", description="`f32`, or `auto` for 16 bits where the hardware has them."
    )
    engine_cache: str = Field(
        default="",
        description="Folder of TensorRT's engines; empty for `~/.cache/carfluent/engines`.",
    )
    threads: int = Field(
        default=2,
        ge=1,
        le=256,
        description="CPU threads for the networks. With two or more, a file is read ahead.",
    )
    stride: int = Field(
        default=3,
        ge=1,
        le=10,
        description="Detect, and parse near cars, on one frame in this many; more below 15 Hz.",
    )
    min_score: float = Field(
        default=0.7, gt=0, lt=1, description="The least score that starts a track."
    )
    min_height: int = Field(
        default=40, ge=16, description="Pixels a car must stand tall for its parts to be read."
    )
    max_parsed: int = Field(
        default=12,
        ge=1,
        description="The most cars of one camera that are parsed in one frame. Others wait.",
    )
    near_cars: int = Field(
        default=1,
        ge=0,
        description="Number of tracks updated at full rate. Others are updated less often "
        "unless a state is uncertain.",
    )
    track_timeout: float = Field(
        default=1.2, gt=0, description="Seconds for which an undetected vehicle keeps its id."
    )
    zone_sigmas: float = Field(
        default=2.0,
        ge=0,
        le=5,
        description="Standard deviations of a car's pose by which its door zones are grown.",
    )
    zone_timeout: float = Field(
        default=2.0,
        gt=0,
        le=60,
        description="Seconds for which a zone outlives the sight of its open door.",
    )
    zone_memory: float = Field(
        default=30.0,
        gt=0,
        le=600,
        description="The same, while odometry holds it in a place that the camera can't see.",
    )

    @classmethod
    def checked(cls: type[SettingsT], **values: Any) -> SettingsT:
        """Like the constructor, but fails with one line for the user."""
        try:
            return cls(**values)
        except ValidationError as error:
            raise InputError(f"wrong setting {format_validation_error(error)}") from error
