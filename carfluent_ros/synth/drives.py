"""Short labelled drives, each with one fluent or none, filmed from a moving camera."""

import itertools
import math
from collections.abc import Hashable, Iterator
from pathlib import Path

import cv2
import numpy as np

from carfluent_ros.arrays import Floats, Image
from carfluent_ros.errors import InputError
from carfluent_ros.imaging.images import read_image
from carfluent_ros.io.clip_labels import (
    CLIP_LABEL_FILE,
    ClipLabel,
    append_clip_labels,
    read_clip_labels,
)
from carfluent_ros.io.coco import Street
from carfluent_ros.io.video import video_writer
from carfluent_ros.scene import Frame
from carfluent_ros.synth.backdrop import Backdrop
from carfluent_ros.synth.compose import darken
from carfluent_ros.synth.materials import Colour
from carfluent_ros.synth.people import Person
from carfluent_ros.synth.rig import Pose, Rig
from carfluent_ros.synth.sprites import Actor
from carfluent_ros.synth.story import Story, invent
from carfluent_ros.synth.studio import Studio, quiet_blender
from carfluent_ros.synth.traffic import Act, Way, forward
from carfluent_ros.vocabulary import PANEL_FLUENTS, Fluent

_NIGHT_SHARE, _NEIGHBOUR_SHARE, _PERSON_SHARE = 0.15, 0.45, 0.25
_ASIDE = np.array([0, 0, 300.0])
"""The studio holds all who appear, so far apart that each is rendered alone."""
_AJAR_DEG = 15
_AMBER, _TAIL, _STOP, _HEAD = (
    (4.0, 0.9, 0.02),
    (0.5, 0.01, 0.005),
    (5.0, 0.15, 0.06),
    (5.0, 5.0, 4.5),
)
_FLASHING = {Fluent.BLINKER_LEFT: "l", Fluent.BLINKER_RIGHT: "r", Fluent.HAZARD: "lr"}


def render_drives(
    cars: list[Path],
    hdris: list[Path],
    streets: list[Street],
    fluents: list[Fluent | None],
    out: Path,
    *,
    width: int,
    fps: int,
    seed: int,
    threads: int,
) -> Iterator[int]:
    """Write a clip for each of `fluents`, yielding how many there are. Resumes."""
    out.mkdir(parents=True, exist_ok=True)
    done = (
        len({row.clip for row in read_clip_labels(out)}) if (out / CLIP_LABEL_FILE).exists() else 0
    )
    for index, fluent in enumerate(fluents[done:], start=done):
        rng, name = np.random.default_rng([seed, index]), f"{index:05d}.mp4"
        with quiet_blender(), video_writer(out / name) as write:
            take = _Take(
                cars, fluent, rng, size=(width, width * 9 // 32 * 2), fps=fps, threads=threads
            )
            photos = [read_image(streets[each].path) for each in rng.integers(len(streets), size=4)]
            for frame in take.film(hdris[rng.integers(len(hdris))], photos):
                write(frame)
        append_clip_labels(out, list(take.labels(name)))
        yield index + 1


class _Take:
    def __init__(
        self,
        cars: list[Path],
        fluent: Fluent | None,
        rng: np.random.Generator,
        *,
        size: tuple[int, int],
        fps: int,
        threads: int,
    ) -> None:
        self._rng, self._cars, self._fps = rng, cars, fps
        for index in rng.permutation(len(cars)):
            self._studio, self._rig = Studio(threads=threads), Rig(cars[index])
            if fluent not in PANEL_FLUENTS or PANEL_FLUENTS[fluent][0] in self._rig.panels:
                break
        else:
            raise InputError(f"no car has the panel for {fluent}; add one, or choose with --fluent")
        self._rig.finish.randomise(rng)
        shape = self._rig.shut_points()
        shape = shape[:: len(shape) // 1500 + 1]
        self._story = invent(rng, fluent, shape, list(self._rig.panels), size=size, fps=fps)
        self._night, self._period = rng.random() < _NIGHT_SHARE, rng.uniform(0.55, 0.9)

    def film(self, hdri: Path, photos: list[Image]) -> Iterator[Frame]:
        rng, story, night = self._rng, self._story, self._night
        brightness = rng.uniform(0.08, 0.25) if night else rng.uniform(0.35, 0.9)
        self._studio.light(hdri, rng, brightness=brightness, sun=rng.choice([0, 2.0]) * (not night))
        backdrop, actors = Backdrop(story.drive, photos, rng), [self._car(), *self._extras()]
        grain = rng.integers(0, 5, (story.camera.size[1] + 64, story.camera.size[0], 3), np.uint8)
        for frame, time in enumerate(story.drive.times.tolist()):
            image = backdrop.draw(story.camera, frame)
            if night:
                image = darken(image, np.random.default_rng(0))
            for actor in sorted(actors, key=lambda each: -np.linalg.norm(each.eyes[frame])):
                actor.draw(image, frame, night=night)
            yield Frame(cv2.add(image, grain[rng.integers(64) :][: len(image)]), time)

    def _car(self) -> Actor:
        story, rig = self._story, self._rig
        poses = [
            Pose(
                {part: round(way[frame], 2) for part, way in story.opened.items()}, self._lit(time)
            )
            for frame, time in enumerate(story.drive.times.tolist())
        ]

        def strike(frame: int) -> Floats:
            rig.pose(poses[frame])
            return np.concatenate([rig.shut_points(), rig.posed_points()])

        looks: list[Hashable] = [repr(pose) for pose in poses]
        tolerance = 2.5 if story.drive.parked_at is None else 1.2
        way, origin = story.drive.other, np.zeros(3)
        return Actor(
            self._studio, origin, strike, looks, way, story.camera, tolerance_deg=tolerance
        )

    def _lit(self, time: float) -> dict[str, Colour]:
        act, signal = self._story.drive.act, self._story.signal
        lit: dict[str, Colour] = {}
        if self._night and self._story.drive.parked_at is None:
            lit |= {
                "taillight_l": _TAIL,
                "taillight_r": _TAIL,
                "headlight_l": _HEAD,
                "headlight_r": _HEAD,
            }
        if act.fluent is Fluent.BRAKE and act.start <= time < act.end:
            lit |= dict.fromkeys(("taillight_l", "taillight_r", "brakelight_c"), _STOP)
        if signal and signal.fluent and signal.start <= time < signal.end:
            sides = _FLASHING[signal.fluent] * ((time - signal.start) / self._period % 1 < 0.5)
            # The tail lamp too: some models have no indicator, or hide it behind a dark lens.
            lamps = itertools.product(("indicator_f", "indicator_r", "taillight_"), sides)
            lit |= {lamp + side: _AMBER for lamp, side in lamps}
        return lit

    def _extras(self) -> Iterator[Actor]:
        """Beside a parked car: another parked beyond it, and someone who walks past its doors."""
        rng, story = self._rng, self._story
        spot, times = story.drive.parked_at, story.drive.times
        if spot is None:
            return
        if rng.random() < _NEIGHBOUR_SHARE:
            rig = Rig(self._cars[rng.integers(len(self._cars))])
            rig.finish.randomise(rng)
            rig.root.location = _ASIDE
            rig.pose(Pose())
            gap = 2.8 + 3.2 * abs(math.cos(spot.headings[0])) + rng.uniform(0, 1.5)
            way = story.drive.road.lay(Way(spot.places + np.array([0, gap]), spot.headings))
            looks: list[Hashable] = [None] * len(times)
            yield Actor(
                self._studio,
                _ASIDE,
                lambda _: rig.shut_points(),
                looks,
                way,
                story.camera,
                tolerance_deg=5,
            )
        if rng.random() < _PERSON_SHARE:
            yield self._walker(story)

    def _walker(self, story: Story) -> Actor:
        rng, person, car, times = self._rng, Person(), story.drive.other, story.drive.times
        person.dress(rng, cycling=rng.random() < 0.3)
        strides: list[float] = (np.round(np.sin(5.5 * times)) * 0.28).tolist()
        side = math.copysign(rng.uniform(1.3, 2.3), story.camera.eyes(car)[0, 0])
        beside = car.to_world(np.array([[side, rng.uniform(-2, 2), 0]]))[:, 0, :2]
        headings = car.headings + rng.choice([0, math.pi])
        way = Way(beside + forward(headings) * 1.3 * (times - times.mean())[:, None], headings)
        stands = np.array([-_ASIDE[2], 0, 0])

        def strike(frame: int) -> Floats:
            return person.place(stands[0], 0, 0, strides[frame])

        return Actor(
            self._studio, stands, strike, list(strides), way, story.camera, tolerance_deg=12
        )

    def labels(self, clip: str) -> Iterator[ClipLabel]:
        story = self._story
        act, times = story.drive.act, story.drive.times
        frame = int(times.searchsorted(act.start))
        x1, y1, x2, y2 = story.boxes[frame].round(1).tolist()
        acts = [act if act.fluent else Act(None, 0, times[-1])]
        acts += [story.signal] if story.signal and story.signal is not act else []
        for each in acts:
            yield ClipLabel(
                clip=clip,
                car=self._rig.name,
                box_frame=frame,
                x1=x1,
                y1=y1,
                x2=x2,
                y2=y2,
                fluent=each.fluent or "none",
                start_s=round(each.start, 3),
                end_s=round(each.end, 3),
                ajar_s=self._ajar(each),
                note="night" if self._night else "day",
            )

    def _ajar(self, act: Act) -> float | None:
        """When a swinging panel has gone its first `_AJAR_DEG`."""
        if act.fluent not in PANEL_FLUENTS:
            return None
        part = PANEL_FLUENTS[act.fluent][0]
        way = self._story.opened[part]
        degrees = np.abs(way - way[0]) * (self._rig.panels[part]["open_deg"] or 65)
        return round(float(np.interp(_AJAR_DEG, degrees, self._story.drive.times)), 3)
