"""A labelled drive up a street: one car ahead signals, and a parked one moves its panels."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from carfluent_ros.errors import InputError
from carfluent_ros.io.labels import LABEL_FILE, CarLabel, ImageLabel, read_labels
from carfluent_ros.io.video import open_recording, video_writer
from carfluent_ros.scene import Frame
from carfluent_ros.synth.annotate import annotate
from carfluent_ros.synth.rig import Pose, Rig
from carfluent_ros.synth.script import Script
from carfluent_ros.synth.street import (
    CAMERA_HEIGHT_M,
    FOCAL_OVER_WIDTH,
    LANE_M,
    PARKING_X,
    build_street,
    under_sky,
)
from carfluent_ros.synth.studio import Studio, quiet_blender
from carfluent_ros.vocabulary import Fluent

_LEAD_GAP_M = 11.0
_AMBER = (2.0, 0.4, 0.0)


def render_clip(
    cars: list[Path],
    hdris: list[Path],
    script: Script,
    out: Path,
    *,
    width: int,
    seed: int,
    threads: int,
) -> Iterator[int]:
    """Write `out`/clip.mp4 and its frames, yielding how many there are. Resumes.

    The first of `cars` is parked, and the next drives ahead.
    """
    done = len(read_labels(out)) if (out / LABEL_FILE).exists() else 0
    with quiet_blender():
        drive = _Drive(cars, hdris, script, width, np.random.default_rng(seed), threads)
    (out / "frames").mkdir(parents=True, exist_ok=True)
    for index in range(script.frames):
        if index >= done:
            with quiet_blender():
                labels = drive.stage(index / script.fps)
                image = under_sky(drive.studio.render_colour())
            file = f"frames/{index:05d}.png"
            cv2.imwrite(str(out / file), image)
            with (out / LABEL_FILE).open("a", encoding="utf-8") as lines:
                label = ImageLabel(file=file, frame=index, stamp=index / script.fps, cars=labels)
                lines.write(label.line())
        yield index + 1
    with video_writer(out / "clip.mp4") as write:
        for frame in open_recording(out / "frames", fps=script.fps).frames:
            if not isinstance(frame, Frame):
                raise frame
            write(frame)


class _Drive:
    def __init__(
        self,
        cars: list[Path],
        hdris: list[Path],
        script: Script,
        width: int,
        rng: np.random.Generator,
        threads: int,
    ) -> None:
        self.studio = Studio(threads=threads)
        self._script, self._size = script, (width, width * 9 // 32 * 2)
        self._parked, self._lead = Rig(cars[0]), Rig(cars[1 % len(cars)])
        if missing := script.opened(0).keys() - self._parked.panels.keys():
            raise InputError(
                f"{self._parked.name} has no {min(missing)}; choose another car with --only"
            )
        for rig in (self._parked, self._lead):
            rig.finish.randomise(rng)
        self._parked.root.location = (PARKING_X, script.last_gap + script.speed * script.seconds, 0)
        self.studio.light(
            hdris[rng.integers(len(hdris))], rng, brightness=0.7, sun=rng.uniform(1.5, 3)
        )
        build_street(rng)

    def stage(self, time: float) -> list[CarLabel]:
        """Set the scene for this moment, and label it."""
        travelled, script = self._script.speed * time, self._script
        across = -0.3 - LANE_M * script.lanes_left
        self._lead.root.location = (across, travelled + _LEAD_GAP_M + 0.25 * time, 0)
        lit = {}
        for side in script.flashing(time):
            # The tail lamp too: some models have no indicator, or hide it behind a dark lens.
            for lamp in ("indicator_f", "indicator_r", "taillight_"):
                lit[lamp + side] = _AMBER
        actors = [
            (self._parked, Pose(opened=script.opened(time)), script.swings(time)),
            (self._lead, Pose(lit=lit), script.signals(time)),
        ]
        for rig, pose, _ in actors:
            rig.pose(pose)
        eye = np.array([0, travelled, CAMERA_HEIGHT_M + 0.01 * np.sin(5 * time)])
        self.studio.aim(
            eye, eye + np.array([0.3, 10, -0.2]), self._size, FOCAL_OVER_WIDTH * self._size[0]
        )
        return [self._label(number, *actor) for number, actor in enumerate(actors, start=1)]

    def _label(self, number: int, rig: Rig, pose: Pose, fluents: list[Fluent]) -> CarLabel:
        other = self._lead if rig is self._parked else self._parked
        with other.unmasked():
            car = annotate(rig, pose, self.studio, self.studio.render_mask())
        return car.model_copy(
            update={"id": number, "fluents": dict.fromkeys(fluents, 1.0), "footprint": None}
        )
