"""One camera's counts, and what they come to on /diagnostics and in the log."""

import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from diagnostic_msgs.msg import DiagnosticStatus

from carfluent_ros.ros.subscription import MatchingSubscription
from carfluent_ros.ros.transport import remedy_for_loss
from carfluent_ros.vocabulary import ImageState

_RECENT_S, _SAY_AGAIN_S = 3.0, 30.0
_MANY_FRAMES, _MANY_SHARE = 3, 0.1
"""Fewer frames than either, lost or dropped lately, are a hiccup."""
_SLOW = "the node is too slow for it; raise threads or stride, or lower the camera's rate"


@dataclass
class Health:
    backend: str
    choice: str
    warn: Callable[[str], object]
    patience: float
    """Seconds of silence before the log guesses at the cause."""
    topic: str = ""
    received: int = 0
    processed: int = 0
    dropped: int = 0
    lost: int = 0
    bad: int = 0
    problem: str = ""
    starved: bool = True
    image_state: ImageState = ImageState.OK
    calibrated: bool = False
    why_no_3d: str = "no image yet"
    caveat: str = ""
    why_no_odometry: str = ""
    ignored: str = ""
    took_any: bool = False
    """Of the stack's detections."""
    _why_silent: str = ""
    _shortfall: str = ""
    _problem_at: float = -math.inf
    _heard_at: float = field(default_factory=time.monotonic)
    _reviewed: tuple[float, int, int, int] = field(
        default_factory=lambda: (time.monotonic(), 0, 0, 0)
    )
    _said_at: dict[str, float] = field(default_factory=dict)
    _recent: deque[tuple[float, float]] = field(default_factory=lambda: deque(maxlen=300))

    def count_received(self) -> None:
        self.received, self._heard_at, self._why_silent = self.received + 1, time.monotonic(), ""

    def count_processed(self, arrival: float, image_state: ImageState) -> None:
        """`arrival` is on the monotonic clock."""
        now = time.monotonic()
        self.processed, self.starved, self.image_state = self.processed + 1, False, image_state
        self._recent.append((now, now - arrival))

    def count_bad(self, problem: str) -> None:
        self.bad, self.problem, self._problem_at = self.bad + 1, problem, time.monotonic()
        self._say("bad", f"skipped a frame: {problem}")

    def review(self, images: MatchingSubscription) -> None:
        """Every few seconds, look for trouble that no single frame shows."""
        now, self.lost = time.monotonic(), images.lost
        since, *before = self._reviewed
        if now - since < _RECENT_S:
            return
        self._reviewed = now, self.received, self.lost, self.dropped
        received, lost, dropped = (a - b for a, b in zip(self._reviewed[1:], before, strict=True))
        many, self._shortfall = max(_MANY_FRAMES, _MANY_SHARE * (received + lost)), ""
        if lost >= many:
            self._shortfall = f"lost {lost} of {received + lost} frames: {remedy_for_loss()}"
        elif dropped >= many:
            self._shortfall = f"dropped {dropped} of {received} frames: {_SLOW}"
        if now - self._heard_at > self.patience:
            if (cause := images.why_silent()) != self._why_silent:
                self.warn(f"no images on {self.topic}: {cause}")
            self._why_silent = cause
        elif concern := self._concern():
            self._say(concern.split()[0], concern)

    def _say(self, subject: str, text: str) -> None:
        if time.monotonic() - self._said_at.get(subject, -math.inf) > _SAY_AGAIN_S:
            self._said_at[subject] = time.monotonic()
            self.warn(text)

    def _concern(self) -> str:
        if self._shortfall:
            return self._shortfall
        if self.ignored and not self.took_any:
            return f"no detection has been a vehicle, only: {self.ignored}; check car_classes"
        if self.calibrated and self.processed and self.why_no_3d:
            return f"running without 3D: {self.why_no_3d}"
        if self.why_no_odometry:
            return f"without odometry: {self.why_no_odometry}"
        return self.caveat

    def report(self, status: Any) -> Any:
        """Fill in a `diagnostic_updater.DiagnosticStatusWrapper`."""
        now = time.monotonic()
        recent = [sample for sample in self._recent.copy() if now - sample[0] < _RECENT_S]
        rate = (len(recent) - 1) / (now - recent[0][0]) if len(recent) > 1 else 0
        latency = sum(seconds for _, seconds in recent) / max(len(recent), 1)
        status.summary(*self._summary(troubled=now - self._problem_at < _RECENT_S))
        values = {
            "backend": self.backend,
            "backend choice": self.choice,
            "frames received": self.received,
            "frames processed": self.processed,
            "frames dropped": self.dropped,
            "frames lost in transit": self.lost,
            "bad frames": self.bad,
            "rate (Hz)": f"{rate:.1f}",
            "latency (ms)": f"{1000 * latency:.1f}",
            "3D": self.why_no_3d or self.caveat or "ok",
            "classes ignored": self.ignored,
            "likely cause": self._why_silent,
            "last problem": self.problem,
        }
        for key, value in values.items():
            status.add(key, str(value))
        return status

    def _summary(self, *, troubled: bool) -> tuple[bytes, str]:
        if troubled:
            return (
                DiagnosticStatus.ERROR if self.starved else DiagnosticStatus.WARN,
                f"skipping frames: {self.problem}",
            )
        if self.starved:
            return DiagnosticStatus.ERROR, f"no images on {self.topic}"
        if self.image_state is not ImageState.OK:
            return DiagnosticStatus.ERROR, f"the camera is {self.image_state}"
        if concern := self._concern():
            return DiagnosticStatus.WARN, concern
        # A camera with no calibration at all is taken to be meant for 2D.
        flat = f" without 3D: {self.why_no_3d}" if self.why_no_3d else ""
        return DiagnosticStatus.OK, f"running{flat}"
