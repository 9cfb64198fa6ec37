"""A bag as a recording: one camera's frames, with its calibration and our odometry."""

import contextlib
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from carfluent_ros.errors import InputError
from carfluent_ros.imaging.raw import BitDepth
from carfluent_ros.io.bags import types
from carfluent_ros.io.bags.bag import Bag
from carfluent_ros.io.bags.files import Choice
from carfluent_ros.io.bags.records import Record, Topic
from carfluent_ros.io.bags.tree import Tree
from carfluent_ros.io.recording import Recording
from carfluent_ros.messages.camera_info import camera_info_beside, is_rectified
from carfluent_ros.messages.images import frame_of
from carfluent_ros.messages.odometry import FRESH_S, odometry_of
from carfluent_ros.messages.placement import Placement, Placer
from carfluent_ros.messages.stamps import NS_PER_S, nanoseconds, nearest
from carfluent_ros.scene import Frame

_AHEAD_NS, _MOST_HELD = NS_PER_S // 10, 8
"""An image's camera_info, tf and odometry are often recorded just after it."""
_ODOMETRY_KEPT, _MOST_TRANSFORMS = 100, 2000


@dataclass(frozen=True)
class BagFrame(Frame):
    """With what it takes to answer it in messages, or to publish it again."""

    header: Any = None
    placement: Placement | None = None
    info: Any = None
    rectified: bool = False
    transforms: tuple[tuple[Any, bool], ...] = ()
    """Those read since the last frame, and whether each is static."""


def open_bag(path: Path, choice: Choice) -> Recording:
    bag = Bag(path)
    images = choose(bag, bag.topics_of(*types.IMAGES), choice.topic, "image", "--topic")
    odometries = sorted(bag.topics_of(types.ODOMETRY), key=lambda each: -bag.counts[each])
    odometry = odometries[0] if odometries else None
    if choice.odometry_topic:
        odometry = choose(bag, odometries, choice.odometry_topic, "odometry", "--odometry-topic")
    elif len(odometries) > 1:
        bag.notes.append(f"taking odometry from {odometries[0].name}; see --odometry-topic")
    frames = _Reader(bag, images, odometry, choice).frames()
    return Recording(path, frames, bag.counts[images], 0.0, bag.notes, odometry is not None)


def choose(bag: Bag, topics: list[Topic], name: str, kind: str, option: str) -> Topic:
    """The one that is named, with or without its first slash, or else the only one."""
    chosen = [each for each in topics if name.lstrip("/") in ("", each.name.lstrip("/"))]
    if len(chosen) == 1 or (chosen and name):
        return max(chosen, key=bag.counts.__getitem__)
    if not topics:
        remedy = bag.notes[0].partition(";")[0] if bag.notes else "record one"
        raise InputError(f"{bag.path} has no {kind} topic; {remedy}")
    problem = f"no {kind} topic {name}" if name else f"several {kind} topics"
    listed = ", ".join(sorted(each.name for each in topics))
    raise InputError(f"{bag.path} has {problem}; give {option} with one of: {listed}")


class _Reader:
    def __init__(self, bag: Bag, images: Topic, odometry: Topic | None, choice: Choice) -> None:
        self._bag, self._images, self._tree = bag, images, Tree()
        self._placer = Placer(
            self._tree, is_rectified(images.name), choice.base_frame, choice.base_height
        )
        beside = camera_info_beside(images.name).lstrip("/")
        infos = [t for t in bag.topics_of(types.CAMERA_INFO) if t.name.lstrip("/") == beside]
        self._others = {*infos, *filter(None, [odometry])}
        if self._others:
            self._others.update(bag.topics_of(*types.TRANSFORMS))
        self._info: Any = None
        self._odometry: deque[Any] = deque(maxlen=_ODOMETRY_KEPT)
        self._moving: deque[Any] = deque(maxlen=_MOST_TRANSFORMS)
        self._static: dict[str, Any] = {}
        self._told, self._depth = False, BitDepth()

    def frames(self) -> Iterator[Frame | InputError]:
        held: deque[Record] = deque()
        ahead = _AHEAD_NS if self._others else 0
        for record in self._bag.records({self._images, *self._others}):
            while held and (abs(record.time - held[0].time) > ahead or len(held) >= _MOST_HELD):
                yield self._frame(held.popleft())
            if record.topic == self._images:
                held.append(record)
            else:
                with contextlib.suppress(InputError):
                    self._note(record.topic, types.decode(record))
        yield from map(self._frame, held)

    def _note(self, topic: Topic, message: Any) -> None:
        if topic.type == types.CAMERA_INFO:
            self._info = message
        elif topic.type == types.ODOMETRY:
            self._odometry.append(message)
        else:
            for each in message.transforms:
                self._tree.add(each, static=topic.name.endswith("static"))
                if topic.name.endswith("static"):
                    self._static[each.child_frame_id] = each
                else:
                    self._moving.append(each)

    def _frame(self, record: Record) -> Frame | InputError:
        try:
            message = types.decode(record)
            if nanoseconds(message.header.stamp) <= 0 < record.time:
                stamp = types.bag_codec().time(record.time / NS_PER_S)
                message = replace(message, header=replace(message.header, stamp=stamp))
            frame = frame_of(message, self._depth)
        except InputError as error:
            return error
        placement = self._placement(message.header, frame.size)
        odometry = nearest(self._odometry, nanoseconds(message.header.stamp), FRESH_S)
        try:
            odometry = odometry and odometry_of(odometry, self._tree, self._placer.base_frame)
        except InputError:
            odometry = None
        transforms = (
            *((t, True) for t in self._static.values()),
            *((t, False) for t in self._moving),
        )
        self._static.clear()
        self._moving.clear()
        return BagFrame(
            frame.image,
            frame.stamp,
            odometry,
            placement.calibration if placement else None,
            header=message.header,
            placement=placement,
            info=self._info,
            rectified=self._placer.rectified,
            transforms=transforms,
        )

    def _placement(self, header: Any, size: tuple[int, int]) -> Placement | None:
        if self._info is None:
            return None
        try:
            placement = self._placer.place(header, self._info, size)
            problem = placement.caveat
        except InputError as error:
            placement, problem = None, f"some frames have no 3D: {error}"
        if problem and not self._told:
            self._told = True
            self._bag.notes.append(problem)
        return placement
