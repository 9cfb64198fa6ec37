"""A bag's coordinate frames, as `Links`. Like tf2, it interpolates and never extrapolates."""

import bisect
import math
from collections import deque
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from carfluent_ros.arrays import Floats
from carfluent_ros.errors import InputError
from carfluent_ros.messages.links import LATEST, frame_name, matrix_of
from carfluent_ros.messages.stamps import NS_PER_S, nanoseconds

_KEPT_NS, _MOST_KEPT = 3 * NS_PER_S, 3000


class _Link:
    def __init__(self, parent: str, *, static: bool) -> None:
        self.parent, self.static = parent, static
        self.history: deque[tuple[int, Any]] = deque(maxlen=1 if static else _MOST_KEPT)

    def add(self, stamp: int, transform: Any) -> None:
        if self.static or (self.history and stamp < self.history[-1][0] - NS_PER_S):
            self.history.clear()
        if not self.history or stamp > self.history[-1][0]:
            self.history.append((stamp, transform))
        while self.history[0][0] < stamp - _KEPT_NS and len(self.history) > 2:
            self.history.popleft()

    def at(self, stamp: int) -> Floats | None:
        if self.static or stamp == self.history[-1][0]:
            return matrix_of(self.history[-1][1])
        index = bisect.bisect_right(self.history, stamp, key=lambda each: each[0])
        if index in (0, len(self.history)):
            return None
        (start, before), (end, after) = self.history[index - 1], self.history[index]
        a, b, share = matrix_of(before), matrix_of(after), (stamp - start) / (end - start)
        step = Rotation.from_matrix(a[:3, :3].T @ b[:3, :3]).as_rotvec()
        between = a + share * (b - a)
        between[:3, :3] = a[:3, :3] @ Rotation.from_rotvec(share * step).as_matrix()
        return between


class Tree:
    def __init__(self) -> None:
        self._links: dict[str, _Link] = {}
        """By child."""

    def add(self, stamped: Any, *, static: bool) -> None:
        """A `TransformStamped`. One that tf2 would refuse is passed over."""
        parent, child = frame_name(stamped.header.frame_id), frame_name(stamped.child_frame_id)
        turn, shift = stamped.transform.rotation, stamped.transform.translation
        unit = abs(math.hypot(turn.x, turn.y, turn.z, turn.w) - 1) < 0.01
        if not (unit and math.isfinite(shift.x + shift.y + shift.z) and parent != child):
            return
        link = self._links.get(child)
        if link is None or (link.parent, link.static) != (parent, static):
            link = self._links[child] = _Link(parent, static=static)
        link.add(nanoseconds(stamped.header.stamp), stamped.transform)

    def newest(self, target: str, source: str) -> int | None:
        if (paths := self._paths(target, source)) is None:
            return None
        moving = (link for path in paths for link in path if not link.static)
        return min((link.history[-1][0] for link in moving), default=0)

    def matrix(self, target: str, source: str, stamp: int) -> Floats:
        if (paths := self._paths(target, source)) is None:
            raise InputError(f"no tf from {source} to {target}")
        if stamp == LATEST:
            stamp = self.newest(target, source) or 0
        up = [np.eye(4), np.eye(4)]
        for side, path in enumerate(paths):
            for link in path:
                if (step := link.at(stamp)) is None:
                    raise InputError(f"no tf from {source} to {target} at the image's stamp")
                up[side] = step @ up[side]
        return np.asarray(np.linalg.solve(*up))

    def _paths(self, *frames: str) -> list[list[_Link]] | None:
        """From each of two frames up to the first ancestor that they share."""
        first, second = map(self._ancestors, frames)
        if (shared := next((each for each in first if each in second), None)) is None:
            return None
        return [[self._links[f] for f in line[: line.index(shared)]] for line in (first, second)]

    def _ancestors(self, frame: str) -> list[str]:
        line = [frame]
        while line[-1] in self._links and self._links[line[-1]].parent not in line:
            line.append(self._links[line[-1]].parent)
        return line
