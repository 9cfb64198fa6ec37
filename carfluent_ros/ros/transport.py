"""Getting large images through DDS."""

import os
from pathlib import Path

from ament_index_python import get_package_share_directory
from rclpy.utilities import get_rmw_implementation_identifier

_PROFILE_VARIABLE = "FASTRTPS_DEFAULT_PROFILES_FILE"
_OWN_CHOICES = (_PROFILE_VARIABLE, "FASTDDS_DEFAULT_PROFILES_FILE", "FASTDDS_BUILTIN_TRANSPORTS")
_OWN_FILES = ("DEFAULT_FASTRTPS_PROFILES.xml", "DEFAULT_FASTDDS_PROFILES.xml")
"""Fast DDS reads these from the working directory."""


def _shipped(name: str) -> Path:
    return Path(get_package_share_directory("carfluent_ros"), "config", name)


def use_image_profile() -> None:
    """Before the first node is made. A user who has set Fast DDS up is left alone."""
    if not any(map(os.environ.get, _OWN_CHOICES)) and not any(Path(f).exists() for f in _OWN_FILES):
        os.environ[_PROFILE_VARIABLE] = str(_shipped("fastdds.xml"))


def remedy_for_loss() -> str:
    if "cyclone" in get_rmw_implementation_identifier():
        setting = f"raise net.core.rmem_max and set CYCLONEDDS_URI={_shipped('cyclonedds.xml')}"
    else:
        setting = f"start its driver with {_PROFILE_VARIABLE}={_shipped('fastdds.xml')}"
    return f"large images overflow DDS's default buffers; {setting}"
