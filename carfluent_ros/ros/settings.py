"""What only the node needs to be told."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, model_validator

from carfluent_ros.settings import Settings

Name = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*$")]
_FRAME = r"^([^/\s]\S*)?$"


class CameraSettings(BaseModel):
    model_config = Settings.model_config

    image_topic: str = Field(
        default="/camera/image_raw",
        min_length=1,
        description="An `Image` or `CompressedImage` topic.",
    )
    camera_info_topic: str = Field(
        default="", description="Its calibration; empty for `camera_info` beside the image."
    )
    image_kind: Literal["auto", "raw", "rectified"] = Field(
        default="auto",
        description="`raw` images have the lens's distortion; `auto` means `rectified` if a word "
        "of the topic begins with `rect`.",
    )
    detections_topic: str = Field(
        default="", description="Your own `Detection2DArray`, in place of our detector."
    )
    mask: str = Field(
        default="", description="An image file that is black on our own bodywork, else white."
    )


class NodeSettings(CameraSettings, Settings):
    """A lone camera's settings stand beside the rest. Several each have theirs in `cameras`."""

    camera: Name = Field(default="front", description="The camera's name in topics.")
    cameras: dict[Name, CameraSettings] = Field(default={}, max_length=32)
    queue_size: int = Field(
        default=2,
        ge=1,
        le=100,
        description="A camera's frames that may wait; beyond it the oldest is dropped.",
    )
    camera_timeout: float = Field(
        default=2.0,
        gt=0,
        description="Seconds without a usable frame after which active fluents end.",
    )
    sync_timeout: float = Field(
        default=0.3,
        ge=0,
        le=1,
        description="Seconds for which an image waits for its detections and its tf.",
    )
    base_frame: str = Field(
        default="base_link",
        min_length=1,
        pattern=_FRAME,
        description="Our vehicle's tf frame, with x forward and z up.",
    )
    base_height: float = Field(
        default=0.0, ge=-5, le=5, description="Metres from the road up to `base_frame`."
    )
    target_frame: str = Field(
        default="",
        pattern=_FRAME,
        description="The tf frame of poses and zones; empty for `base_frame`.",
    )
    odometry_topic: str = Field(
        default="", description="A `nav_msgs/Odometry` of our vehicle; empty for none."
    )
    car_classes: list[str] = Field(
        default=["car", "van", "suv", "pickup", "vehicle", "2"],
        description="The class ids of cars in your own detections, in any letter case.",
    )
    truck_classes: list[str] = Field(
        default=["truck", "trailer", "7"], description="Those of trucks. The numbers are COCO's."
    )
    bus_classes: list[str] = Field(default=["bus", "5"], description="Those of buses.")
    autostart: bool = Field(
        default=False, description="Configure and activate at once. The launch file turns it on."
    )

    @model_validator(mode="after")
    def _one_place_for_cameras(self) -> "NodeSettings":
        for name in ("camera", *CameraSettings.model_fields) if self.cameras else ():
            if getattr(self, name) != type(self).model_fields[name].default:
                raise ValueError(f"{name} is for a lone camera; leave it out, or leave out cameras")
        return self

    def each_camera(self) -> dict[str, CameraSettings]:
        return self.cameras or {self.camera: self}
