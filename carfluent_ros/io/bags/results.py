"""Our own messages, written to a bag and read from one."""

import contextlib
import shutil
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Final

from rosbags.rosbag2 import StoragePlugin, Writer

from carfluent_ros.errors import InputError
from carfluent_ros.io.bags import types
from carfluent_ros.io.bags.bag import Bag
from carfluent_ros.io.bags.frames import BagFrame, choose
from carfluent_ros.messages import topics
from carfluent_ros.messages.stamps import nanoseconds, seconds
from carfluent_ros.scene import Event, Frame, Scene
from carfluent_ros.system.atomic import create_staging_directory

CAMERA = "front"
_VERSION: Final = 8
"""Of rosbag2's metadata. Older distributions can't read the quality of service in 9."""


@contextlib.contextmanager
def bag_writer(path: Path) -> Iterator[Callable[[Frame, Scene], None]]:
    """Yields a function that appends a frame's results. The bag appears when the block ends well.

    It is a folder, or a lone file if its name ends in .mcap.
    """
    if path.exists() or path.is_symlink():
        raise InputError(f"{path} exists, and a bag is never overwritten; choose another name")
    if path.suffix.lower() in (".bag", ".db3"):
        raise InputError(f"can't write {path.name}; name a folder, or a file that ends in .mcap")
    lone = path.suffix.lower() == ".mcap"
    with create_staging_directory(path) as scratch:
        folder = scratch / (path.stem if lone else path.name)
        with Writer(folder, version=_VERSION, storage_plugin=StoragePlugin.MCAP) as writer:
            yield _Appender(writer)
        shutil.move(folder / f"{folder.name}.mcap" if lone else folder, path)


class _Appender:
    def __init__(self, writer: Writer) -> None:
        self._writer, self._codec, self._time = writer, types.bag_codec(), 0
        self._connections: dict[str, Any] = {}
        self._connection(topics.fluents_topic(CAMERA), types.FLUENTS)
        self._connection(topics.EVENTS, types.EVENT)

    def __call__(self, frame: Frame, scene: Scene) -> None:
        codec, placement = self._codec, frame.placement if isinstance(frame, BagFrame) else None
        header = (
            frame.header
            if isinstance(frame, BagFrame)
            else codec.header(codec.time(frame.stamp), CAMERA)
        )
        # Players sort by this time, so it never goes back, even if the stamps do.
        self._time = max(self._time, nanoseconds(header.stamp))
        for event in scene.events:
            self._write(topics.EVENTS, types.EVENT, codec.event(event, header, CAMERA))
        fluents = codec.scene(scene, header, CAMERA, placement)
        self._write(topics.fluents_topic(CAMERA), types.FLUENTS, fluents)
        if placement is not None and scene.zones is not None:
            cloud = codec.zones(scene.zones, header, placement)
            self._write(topics.zones_topic(CAMERA), types.CLOUD, cloud)

    def _connection(self, topic: str, kind: str) -> Any:
        if topic not in self._connections:
            made = self._writer.add_connection(f"/{topic}", kind, typestore=types.ros2_types())
            self._connections[topic] = made
        return self._connections[topic]

    def _write(self, topic: str, kind: str, message: Any) -> None:
        data = types.ros2_types().serialize_cdr(message, kind)
        self._writer.write(self._connection(topic, kind), self._time, data)


def recorded_scenes(bag: Bag, topic: str = "") -> Iterator[Scene]:
    """Those of one camera's fluents `topic`, each with its events."""
    fluents, codec = (
        choose(bag, bag.topics_of(types.FLUENTS), topic, "fluents", "--fluents-topic"),
        types.bag_codec(),
    )
    node = fluents.name.rsplit("/", 2)[0]
    named = [each for each in bag.topics_of(types.EVENT) if each.name == f"{node}/events"]
    events: dict[str, deque[tuple[float, Event]]] = defaultdict(deque)
    for message in map(types.decode, bag.records(named or bag.topics_of(types.EVENT))):
        events[message.camera].append((seconds(message.header.stamp), codec.read_event(message)))
    heard, active = bool(events), False
    for message in map(types.decode, bag.records([fluents])):
        scene = codec.read_scene(message)
        active |= any(car.fluents for car in scene.cars)
        coming, due = events[message.camera], []
        while coming and coming[0][0] <= scene.stamp:
            due.append(coming.popleft()[1])
        yield replace(scene, events=tuple(due))
    if active and not heard:
        raise InputError(f"{bag.path} has active fluents and no events; record {node}/events too")
