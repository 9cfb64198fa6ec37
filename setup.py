"""For pip, which gives the library and CLI without ROS. colcon uses CMakeLists.txt instead."""

from setuptools import find_packages, setup

DATA = {
    "carfluent_ros.definitions": ("msg", "*.msg"),
    "carfluent_ros.model": ("resource/model", "*"),
    "carfluent_ros.resource": ("resource", "sample.mp4"),
}

setup(
    packages=[*find_packages(include=["carfluent_ros*"]), *DATA],
    package_dir={"carfluent_ros": "carfluent_ros"} | {name: DATA[name][0] for name in DATA},
    package_data={"carfluent_ros": ["py.typed", "evaluation/*.html", "runtime/format2/*"]}
    | {name: [DATA[name][1]] for name in DATA},
)
