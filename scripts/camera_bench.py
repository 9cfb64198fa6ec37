"""Play a video to the launched node as a live camera would, without waiting for it.

Reports the time from the launch to the first result, and from then on the frames answered, their
latency from publishing to the result's arrival, and the node's peak memory.
"""

import array
import contextlib
import itertools
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import cv2
import numpy as np
import psutil
import rclpy
import typer
import yaml
from carfluent_ros.msg import CarFluentArray
from demo import LAUNCH, isolate
from geometry_msgs.msg import Quaternion, TransformStamped
from nav_msgs.msg import Odometry
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Header
from tf2_ros import StaticTransformBroadcaster

from carfluent_ros.evaluation.speed import peak_memory_mb
from carfluent_ros.geometry.lens import Lens
from carfluent_ros.io.video import open_recording
from carfluent_ros.messages import topics
from carfluent_ros.messages.stamps import seconds
from carfluent_ros.ros.conversions import CODEC, image_to_ros
from carfluent_ros.ros.transport import use_image_profile
from carfluent_ros.scene import Frame

MOST_MESSAGES, LONGEST_START_S, OPTICAL = 240, 600, "optical"


class Cameras(Node):  # type: ignore[misc]
    """All show the same video. `qos` is a depth, or a profile."""

    def __init__(self, messages: list[Any], fps: float, names: list[str], qos: Any) -> None:
        super().__init__("camera_bench")
        self.latencies_ms: list[float] = []
        self._fps, self._executor = fps, SingleThreadedExecutor()
        self._executor.add_node(self)
        # To and fro, so that the picture never jumps.
        self._messages = itertools.cycle(messages + messages[-2:0:-1])
        self._images = [self.create_publisher(type(messages[0]), f"/{n}/image", qos) for n in names]
        self._companions: list[tuple[Any, Any]] = []
        for name in names:
            self.create_subscription(CarFluentArray, topics.fluents_topic(name), self._note, 100)

    def calibrate(self, names: list[str], size: tuple[int, int]) -> None:
        """From now on, send a usual lens, a mount and odometry too."""
        lens, mount = Lens.from_image_size(size), TransformStamped(child_frame_id=OPTICAL)
        info = CameraInfo(width=size[0], height=size[1], d=[-0.05, 0.01, 0.0, 0.0, 0.0])
        info.k[[0, 4, 2, 5, 8]] = *lens.focal, *lens.centre, 1
        mount.header.frame_id, mount.transform.translation.z = "base_link", 1.4
        mount.transform.rotation = Quaternion(x=-0.5, y=0.5, z=-0.5, w=0.5)
        self._mounts = StaticTransformBroadcaster(self)
        self._mounts.sendTransform(mount)
        self._companions = [
            (self.create_publisher(Odometry, "/odom", 5), Odometry()),
            *((self.create_publisher(CameraInfo, f"/{n}/camera_info", 5), info) for n in names),
        ]

    def _note(self, scene: Any) -> None:
        self.latencies_ms.append(1000 * (time.time() - seconds(scene.header.stamp)))

    def play(self, frames: int) -> Iterator[None]:
        start = time.time()
        for index, message in enumerate(itertools.islice(self._messages, frames), start=1):
            header = Header(stamp=CODEC.time(time.time()), frame_id=OPTICAL)
            for publisher, each in (*self._companions, *((one, message) for one in self._images)):
                each.header = header
                publisher.publish(each)
            self.listen_until(start + index / self._fps)
            yield

    def wait_for_an_answer(self) -> None:
        if not any(self.latencies_ms for _ in self.play(round(LONGEST_START_S * self._fps))):
            raise SystemExit("the node never answered")

    def listen_until(self, moment: float) -> None:
        while (left := moment - time.time()) > 0:
            self._executor.spin_once(timeout_sec=left)


def message_of(frame: Frame, height: int, *, jpeg: bool) -> Any:
    zoom = height / len(frame.image)
    image = cv2.resize(frame.image, None, fx=zoom, fy=zoom)
    if not jpeg:
        return image_to_ros(image, Header())
    data = array.array("B", cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, 90))[1])
    return CompressedImage(format="jpeg", data=data)


def usable_frames(video: Path) -> list[Frame]:
    usable = (frame for frame in open_recording(video).frames if isinstance(frame, Frame))
    return list(itertools.islice(usable, MOST_MESSAGES))


@contextlib.contextmanager
def launched(parameters: dict[str, Any]) -> Iterator[int]:
    """Yields the launch's process id."""
    with tempfile.NamedTemporaryFile("w") as file:
        yaml.safe_dump({"/**": {"ros__parameters": parameters}}, file)
        command, none = [*LAUNCH, f"params_file:={file.name}"], subprocess.DEVNULL
        with subprocess.Popen(command, stdin=none, stdout=none) as launch:
            try:
                yield launch.pid
            finally:
                launch.send_signal(signal.SIGINT)


def measure(camera: Cameras, count: int, launch: int, frames: int) -> None:
    began = time.time()
    camera.wait_for_an_answer()
    print(f"first result {time.time() - began:.1f} s after the launch")
    camera.listen_until(time.time() + 0.3)
    camera.latencies_ms.clear()
    sent = sum(count for _ in camera.play(frames))
    camera.listen_until(time.time() + 1)
    median, worst = np.percentile(camera.latencies_ms, [50, 99])
    print(
        f"{len(camera.latencies_ms)} of {sent} frames; latency {median:.0f} ms, p99 {worst:.0f} ms"
    )
    (node,) = psutil.Process(launch).children()
    print(f"the node's peak memory: {peak_memory_mb(node.pid)} MB")


def main(
    video: Path,
    fps: Annotated[float, typer.Argument()] = 30,
    height: Annotated[int, typer.Option(help="The frames are scaled to it.")] = 1080,
    frames: int = 900,
    jpeg: bool = False,
    best_effort: bool = False,
    calibrated: Annotated[bool, typer.Option(help="With camera_info, tf and odometry.")] = False,
    cameras: Annotated[int, typer.Option(min=1)] = 1,
    part_labels: Annotated[bool, typer.Option(help="Subscribe to the first camera's.")] = False,
) -> None:
    isolate()
    use_image_profile()
    rclpy.init(args=[])
    kept, names = usable_frames(video), [f"c{n}" for n in range(cameras)]
    messages = [message_of(frame, height, jpeg=jpeg) for frame in kept]
    node = Cameras(messages, fps, names, qos_profile_sensor_data if best_effort else 5)
    parameters: dict[str, Any] = {"cameras": {n: {"image_topic": f"/{n}/image"} for n in names}}
    if calibrated:
        node.calibrate(names, kept[0].size)
        parameters["odometry_topic"] = "/odom"
    labels: list[Header] = []
    if part_labels:
        topic = topics.part_labels_topic(names[0])
        node.create_subscription(Image, topic, lambda each: labels.append(each.header), 1)
    with launched(parameters) as launch:
        measure(node, cameras, launch, frames)
    if part_labels:
        print(f"{len(labels)} label images")


if __name__ == "__main__":
    typer.run(main)
