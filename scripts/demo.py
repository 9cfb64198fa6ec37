"""Usage: demo.py INPUT [TOPIC]

Launches the node on a recording and stands in for a planner: prints each event that arrives over
DDS, and saves the overlay as a video in out/.
"""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import rclpy
from carfluent_ros.msg import FluentEvent
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import Image

from carfluent_ros.errors import InputError
from carfluent_ros.io.bags.files import Choice
from carfluent_ros.io.video import open_recording, video_writer
from carfluent_ros.messages import topics
from carfluent_ros.messages.images import frame_of
from carfluent_ros.messages.stamps import seconds
from carfluent_ros.ros.conversions import CODEC
from carfluent_ros.ros.gate import Gate
from carfluent_ros.ros.qos import EVENTS_QOS
from carfluent_ros.ros.settings import NodeSettings
from carfluent_ros.scene import Frame
from carfluent_ros.viz.text import describe

READY = "/carfluent_demo/ready"
LAUNCH = [
    sys.executable,
    str(Path(__file__).with_name("ros2_launch.py")),
    "carfluent_ros",
    "perception.launch.py",
]


class Planner:
    def __init__(self, write_frame: Callable[[Frame], None]) -> None:
        self.events = self.frames = 0
        self._write_frame, self._node = write_frame, Node("carfluent_demo")
        self._node.create_subscription(FluentEvent, topics.EVENTS, self._on_event, EVENTS_QOS)
        self._node.create_subscription(
            Image, topics.overlay_topic(NodeSettings().camera), self._on_overlay, 100
        )
        Gate(self._node, READY, [topics.EVENTS, topics.overlay_topic(NodeSettings().camera)])
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self._node)

    def _on_event(self, message: Any) -> None:
        self.events += 1
        print(describe(CODEC.read_event(message), seconds(message.header.stamp)), flush=True)

    def _on_overlay(self, message: Image) -> None:
        self.frames += 1
        self._write_frame(frame_of(message))

    def listen(self) -> bool:
        """Take the next message, if one comes soon."""
        before = self.events + self.frames
        self._executor.spin_once(timeout_sec=0.1)
        return self.events + self.frames > before


def launch(source: Path, topic: str, planner: Planner, log: IO[str]) -> int:
    command = [*LAUNCH, f"input:={source}", f"wait_for:={READY}"]
    command += [f"image_topic:={topic}"] if topic else []
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
    ) as process:
        try:
            while planner.listen() or process.poll() is None:
                pass
        finally:
            process.send_signal(signal.SIGINT)
    while any(planner.listen() for _ in range(3)):
        pass
    return process.returncode


def demo(source: Path, topic: str = "") -> int:
    recording = open_recording(source, choice=Choice(topic))
    if not any(isinstance(frame, Frame) for frame in recording.frames):
        raise recording.unusable(None)
    video = Path("out", f"{source.stem}.annotated.mp4")
    print(f"Launching the node on {source}", flush=True)
    with tempfile.TemporaryFile("w+") as log, video_writer(video) as write_frame:
        planner = Planner(write_frame)
        status = launch(source, topic, planner, log)
        log.seek(0)
        sys.stderr.writelines(
            line for line in log if status or "[WARN]" in line or "[ERROR]" in line
        )
        if status:
            sys.exit(status)
    print(f"{planner.events} events in {planner.frames} frames; the annotated video is {video}")
    return 0


def isolate() -> None:
    """On this machine only, and in a domain of its own, apart from any robot that is running."""
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    free = [
        str(domain) for domain in range(1, 101) if str(domain) != os.environ.get("ROS_DOMAIN_ID")
    ]
    os.environ["ROS_DOMAIN_ID"] = free[os.getpid() % len(free)]


def main() -> int:
    isolate()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    try:
        return demo(Path(sys.argv[1]).expanduser(), *sys.argv[2:3])
    except InputError as error:
        sys.stderr.write(f"carfluent: {error}\n".replace("--topic", "TOPIC="))
        return 2
    except KeyboardInterrupt:
        return 130
    finally:
        rclpy.try_shutdown()


if __name__ == "__main__":
    sys.exit(main())
