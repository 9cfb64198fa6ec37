"""Random drives: a road, our own way along it, and another car's. Needs no Blender.

The world's x is to the right of the road's start, y along it and z up. Headings are in radians
from y, towards the left. In a car's own frame y is forward.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.ndimage import gaussian_filter1d

from carfluent_ros.arrays import Floats
from carfluent_ros.synth.compose import log_uniform
from carfluent_ros.vocabulary import Fluent

LANE_M = 3.4
_ROAD_M = np.arange(-60.0, 700.0)
_MOST_SIDEWAYS_M_S2 = 2.5
"""What drivers accept in a bend."""
_SIDE = {"left": 1, "right": -1}


def eased(progress: Floats) -> Floats:
    t = np.clip(progress, 0, 1)
    return np.asarray(t * t * (3 - 2 * t))


def wobble(rng: np.random.Generator, count: int, steps: float) -> Floats:
    """Noise of unit variance that takes about `steps` samples to change."""
    margin = math.ceil(3 * steps)
    smooth = gaussian_filter1d(rng.standard_normal(count + 2 * margin), steps)
    return np.asarray(smooth[margin:-margin] * math.sqrt(2 * math.sqrt(math.pi) * steps))


def forward(heading: Floats) -> Floats:
    return np.stack([-np.sin(heading), np.cos(heading)], axis=-1)


@dataclass(frozen=True)
class Way:
    """Where a vehicle's centre is (n, 2) and where it heads (n,), in each frame."""

    places: Floats
    headings: Floats

    def to_world(self, points: Floats) -> Floats:
        """(n, k, 3) from the vehicle's own points (k, 3)."""
        ahead, right = forward(self.headings), forward(self.headings - math.pi / 2)
        flat = (
            self.places[:, None] + points[:, :1] * right[:, None] + points[:, 1:2] * ahead[:, None]
        )
        return np.dstack([flat, np.broadcast_to(points[:, 2], flat.shape[:2])])

    def to_own(self, points: Floats) -> Floats:
        """(n, k, 3) from the world's points (n, k, 3)."""
        offset = points[..., :2] - self.places[:, None]
        axes = np.stack([forward(self.headings - math.pi / 2), forward(self.headings)], axis=-1)
        return np.dstack([offset @ axes, points[..., 2]])


class Road:
    """Our lane's centre line: straight, or with a bend that can be driven at `speed`."""

    def __init__(self, rng: np.random.Generator, speed: float) -> None:
        curvature = np.zeros(len(_ROAD_M))
        if rng.random() < 0.45:
            least = max(speed**2 / _MOST_SIDEWAYS_M_S2, 50)
            radius, begins = log_uniform(rng, least, 6 * least), rng.uniform(-60, 8 * speed + 20)
            inside = (begins < _ROAD_M) & (begins + radius * rng.uniform(0.2, 1.2) > _ROAD_M)
            curvature = gaussian_filter1d(inside * rng.choice([-1, 1]) / radius, 0.5 * speed + 2)
        self._headings = np.cumsum(curvature)
        self._headings -= np.interp(0, _ROAD_M, self._headings)
        self._places = np.cumsum(forward(self._headings), axis=0)
        self._places -= self._places[_ROAD_M == 0]

    def lay(self, way: Way) -> Way:
        """Bend a way that was made for a straight road."""
        across, along = way.places.T
        headings = np.interp(along, _ROAD_M, self._headings)
        middle = np.column_stack([np.interp(along, _ROAD_M, axis) for axis in self._places.T])
        return Way(
            middle - across[:, None] * forward(headings + math.pi / 2), headings + way.headings
        )


@dataclass(frozen=True)
class Act:
    """What a car does between two times."""

    fluent: Fluent | None
    start: float
    end: float

    @property
    def side(self) -> int:
        """1 for left, -1 for right, 0 for neither."""
        return _SIDE.get(str(self.fluent).rpartition("_")[2], 0)

    def progress(self, times: Floats) -> Floats:
        return eased((times - self.start) / (self.end - self.start))


def standing(times: Floats, across: float, along: float, heading: float) -> Way:
    return Way(np.tile([across, along], (len(times), 1)), np.full(len(times), heading))


def driving(rng: np.random.Generator, times: Floats, start: Way, speed: float, act: Act) -> Way:
    """From `start`'s first pose at about `speed`, weaving a little in its lane as drivers do."""
    step = times[1] - times[0]
    speeds = np.maximum(speed + min(0.2 * speed, 1.2) * wobble(rng, len(times), 2.5 / step), 0)
    sideways = wobble(rng, len(times), 1.5 / step) * rng.uniform(0, min(0.2, 0.03 * speed))
    swing = np.zeros(len(times))
    if act.fluent in (Fluent.LANE_CHANGE_LEFT, Fluent.LANE_CHANGE_RIGHT):
        sideways += act.side * LANE_M * rng.uniform(0.75, 1.1) * act.progress(times)
    elif act.fluent in (Fluent.TURN_LEFT, Fluent.TURN_RIGHT):
        swing = act.side * rng.uniform(1.1, 1.8) * act.progress(times)
    headings = start.headings[0] + swing + np.arctan2(np.gradient(sideways, step), speeds + 0.1)
    moved = cumulative_trapezoid(speeds[:, None] * forward(headings), times, axis=0, initial=0)
    return Way(start.places[0] + moved, headings)


@dataclass(frozen=True)
class Drive:
    times: Floats
    road: Road
    own: Way
    other: Way
    act: Act
    """The other car's."""
    parked_at: Way | None = None
    """Its pose on the straight road, if it stands."""


def past_a_parked_car(rng: np.random.Generator, times: Floats, act: Act, *, speed: float) -> Drive:
    """It stands at either kerb, along the road or in a bay, or else in our lane."""
    heading = rng.choice([0, math.pi, rng.uniform(0, math.tau)], p=[0.55, 0.27, 0.18])
    across = rng.choice([-1, 1]) * (rng.uniform(2.2, 4.6) + 1.5 * abs(math.sin(heading)))
    if rng.random() < 0.1:
        across = rng.uniform(-1, 1)
    spot = standing(
        times, across, speed * act.end + rng.uniform(6, 17), heading + rng.normal(0, 0.03)
    )
    road, own = Road(rng, speed), _own_way(rng, times, speed, busy=0.15)
    return Drive(times, road, road.lay(own), road.lay(spot), act, spot)


def in_traffic(rng: np.random.Generator, times: Floats, act: Act) -> Drive:
    """It drives ahead of us, comes towards us or crosses our way, while we may manoeuvre too."""
    turning = act.fluent in (Fluent.TURN_LEFT, Fluent.TURN_RIGHT)
    slow = turning or rng.random() < 0.2
    speed = rng.uniform(3, 7) if slow else rng.uniform(5, 30)
    own_speed = max(speed + rng.normal(0, 1.3), 0)
    lane = rng.choice([-2, -1, 0, 1, 2], p=[0.06, 0.22, 0.44, 0.22, 0.06])
    across, along, heading = LANE_M * lane + rng.normal(0, 0.3), log_uniform(rng, 7, 40), 0.0
    if slow and rng.random() < 0.45:
        own_speed = rng.choice([0, rng.uniform(0, speed)])
        along = max(along - 0.5 * (speed - own_speed) * act.start, -5)
        kind = rng.random()
        if kind < 0.35:
            across, heading = LANE_M * rng.choice([-2, -1, 1, 2]), math.pi
            along = rng.uniform(12, 28) + (speed + own_speed) * (act.start + 1)
        elif kind < 0.55:
            heading = rng.choice([-1, 1]) * math.pi / 2
            across = math.copysign(speed * act.start + rng.uniform(0, 8), heading)
            along = rng.uniform(12, 30) + own_speed * act.end
    elif act.fluent is None and rng.random() < 0.2:
        across, heading = LANE_M * rng.choice([-2, -1, 1, 2]), math.pi
        along = (speed + own_speed) * act.end
    other = driving(rng, times, standing(times, across, along, heading), speed, act)
    road, own = Road(rng, max(speed, own_speed)), _own_way(rng, times, own_speed, busy=0.2)
    return Drive(times, road, road.lay(own), road.lay(other), act)


def _own_way(rng: np.random.Generator, times: Floats, speed: float, *, busy: float) -> Way:
    """With the chance `busy`, we change lane or turn ourselves."""
    choices = [Fluent.LANE_CHANGE_LEFT, Fluent.LANE_CHANGE_RIGHT]
    choices += [Fluent.TURN_LEFT, Fluent.TURN_RIGHT] * (speed < 8)
    fluent = choices[rng.integers(len(choices))] if speed > 3 and rng.random() < busy else None
    start = rng.uniform(-1, times[-1] - 1)
    act = Act(fluent, start, start + rng.uniform(3, 6))
    return driving(rng, times, standing(times, rng.normal(0, 0.25), 0, 0), speed, act)


@dataclass(frozen=True)
class Camera:
    """A level pinhole camera. Its pitch is a shift of the picture."""

    way: Way
    height: float
    focal: float
    centres: Floats
    """(n, 2): the pixel that it looks at in each frame."""
    size: tuple[int, int]

    @classmethod
    def mounted(cls, rng: np.random.Generator, drive: Drive, size: tuple[int, int]) -> "Camera":
        """Behind a windscreen, a little askew and shaken, with a lens of 53° to 80°."""
        focal, step = size[0] * rng.uniform(0.6, 1), drive.times[1] - drive.times[0]
        moving = np.ptp(drive.own.places) > 0.5
        shake = wobble(rng, len(drive.times), 0.15 / step + 0.3) * rng.uniform(0, 0.003) * moving
        centres = np.array(size) * (0.5, rng.uniform(0.42, 0.58)) + shake[:, None] * (0, focal)
        askew = Way(drive.own.places, drive.own.headings + rng.normal(0, 0.025))
        return cls(askew, rng.uniform(1.15, 1.8), focal, centres, size)

    def project(self, points: Floats) -> Floats:
        """The world's points (n, k, 3) to pixels (n, k, 2); NaN for those too near or behind."""
        x, depth, z = np.moveaxis(self.way.to_own(points), -1, 0)
        scale = self.focal / np.where(depth > 0.8, depth, np.nan)
        return np.asarray(np.dstack([x * scale, (self.height - z) * scale]) + self.centres[:, None])

    def boxes(self, way: Way, points: Floats) -> Floats:
        """(n, 4) around a vehicle's own `points` (k, 3)."""
        pixels = self.project(way.to_world(points))
        return np.hstack([pixels.min(axis=1), pixels.max(axis=1)])

    def eyes(self, way: Way) -> Floats:
        """(n, 3): where the camera is, in a vehicle's own frame."""
        eyes = np.column_stack([self.way.places, np.full(len(self.centres), self.height)])
        return way.to_own(eyes[:, None])[:, 0]
