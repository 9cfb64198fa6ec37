"""Lamps to learn from: real vehicles, still or tracked, with lights painted on."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from carfluent_ros.arrays import Floats, Image, Indices, Mask
from carfluent_ros.imaging.patches import PATCH_PX, crop_patch
from carfluent_ros.imaging.pyramid import Pyramid
from carfluent_ros.learning.fluents.sequences import UNKNOWN
from carfluent_ros.learning.fluents.tracks import SeenTrack
from carfluent_ros.learning.models.signals.cells import CELL_PX, GRID_CELLS, REAR_AND_FRONT_VIEWS
from carfluent_ros.learning.models.signals.reference_patch import REFERENCE_AGE_S
from carfluent_ros.ops import boxes
from carfluent_ros.pipeline import TrackObservation
from carfluent_ros.scene import Car
from carfluent_ros.synth.lamp_paint import Painter
from carfluent_ros.synth.lamp_script import LampScript, Light, invent_lamps
from carfluent_ros.vocabulary import LAMPS, SIGNALS, VIEWS, Fluent

_NEAR_A_CHANGE_S = 0.35
"""Real labels are no more exact than this."""
_PLAIN_CHANGE = 18.0
"""In levels of 255: from here a painted lamp's change counts in full."""
_WAVER = 0.25
"""Of a lamp's full level: a smaller change is no switching."""
_DAYLIGHT = 70
_STILL_TIMES = np.arange(0, 5, 1 / 15)
_REAR_VIEWS, _FRONT_VIEWS = REAR_AND_FRONT_VIEWS.numpy().T


@dataclass(frozen=True)
class Specimen:
    """A few seconds of one vehicle, or a photo of it standing in for them."""

    observations: Sequence[TrackObservation]
    times: Floats
    lamps: Floats
    seen: Mask
    """Where its lamps are to be painted, and which of them."""
    blinker: Indices
    brake: Indices
    """These two are the vehicle's real states in each frame, or `UNKNOWN`."""
    still: bool = False
    as_it_is: bool = False
    """Whether its red lamps and its daylight must be left alone."""


def _usual_lamps(views: Floats, rng: np.random.Generator) -> tuple[Floats, Mask]:
    """For a vehicle that the graph can't parse: a truck's lamps may be as low as its bumper."""
    x, y = rng.uniform((0.28, 0.5), (0.44, 0.93))
    middles = np.array([(0.5 + x, y), (0.5 - x, y), (0.5 - x, y), (0.5 + x, y)])
    seen = np.repeat([views @ _FRONT_VIEWS > 0.6, views @ _REAR_VIEWS > 0.6], 2)
    return boxes.from_centres(middles, rng.uniform(0.07, 0.16, (1, 2))), seen


def of_photo(image: Pyramid, car: Car, braking: float | None, rng: np.random.Generator) -> Specimen:
    car_box = np.array(car.box)
    found = [car.parts[lamp].box for lamp in LAMPS]
    views = np.array([view is car.view for view in VIEWS], float)
    lamps, seen = _usual_lamps(views, rng)
    if any(found):
        lamps = boxes.normalize(np.array([box or car.box for box in found]), car_box)
        seen = np.array([box is not None for box in found])
    off = np.zeros(len(_STILL_TIMES), int)
    brake = off + (UNKNOWN if braking is None else round(braking))
    no_coverage = np.zeros((GRID_CELLS, GRID_CELLS), np.float32)
    observation = TrackObservation(
        stamp=0,
        box=car_box,
        image_size=image.size,
        patch=crop_patch(image, car_box),
        patch_box=car_box,
        view_probabilities=views,
        lamp_boxes=lamps,
        lamp_visible=seen & any(found),
        patch_occlusion=no_coverage,
        patch_background=no_coverage,
        occluded_fraction=0,
        ego_motion=np.zeros(6),
        parse=None,
    )
    return Specimen([observation] * len(off), _STILL_TIMES, lamps, seen, off, brake, still=True)


def of_track(track: SeenTrack, rng: np.random.Generator, frames: int) -> Specimen:
    """A stretch of at most `frames`, as if from a camera of another frame rate."""
    first = rng.integers(max(len(track.observations) - frames // 2, 1))
    kept = np.arange(first, len(track.observations), rng.choice([1, 1, 1, 2]))[:frames]
    kept = kept[(rng.random(len(kept)) > rng.choice([0, 0, 0.12])) | (np.arange(len(kept)) < 3)]
    observations = [track.observations[index] for index in kept]
    stamps = np.array([each.stamp for each in observations])
    seen = np.array([each.lamp_visible for each in observations], bool)
    lamps, usually = _usual_lamps(observations[len(kept) // 2].view_probabilities, rng)
    if (
        seen.any(axis=1).mean() > 0.3
        or np.ptp([each.view_probabilities @ _REAR_VIEWS for each in observations]) > 0.5
    ):
        usually = seen.mean(axis=0) > 0.8
        for lamp in np.flatnonzero(usually):
            lamps[lamp] = np.median(
                [each.lamp_boxes[lamp] for each in observations if each.lamp_visible[lamp]], axis=0
            )
    brake = _sure(track, [Fluent.BRAKE], stamps) if track.labels else np.full(len(kept), UNKNOWN)
    blinker = _sure(track, SIGNALS, stamps)
    times = stamps - stamps[0]
    if not blinker.any():
        times = times * rng.uniform(0.72, 1.15)
    return Specimen(observations, times, lamps, usually, blinker, brake)


def _sure(track: SeenTrack, fluents: Sequence[Fluent], stamps: Floats) -> Indices:
    ends = track.observations[0].stamp + 0.1, track.observations[-1].stamp - 0.1
    before, after = (
        track.states(fluents, np.clip(stamps + shift, *ends))
        for shift in (-_NEAR_A_CHANGE_S, _NEAR_A_CHANGE_S)
    )
    return np.where((before == after) & (before == track.states(fluents, stamps)), before, UNKNOWN)


def _sides_apart(specimen: Specimen) -> bool:
    """Far round to the side, a painted indicator could land on the other side's lamp."""
    across = boxes.get_centres(specimen.lamps)[:, 0].reshape(2, 2)
    return bool((np.ptp(across, axis=1) > 0.25)[specimen.seen.reshape(2, 2).all(axis=1)].all())


@dataclass(frozen=True)
class Staging:
    """A specimen with a story for its lamps."""

    specimen: Specimen
    painter: Painter
    script: LampScript
    blinker: Indices
    brake: Indices
    """Real and painted together, or `UNKNOWN` where the paint hardly shows."""

    @classmethod
    def of(cls, specimen: Specimen, rng: np.random.Generator) -> "Staging":
        patch, quiet = (
            specimen.observations[len(specimen.times) // 2].patch,
            not specimen.blinker.any(),
        )
        # Only a vehicle that is known not to brake can be given a brake, or a dusk.
        unlit = not (specimen.brake.any() or specimen.as_it_is)
        rear = bool(specimen.seen[2:].any()) and not specimen.as_it_is
        dusk = unlit and quiet and patch.mean() > _DAYLIGHT and rng.random() < 0.3
        script = invent_lamps(
            rng,
            specimen.times,
            signals=quiet and bool(specimen.seen.any()) and _sides_apart(specimen),
            brakes=unlit and quiet and rear,
            tail_lamps=rear and rng.random() < (0.85 if dusk else 0.04),
        )
        script.levels[:, Light.DIMMING] *= not specimen.as_it_is
        painter = Painter(patch, specimen.lamps, specimen.seen, rng, dusk=dusk)
        plain = painter.plainness > _PLAIN_CHANGE * 1.3
        sides = plain[:2] if script.levels[:, : Light.NEIGHBOUR].any() else plain[2:4]
        blinker = np.where(
            np.array([True, *sides, sides.all()])[script.blinker], script.blinker, UNKNOWN
        )
        brake = np.where((script.brake > 0) & ~plain[2:].any(), UNKNOWN, script.brake)
        return cls(specimen, painter, script, blinker + specimen.blinker, brake + specimen.brake)

    def film(self, frames: Indices, rng: np.random.Generator) -> Image:
        specimen = self.specimen
        shake = rng.uniform(0, 1) if specimen.still else rng.choice([0, rng.uniform(0, 0.9)])
        patches = np.array([specimen.observations[frame].patch for frame in frames])
        return self.painter.paint(
            patches, self.script.levels[frames], specimen.times[frames], shake=shake
        )

    @property
    def earlier(self) -> Indices:
        """The index of each frame's reference patch, as `select_reference_patch` chooses it."""
        times = self.specimen.times
        return np.maximum(times.searchsorted(times - REFERENCE_AGE_S, side="right") - 1, 0)


def pairs(
    specimen: Specimen, rng: np.random.Generator, count: int
) -> tuple[Image, Image, Floats, Floats]:
    """Patches now and earlier, with targets for the cell and vehicle logits; NaN is ignored."""
    staging = Staging.of(specimen, rng)
    levels, earlier = staging.script.levels, staging.earlier
    odds = 0.25 + np.abs(levels - levels[earlier]).max(axis=1)
    now = rng.choice(len(levels), count, p=odds / odds.sum())
    before = earlier[now]
    patches = staging.film(np.concatenate([now, before]), rng)
    maps = _maps(staging.painter, patches[:count], patches[count:], levels[now], levels[before])
    maps[specimen.blinker[now] != 0] = np.nan
    maps[specimen.brake[now] == UNKNOWN, 3:] = np.nan
    lit = levels[:, Light.STOP_LEFT : Light.CENTRE_STOP + 1].sum(axis=1)
    lit = np.clip(1.5 * lit, 0, 1) * (staging.script.brake > 0) + (specimen.brake > 0)
    rise = 2 * (lit[now] - lit[before])
    whole = np.clip(np.column_stack([lit[now] > 0.3, rise, -rise]), 0, 1)
    # In the dark, only the centre lamp tells a brake from tail lamps. By day, two bright ones do.
    left, right, centre = (
        levels[now, Light.STOP_LEFT : Light.CENTRE_STOP + 1] * staging.painter.plainness[2:]
    ).T
    shown = np.maximum(centre, np.minimum(left, right) / 1.6 * (not staging.painter.dark))
    whole[(staging.script.brake[now] > 0) & (shown < 2 * _PLAIN_CHANGE), 0] = np.nan
    whole[(specimen.brake[now] == UNKNOWN) | (specimen.brake[before] == UNKNOWN)] = np.nan
    return patches[:count], patches[count:], maps, whole


def _maps(painter: Painter, now: Image, before: Image, level: Floats, earlier: Floats) -> Floats:
    """A change counts as far as it can be seen."""
    cores = np.minimum(painter.cores * 1.6, 1).reshape(len(painter.cores), -1)
    amber, red = np.s_[: Light.NEIGHBOUR + 1], np.s_[Light.STOP_LEFT : Light.TAIL + 1]
    step = np.sign(level - earlier) * np.maximum(np.abs(level - earlier) - _WAVER, 0)
    change = [3 * step[:, kind] @ cores[kind] for kind in (amber, red)]
    maps = np.stack(
        [level[:, amber] @ cores[amber], change[0], -change[0], change[1], -change[1]], axis=1
    )
    maps = np.clip(maps, 0, 1).reshape(*maps.shape[:2], PATCH_PX, PATCH_PX).astype(np.float32)
    shown = np.abs(now[..., 1:].astype(np.int16) - before[..., 1:])
    maps[:, 1:] *= np.minimum(
        np.maximum(shown[..., 0], shown[..., 1]) / np.float32(_PLAIN_CHANGE), 1
    )[:, None]
    widest = cv2.dilate(
        maps.reshape(-1, PATCH_PX), np.ones((CELL_PX, CELL_PX), np.uint8), anchor=(0, 0)
    )
    return np.asarray(widest[::CELL_PX, ::CELL_PX].reshape(*maps.shape[:2], GRID_CELLS, GRID_CELLS))
