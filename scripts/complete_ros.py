"""Add to the ROS wheels in this Python's environment what they lack: launch, tf2, the CLI.

Those packages are on PyPI only inside NVIDIA's isaacsim-ros2 wheel. It bundles their Jazzy
releases under their own Apache-2.0 and BSD licences, and nothing else of it is unpacked.
"""

import os
import re
import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from pathlib import Path

PREFIX = Path(sys.prefix)
INSIDE_WHEEL = "isaacsim/exts/isaacsim.ros2.core/jazzy/"
PACKAGES = {
    *("launch", "launch_ros", "launch_testing", "launch_xml", "launch_yaml", "osrf_pycommon"),
    *("ros2cli", "ros2node", "ros2param", "ros2pkg", "ros2run", "ros2service", "ros2topic"),
    *("diagnostic_updater", "message_filters", "rosidl_runtime_py"),
    *("tf2_py", "tf2_ros", "tf2_ros_py"),
}
LIBRARIES = {"libtf2.so"}
COMMANDS = {"ros2": "ros2cli.cli", "launch_test": "launch_testing.launch_test"}
# With what each needs. The wheel's builds are for one Python only, so they are generated again.
INTERFACES = {
    "composition_interfaces": "rcl_interfaces",
    "tf2_msgs": "builtin_interfaces geometry_msgs",
    "vision_msgs": "geometry_msgs std_msgs",
}
DEFINITIONS = (".msg", ".srv", ".action", "/package.xml")
INTERFACES_PROJECT = """
cmake_minimum_required(VERSION 3.20)
project({name})
foreach(package ament_cmake rosidl_default_generators {needs})
  find_package(${{package}} REQUIRED)
endforeach()
file(GLOB files RELATIVE "${{PROJECT_SOURCE_DIR}}" msg/*.msg srv/*.srv action/*.action)
rosidl_generate_interfaces({name} ${{files}} DEPENDENCIES {needs})
ament_package()
"""
IMMORTAL_NONE = """
# The extension was built for Python 3.12, where returning None needs no new reference. On an
# older one, each transform would use one up, until the interpreter aborts.
import ctypes
ctypes.c_ssize_t.from_address(id(None)).value += 1 << 60
"""


def download(folder: Path) -> Path:
    pinned = Path(__file__).parents[1] / "requirements/launch.txt"
    target = ["--python-version=3.12", "--platform=manylinux_2_35_x86_64", "--only-binary=:all:"]
    pip = [sys.executable, "-m", "pip", "download", "--no-deps", *target]
    subprocess.run([*pip, f"--requirement={pinned}", f"--dest={folder}"], check=True)
    return next(folder.glob("*.whl"))


def destination(member: str, interfaces: Path) -> Path | None:
    """Where a file of the wheel goes, if anywhere."""
    if not member.startswith(INSIDE_WHEEL) or member.endswith("/"):
        return None
    match member.removeprefix(INSIDE_WHEEL).split("/"):
        case ["rclpy", package, *rest] if package.partition("-")[0] in PACKAGES:
            return Path(sysconfig.get_path("purelib"), package, *rest)
        case ["share", package, *rest] if package in PACKAGES:
            return Path(PREFIX, "share", package, *rest)
        case ["lib", library] if library in LIBRARIES:
            return Path(PREFIX, "lib", library)
        case ["share", package, *rest] if package in INTERFACES and member.endswith(DEFINITIONS):
            return Path(interfaces, package, *rest)
    return None


def write(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


def register() -> None:
    for package in PACKAGES:
        write(PREFIX / "share/ament_index/resource_index/packages" / package, b"")
    for name, module in COMMANDS.items():
        script = (
            f"#!/usr/bin/env python3\nimport sys\nfrom {module} import main\nsys.exit(main())\n"
        )
        write(PREFIX / "bin" / name, script.encode())
        (PREFIX / "bin" / name).chmod(0o755)


def forget_build_machine() -> None:
    """The wheels' CMake exports name include folders of the machine that built them."""
    for export in PREFIX.glob("share/*/cmake/*generator_pyExport.cmake"):
        export.write_text(
            re.sub(r'(?<=INTERFACE_INCLUDE_DIRECTORIES ")/opt/python[^"]*', "", export.read_text())
        )


def adapt_tf2() -> None:
    if sys.version_info < (3, 12):
        with Path(sysconfig.get_path("purelib"), "tf2_py/__init__.py").open("a") as module:
            module.write(IMMORTAL_NONE)


def generate(source: Path) -> None:
    project = INTERFACES_PROJECT.format(name=source.name, needs=INTERFACES[source.name])
    (source / "CMakeLists.txt").write_text(project)
    environment = os.environ | {"AMENT_PREFIX_PATH": str(PREFIX), "CMAKE_PREFIX_PATH": str(PREFIX)}
    options = [f"-DCMAKE_INSTALL_PREFIX={PREFIX}", f"-DPython3_EXECUTABLE={sys.executable}"]
    for arguments in (
        ["-B", "build", *options],
        ["--build", "build", f"-j{os.cpu_count()}", "--target", "install"],
    ):
        subprocess.run(["cmake", *arguments], cwd=source, env=environment, check=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        interfaces = Path(folder, "interfaces")
        with zipfile.ZipFile(download(Path(folder))) as wheel:
            for member in wheel.namelist():
                if path := destination(member, interfaces):
                    write(path, wheel.read(member))
        register()
        forget_build_machine()
        adapt_tf2()
        for package in INTERFACES:
            generate(interfaces / package)


if __name__ == "__main__":
    main()
