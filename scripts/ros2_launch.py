#!/usr/bin/env python3
"""Usage: ros2_launch.py PACKAGE FILE [name:=value ...]

Runs `ros2 launch` where that verb exists. The ROS wheels lack it, and there this hands the
same file to the same launch service.
"""

import importlib.util
import os
import sys
from pathlib import Path

from ament_index_python import get_package_share_directory
from launch.actions import IncludeLaunchDescription
from launch.launch_description_sources import AnyLaunchDescriptionSource

from launch import LaunchDescription, LaunchService


def main(arguments: list[str]) -> int:
    if importlib.util.find_spec("ros2launch"):
        os.execvp("ros2", ["ros2", "launch", *arguments])
    if len(arguments) < 2 or not all(":=" in argument for argument in arguments[2:]):
        sys.stderr.write(__doc__.splitlines()[0] + "\n")
        return 2
    package, file, *assignments = arguments
    source = AnyLaunchDescriptionSource(
        str(Path(get_package_share_directory(package), "launch", file))
    )
    values = [tuple(assignment.split(":=", 1)) for assignment in assignments]
    # From a terminal, Ctrl-C reaches the nodes by itself; otherwise the service must pass it on.
    service = LaunchService(argv=assignments, noninteractive=not sys.stdin.isatty())
    service.include_launch_description(
        LaunchDescription([IncludeLaunchDescription(source, launch_arguments=values)])
    )
    return int(service.run())


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
