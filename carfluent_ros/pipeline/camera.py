"""The state of one camera stream that belongs to no track."""

import math

from carfluent_ros.errors import InputError
from carfluent_ros.imaging.health import ImageMonitor
from carfluent_ros.pipeline.scheduler import FrameTiming
from carfluent_ros.pose.locator import Locator
from carfluent_ros.scene import Event
from carfluent_ros.tracking.ego import EgoMotionEstimator

_MAX_STAMP_JUMP_S = 1.0
"""A stamp farther than this from the last, in either direction, begins a new recording."""
_SLOW_FRAME_PERIOD_S = 0.065
"""A slower camera gets its keyframes by time, not by count."""
_FAST_FRAME_PERIOD_S = 0.045
"""A faster camera has no time for both the detector and the routine parses in one frame."""


class RateLimiter:
    """Picks the frames in which a stage runs on all of a camera's tracks, which share a batch."""

    def __init__(self) -> None:
        self.is_due = False
        self.period = 0.0
        """Seconds between the last two frames that were due."""
        self._last_stamp: float | None = None

    def advance(self, stamp: float, min_interval: float) -> None:
        self.is_due = self._last_stamp is None or stamp - self._last_stamp >= min_interval
        if self.is_due:
            self.period = 0 if self._last_stamp is None else stamp - self._last_stamp
            self._last_stamp = stamp


class CameraState:
    def __init__(self, index: int) -> None:
        self.index = index
        self.pending_events: list[Event] = []
        """The events that the caller has not received yet."""
        self.reset_recording()

    def reset_recording(self) -> None:
        self.last_stamp: float | None = None
        self.image_size = (0, 0)
        self.image_monitor = ImageMonitor()
        self.pose_estimator = Locator()
        self.reset_tracking()

    def reset_tracking(self) -> None:
        self.ego_estimator = EgoMotionEstimator()
        self.is_crowded = False
        self.timing = FrameTiming(0, None)
        self.patch_rate = RateLimiter()
        self.manoeuvre_rate = RateLimiter()
        self._frames_since_keyframe = 0
        self._keyframe_stamp = -math.inf
        self._parse_frame_stamp = -math.inf

    def get_elapsed(self, stamp: float, image_size: tuple[int, int]) -> float | None:
        """Return the seconds since the last frame, or None if this one begins a new recording."""
        if not math.isfinite(stamp):
            raise InputError(f"the stamp is {stamp}; give each frame its time in seconds")
        if self.last_stamp is None or image_size != self.image_size:
            return None
        elapsed = stamp - self.last_stamp
        if abs(elapsed) > _MAX_STAMP_JUMP_S + 1e-6:
            return None
        if elapsed < 1e-6:
            raise InputError(
                f"the stamp {stamp:.3f} s is no later than the last, {self.last_stamp:.3f} s; "
                "give each frame its own time"
            )
        return elapsed

    def advance_schedule(self, stamp: float, period: float, stride: int) -> bool:
        """Update `timing` for the next frame, and return whether it is a keyframe."""
        self._frames_since_keyframe += 1
        is_keyframe = (
            self._frames_since_keyframe >= stride
            or stamp - self._keyframe_stamp >= stride * _SLOW_FRAME_PERIOD_S
        )
        if is_keyframe:
            self._frames_since_keyframe = 0
            self._keyframe_stamp = stamp
        is_fast = 0 < period < _FAST_FRAME_PERIOD_S and stride > 1
        defers_parses = is_fast and is_keyframe
        if self.timing.since_parse_frame is None or (is_keyframe and not defers_parses):
            self._parse_frame_stamp = stamp
        since_parse_frame = None if defers_parses else stamp - self._parse_frame_stamp
        self.timing = FrameTiming(period, since_parse_frame, is_fast)
        return is_keyframe

    def take_events(self) -> tuple[Event, ...]:
        events = tuple(self.pending_events)
        self.pending_events.clear()
        return events
