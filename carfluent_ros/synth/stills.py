"""Single cars on a clear background, still or with a panel swinging, to paste into streets."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from carfluent_ros.arrays import Floats
from carfluent_ros.io.labels import LABEL_FILE, ImageLabel, read_labels
from carfluent_ros.io.outlines import certain, write_outlines
from carfluent_ros.synth.annotate import annotate
from carfluent_ros.synth.people import Person
from carfluent_ros.synth.poses import random_eye, random_pose, random_travel
from carfluent_ros.synth.rig import Mechanism, Pose, Rig, Top
from carfluent_ros.synth.studio import Studio, quiet_blender
from carfluent_ros.vocabulary import DOORS, CarType, Fluent, Part

_FRAMES_PER_LOAD = 40
_TOPS = (Top.FIXED, Top.FIXED, Top.FRAMELESS, Top.OPEN)
_NIGHT_SHARE, _PERSON_SHARE = 0.16, 0.22


def render_stills(
    cars: list[Path],
    hdris: list[Path],
    out: Path,
    *,
    count: int,
    frames: int,
    seed: int,
    threads: int,
    pixels: int,
) -> Iterator[int]:
    """Render until `out` holds `count` takes, yielding how many it holds. Resumes.

    In a take of several `frames`, one panel goes from shut to open.
    """
    out.mkdir(parents=True, exist_ok=True)
    done = len(read_labels(out)) // frames if (out / LABEL_FILE).exists() else 0
    takes_per_load = max(_FRAMES_PER_LOAD // frames, 1)
    for index in range(done, count):
        with quiet_blender():
            if index == done or index % takes_per_load == 0:
                load = index // takes_per_load
                top = _TOPS[np.random.default_rng([seed, load]).integers(len(_TOPS))]
                stage = _Stage(cars[load % len(cars)], top, threads, pixels)
            stem = out / f"{index:06d}_{stage.rig.name}"
            labels = list(stage.take(hdris, np.random.default_rng([seed, index]), frames, stem))
        with (out / LABEL_FILE).open("a", encoding="utf-8") as file:
            file.write("".join(label.line() for label in labels))
        yield index + 1


class _Stage:
    def __init__(self, car: Path, top: Top, threads: int, pixels: int) -> None:
        self._pixels = pixels
        self._studio, self.rig, self._person = Studio(threads=threads), Rig(car, top), Person()

    def take(
        self, hdris: list[Path], rng: np.random.Generator, frames: int, stem: Path
    ) -> Iterator[ImageLabel]:
        night = rng.random() < _NIGHT_SHARE
        pose, eye = random_pose(self.rig, rng, night=night), np.array(random_eye(rng))
        self._dress(hdris[rng.integers(len(hdris))], rng, pose, night=night)
        path = self._path_beside(eye, rng) if rng.random() < _PERSON_SHARE else None
        if frames == 1:
            yield self._shoot(pose, eye, None if path is None else path[0], stem, night=night)
            return
        panel = self._panel_towards(eye, rng)
        travel = random_travel(rng, sliding=pose.mechanism is Mechanism.SLIDING)
        drive = rng.uniform(0, 0.25) * np.array([0, -eye[1], 0])
        for frame, t in enumerate(np.linspace(0, 1, frames).tolist()):
            now = replace(pose, opened=pose.opened | {panel: max(travel, 0.5) * t})
            spot = None if path is None else path[0] + t * (path[1] - path[0])
            file = stem.with_name(f"{stem.name}_{frame:02d}")
            label = self._shoot(now, eye + t * drive, spot, file, night=night)
            label.cars[0].fluents = {Fluent(f"{panel}_opening"): 1.0} if frame else {}
            yield label.model_copy(update={"clip": stem.name, "frame": frame})

    def _dress(self, hdri: Path, rng: np.random.Generator, pose: Pose, *, night: bool) -> None:
        self._studio.light(
            hdri,
            rng,
            brightness=rng.uniform(0.03, 0.25) if night else rng.uniform(0.25, 0.9),
            sun=0.0 if night or rng.random() < 0.5 else rng.uniform(0.7, 4),
        )
        self.rig.finish.randomise(rng)
        # Stretching makes a few dozen models stand for many more bodies, minivans among them.
        minivan = pose.mechanism is Mechanism.SLIDING and self.rig.type is not CarType.VAN
        height = rng.uniform(1.15, 1.4) if minivan else rng.uniform(0.85, 1.25)
        self.rig.root.scale = (rng.uniform(0.93, 1.1), rng.uniform(0.88, 1.08), height)
        self._person.hide()
        self._person.dress(rng, cycling=rng.random() < 0.35)

    def _path_beside(self, eye: Floats, rng: np.random.Generator) -> Floats:
        """A person's first and last x, y, heading and stride, just where a door would open."""
        side = math.copysign(1, eye[0]) * rng.choice([1, 1, 1, -1])
        heading = rng.choice([0, math.pi, rng.uniform(0, math.tau)])
        start = np.array(
            [side * rng.uniform(1.25, 2.2), rng.uniform(-2, 1.6), heading, rng.uniform(-0.3, 0.3)]
        )
        return np.stack([start, start * (1, 1, 1, -1) + (0, rng.uniform(-1.5, 1.5), 0, 0)])

    def _panel_towards(self, eye: Floats, rng: np.random.Generator) -> Part:
        far_side = "right" if eye[0] < 0 else "left"
        panels = [part for part in self.rig.panels if not part.endswith(far_side)]
        panels = panels or list(self.rig.panels)
        odds = np.array([3.0 if part in DOORS else 1.0 for part in panels])
        return panels[rng.choice(len(panels), p=odds / odds.sum())]

    def _shoot(
        self, pose: Pose, eye: Floats, person: Floats | None, stem: Path, *, night: bool
    ) -> ImageLabel:
        studio, rig = self._studio, self.rig
        rig.pose(pose)
        points = [rig.shut_points(), rig.posed_points()]
        if person is not None:
            points.append(self._person.place(*person.tolist()))
        studio.aim(eye, (0, 0, 0.7), (256, 256), focal_px=256)
        studio.frame(np.concatenate(points), self._pixels)
        colour, mask = studio.render_colour(), studio.render_mask()
        file, mask_file = f"{stem.name}.png", f"{stem.name}.mask.png"
        cv2.imwrite(str(stem.with_name(file)), colour)
        cv2.imwrite(str(stem.with_name(mask_file)), mask)
        with rig.outlined():
            write_outlines(stem.with_name(file), certain(studio.render_mask()))
        car = annotate(rig, pose, studio, mask)
        return ImageLabel(file=file, mask=mask_file, night=night, cars=[car])
