"""Times in messages."""

from collections.abc import Reversible
from typing import Any

NS_PER_S = 10**9


def nanoseconds(time: Any) -> int:
    return int(time.sec * NS_PER_S + time.nanosec)


def seconds(time: Any) -> float:
    return float(time.sec + time.nanosec / 1e9)


def nearest(messages: Reversible[Any], stamp: int, within: float) -> Any:
    """The message stamped nearest to `stamp`, or None if none is within so many seconds."""

    def apart(message: Any) -> int:
        return abs(nanoseconds(message.header.stamp) - stamp)

    # The newest first: a bag that loops brings the same stamps again.
    best = min(reversed(messages), key=apart, default=None)
    return best if best is not None and apart(best) <= within * NS_PER_S else None
