"""Starts and activates the perception node, with a replayed file and RViz on request."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

import yaml
from ament_index_python import PackageNotFoundError, get_package_share_directory
from launch.actions import DeclareLaunchArgument, EmitEvent, OpaqueFunction
from launch.events import Shutdown
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from launch import Action, LaunchContext, LaunchDescription

PACKAGE = "carfluent_ros"
CONFIG = Path(get_package_share_directory(PACKAGE)) / "config"
OVERRIDES = {
    "image_topic": "An Image or CompressedImage topic.",
    "detections_topic": "Your own Detection2DArray, in place of our detector.",
    "odometry_topic": "A nav_msgs/Odometry of our vehicle.",
    "target_frame": "The tf frame of poses and door zones.",
    "backend": "What runs the networks.",
}
ARGUMENTS = {
    **{name: ("", f"{text} Empty: the parameter file's.") for name, text in OVERRIDES.items()},
    "params_file": (str(CONFIG / "perception.yaml"), "The node's parameters."),
    "namespace": ("", "Of the node and its topics."),
    "input": ("", "A video, a folder of frames or a bag to replay; the launch ends with it."),
    "wait_for": ("", "A topic that must have a publisher before the replay begins."),
    "rviz": ("false", "Show the overlay and the markers in RViz."),
    "use_sim_time": ("false", "Take time from /clock, as with `ros2 bag play --clock`."),
}
SWITCHES = ("use_sim_time", "rviz")
REPLAY = "carfluent/replay"


def refuse(problem: object) -> NoReturn:
    sys.stderr.write(f"carfluent: {problem}\n")
    sys.exit(2)


class ShutdownHandler:
    """Ends the launch when one of our processes does, and with its status if it failed."""

    def __init__(self, processes: int) -> None:
        self._running, self._status = processes, 0

    def __call__(self, event: Any, context: LaunchContext) -> list[Action]:
        self._running -= 1
        if not context.is_shutdown:
            self._status = event.returncode if event.returncode >= 0 else 1
        if self._status and not self._running:
            sys.exit(self._status)
        return (
            []
            if context.is_shutdown
            else [EmitEvent(event=Shutdown(reason=f"{event.process_name} ended"))]
        )


def our_blocks(document: Any) -> Iterator[dict[str, Any]]:
    """They may be under the node's name or a wildcard, inside any namespaces."""
    for key, inner in document.items() if isinstance(document, dict) else ():
        block = inner.get("ros__parameters") if isinstance(inner, dict) else None
        if isinstance(block, dict) and str(key).endswith(("carfluent", "*")):
            yield block
        yield from our_blocks(inner)


def read_parameters(file: str) -> dict[str, Any]:
    remedy = f"start from {CONFIG / 'perception.yaml'}"
    try:
        blocks = list(our_blocks(yaml.safe_load(Path(file).read_text(encoding="utf-8"))))
    except (OSError, UnicodeError, yaml.YAMLError) as error:
        cause = " ".join(str(error).split())
        refuse(f"can't read params_file: {cause}; {remedy}")
    if not blocks:
        refuse(f"{file} has no carfluent: ros__parameters: block; {remedy}")
    return {str(name): value for block in blocks for name, value in block.items()}


def check(given: dict[str, str]) -> None:
    """Refuse what can't work before anything starts."""
    for name in SWITCHES:
        if given[name].lower() not in ("true", "false", "1", "0"):
            refuse(f"{name} is {given[name]!r}; give true or false")


def plan_replay(given: dict[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """The node's topics, and the replay's parameters. With a bag, the arguments name its topics."""
    from carfluent_ros.errors import InputError
    from carfluent_ros.io.bags.files import Choice, bag_files
    from carfluent_ros.io.video import open_recording

    source = Path(given["input"]).expanduser().absolute()
    choice = Choice(given["image_topic"], given["odometry_topic"])
    try:
        has_odometry, is_bag = open_recording(source, choice=choice).has_odometry, bag_files(source)
    except InputError as error:
        refuse(
            str(error)
            .replace("--topic", "image_topic:=")
            .replace("--odometry-topic", "odometry_topic:=")
        )
    topics = {"image_topic": given["image_topic"] or f"{REPLAY}/image_raw"}
    replay = {"input": str(source), "wait_for": given["wait_for"]}
    if is_bag:
        topics = {
            "image_topic": f"{REPLAY}/image_raw",
            "camera_info_topic": f"{REPLAY}/camera_info",
        }
        topics["odometry_topic"] = f"{REPLAY}/odometry" if has_odometry else ""
        replay |= {"bag_topic": choice.topic, "bag_odometry_topic": choice.odometry_topic}
    return topics, replay | {"image_topic": topics["image_topic"]}


def as_parameters(texts: dict[str, str]) -> dict[str, ParameterValue]:
    """Those that are given, as text whatever they look like."""
    return {name: ParameterValue(text, value_type=str) for name, text in texts.items() if text}


def rviz(parameters: dict[str, Any], namespace: str, use_sim_time: bool) -> Node:
    """On the markers of all cameras, and the overlay of the first."""
    try:
        get_package_share_directory("rviz2")
    except PackageNotFoundError:
        refuse("rviz2 is not installed; install it or leave out rviz:=true")
    camera = next(iter(parameters.get("cameras") or [parameters.get("camera", "front")]))
    frame = str(parameters.get("base_frame", "base_link"))
    return Node(
        package="rviz2",
        executable="rviz2",
        namespace=namespace,
        arguments=["-d", str(CONFIG / "perception.rviz"), "-f", frame],
        remappings=[("carfluent/front/overlay", f"carfluent/{camera}/overlay")],
        parameters=[{"use_sim_time": use_sim_time}],
    )


def start(context: LaunchContext) -> list[Action]:
    given = {name: LaunchConfiguration(name).perform(context) for name in ARGUMENTS}
    from_file = read_parameters(given["params_file"])
    check(given)
    use_sim_time, show = (given[name].lower() in ("true", "1") for name in SWITCHES)
    topics, replay = plan_replay(given) if given["input"] else ({}, {})
    overrides = as_parameters({name: given[name] for name in OVERRIDES} | topics)
    if use_sim_time:
        overrides["use_sim_time"] = ParameterValue(True)
    if given["input"]:
        # A replay waits for the node, and ends its fluents itself; a delay is no dead camera.
        overrides["camera_timeout"] = ParameterValue(3600.0)
    common = {
        "package": PACKAGE,
        "output": "screen",
        "namespace": given["namespace"],
        "on_exit": ShutdownHandler(2 if given["input"] else 1),
    }
    parameters = [given["params_file"], {"autostart": True, **overrides}]
    actions = [
        Node(
            executable="perception_node",
            name="carfluent",
            parameters=parameters,
            **common,
        )
    ]
    if given["input"]:
        actions.append(Node(executable="replay_node", parameters=[as_parameters(replay)], **common))
    return [*actions, rviz(from_file, given["namespace"], use_sim_time)] if show else actions


def generate_launch_description() -> LaunchDescription:
    declared = [
        DeclareLaunchArgument(name, default_value=default, description=text)
        for name, (default, text) in ARGUMENTS.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=start)])
