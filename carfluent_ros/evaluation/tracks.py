"""Whether a labelled car stays one track."""

import bisect
from collections.abc import Sequence

from carfluent_ros.evaluation.events import Span, track_of
from carfluent_ros.scene import Scene

_LEAST_SHARE = 0.9


def keeps_its_id(span: Span, scenes: Sequence[Scene]) -> bool:
    """Whether the id that the car has in its labelled frame is in 90% of its span's scenes."""
    track = track_of(span, scenes)
    first = bisect.bisect_left(scenes, span.start, key=lambda scene: scene.stamp)
    during = scenes[first : bisect.bisect_right(scenes, span.end, key=lambda scene: scene.stamp)]
    present = sum(any(car.id == track for car in scene.cars) for scene in during)
    return track is not None and present >= _LEAST_SHARE * len(during)
