"""The figures of docs/speed.md for bags and for `carfluent mine`. It writes 5 GB of scratch."""

import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any
from unittest import mock

import cv2
import typer
from rosbags import rosbag1, rosbag2

from carfluent_ros.arrays import Image
from carfluent_ros.geometry.lens import Lens
from carfluent_ros.io.bags import types
from carfluent_ros.io.bags.types import bag_codec, ros1_types, ros2_types, with_defaults
from carfluent_ros.io.video import open_recording
from carfluent_ros.scene import Frame

FPS, EPOCH_S, ODOMETRY_A_FRAME, COPIES = 25, 1.8e9, 4, 8
COMMAND = [sys.executable, "-m", "carfluent_ros.cli"]


def messages(images: list[Image], seconds: int, *, raw: bool) -> Iterator[tuple[str, str, Any]]:
    """The images to and fro, with camera_info, and odometry and tf at 100 Hz."""
    (height, width, _), codec = images[0].shape, bag_codec()
    lens, pictures = Lens.from_image_size((width, height)), images + images[-2:0:-1]
    info = with_defaults(types.CAMERA_INFO)(width=width, height=height)
    info.k[[0, 4, 2, 5, 8]] = *lens.focal, *lens.centre, 1
    info.D, info.K, info.R, info.P = info.d, info.k, info.r, info.p
    odometry, link = (
        with_defaults(n)() for n in (types.ODOMETRY, "geometry_msgs/msg/TransformStamped")
    )
    link.child_frame_id, link.transform.rotation.w = "wheel", 1
    datas = [(each if raw else cv2.imencode(".jpg", each)[1]).ravel() for each in pictures]
    shape = {"height": height, "width": width, "step": 3 * width, "encoding": "bgr8"} if raw else {}
    for index, data in zip(range(seconds * FPS), itertools.cycle(datas), strict=False):
        header = codec.header(codec.time(EPOCH_S + index / FPS), "optical")
        header.seq = 0
        info.header = odometry.header = link.header = header
        yield (
            "/image",
            types.IMAGES[not raw],
            with_defaults(types.IMAGES[not raw])(header=header, data=data, **shape),
        )
        yield "/camera_info", types.CAMERA_INFO, info
        for _ in range(ODOMETRY_A_FRAME):
            yield "/odom", types.ODOMETRY, odometry
            yield "/tf", types.TRANSFORMS[0], with_defaults(types.TRANSFORMS[0])(transforms=[link])


def record(path: Path, storage: str, records: Iterator[tuple[str, str, Any]]) -> Path:
    writer: Any = (
        rosbag1.Writer(path := path.with_suffix(".bag"))
        if storage == "ROS1"
        else rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin[storage])
    )
    store, connections = ros1_types() if storage == "ROS1" else ros2_types(), {}
    serialise = store.serialize_ros1 if storage == "ROS1" else store.serialize_cdr
    with writer:
        for index, (topic, kind, message) in enumerate(records):
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, typestore=store)
            time = round((EPOCH_S + index / FPS / (2 + 2 * ODOMETRY_A_FRAME)) * 1e9)
            writer.write(connections[topic], time, serialise(message, kind))
    return path


def reading(images: list[Image], folder: Path) -> None:
    for storage, raw in itertools.product(("MCAP", "SQLITE3", "ROS1"), (True, False)):
        with tempfile.TemporaryDirectory(dir=folder) as inner:
            bag = record(Path(inner, "bag"), storage, messages(images, 16, raw=raw))
            command = [*COMMAND, "bench", str(bag), "--threads=1", "--json"]
            speed = json.loads(subprocess.check_output(command))
            read = speed["stages"]["decode"]["mean_ms"]
            rest, read = (
                speed["total"]["mean_ms"] - read,
                read * (1 if raw else share_not_jpeg(bag)),
            )
        kind = "raw" if raw else "JPEG"
        print(f"{storage} {kind}: reading {read:.2f} ms, pipeline {rest:.1f} ms, {read / rest:.0%}")


def share_not_jpeg(bag: Path) -> float:
    """Of the time that reading its frames takes."""
    imdecode, spent = cv2.imdecode, []

    def timed(*arguments: Any) -> Any:
        began = time.perf_counter()
        image = imdecode(*arguments)
        spent.append(time.perf_counter() - began)
        return image

    with mock.patch("cv2.imdecode", timed):
        frames, began = open_recording(bag).frames, time.perf_counter()
        deque(frames, maxlen=0)
        return 1 - sum(spent) / (time.perf_counter() - began)


def memory(images: list[Image], folder: Path) -> None:
    for minutes in (1, 10):
        bag = record(folder / f"{minutes}", "MCAP", messages(images, 60 * minutes, raw=False))
        outputs = f"--jsonl={bag}.jsonl", f"--bag={bag}.mcap"
        with subprocess.Popen([*COMMAND, "run", bag, *outputs], stdout=subprocess.DEVNULL) as run:
            print(f"{minutes} minutes: peak {os.wait4(run.pid, 0)[2].ru_maxrss / 1024:.0f} MB")


def mining(images: list[Image], folder: Path, options: list[str]) -> None:
    bag, seconds = record(folder / "fleet/0", "MCAP", messages(images, 40, raw=False)), []
    for copy in range(1, COPIES):
        shutil.copytree(bag, folder / f"fleet/{copy}")
    os.sync()
    for workers in (1, 2):
        began, out = time.perf_counter(), f"--out={folder / f'mined{workers}'}"
        command = [*COMMAND, "mine", str(folder / "fleet"), out, f"--workers={workers}", *options]
        subprocess.run(command, check=True, capture_output=True)
        seconds.append(time.perf_counter() - began)
    print(
        f"{seconds[0]:.0f} s, and with two {seconds[1]:.0f} s: {seconds[0] / seconds[1]:.2f} times"
    )


def main(
    video: Path,
    only: Annotated[str, typer.Option(help="reading, memory or mining.")] = "",
    height: Annotated[int, typer.Option(help="The frames are scaled to it.")] = 720,
    ray_address: str = "",
) -> None:
    frames = (each.image for each in open_recording(video).frames if isinstance(each, Frame))
    images = [
        cv2.resize(each, None, fx=height / len(each), fy=height / len(each))
        for each in itertools.islice(frames, 100)
    ]
    with tempfile.TemporaryDirectory() as name:
        if only in ("", "reading"):
            reading(images, Path(name))
        if only in ("", "memory"):
            memory(images, Path(name))
        if only in ("", "mining"):
            mining(images, Path(name), [f"--ray-address={ray_address}"] * bool(ray_address))


if __name__ == "__main__":
    typer.run(main)
