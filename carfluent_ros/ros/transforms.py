"""tf2, as `Links`."""

from typing import Any

import numpy as np
from rclpy.node import Node
from rclpy.time import Time
from tf2_ros import BufferCore, TransformException, TransformListener

from carfluent_ros.arrays import Floats
from carfluent_ros.errors import InputError
from carfluent_ros.messages.links import LATEST, matrix_of
from carfluent_ros.messages.stamps import nanoseconds


class Transforms:
    """It never waits. Use it on the executor's thread."""

    def __init__(self, node: Node) -> None:
        self._buffer = BufferCore()
        self._listener = TransformListener(self._buffer, node)

    def newest(self, target: str, source: str) -> int | None:
        try:
            return nanoseconds(self._find(target, source, LATEST).header.stamp)
        except TransformException:
            return None

    def matrix(self, target: str, source: str, stamp: int) -> Floats:
        if target == source:
            return np.eye(4)
        try:
            return matrix_of(self._find(target, source, stamp).transform)
        except TransformException as error:
            cause = " ".join(str(error).split())
            raise InputError(f"no tf from {source} to {target}: {cause}") from error

    def _find(self, target: str, source: str, stamp: int) -> Any:
        return self._buffer.lookup_transform_core(target, source, Time(nanoseconds=stamp))

    def forget(self) -> None:
        """All that moves: after a step back in time, tf2 would refuse what comes as too old."""
        self._buffer.clear()

    def close(self) -> None:
        self._listener.unregister()
