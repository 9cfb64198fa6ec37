"""Someone walking in front of a standing panel, open or shut, which must not pass for a swing."""

from collections.abc import Iterator

import cv2
import numpy as np

from carfluent_ros.arrays import Floats, Image
from carfluent_ros.evaluation.clips import Clip
from carfluent_ros.evaluation.events import track_of
from carfluent_ros.io.recording import Recording
from carfluent_ros.learning.fluents.tracks import SeenTrack, tracks_of
from carfluent_ros.ops import boxes
from carfluent_ros.pipeline import Pipeline
from carfluent_ros.playback import Playback, Step
from carfluent_ros.scene import Frame
from carfluent_ros.vocabulary import PANEL_FLUENTS

_FRAMES, _FPS, _LEAST_FRAMES = 45, 15, 5


def with_a_passer_by(
    clip: Clip, steps: list[Step], pipeline: Pipeline, rng: np.random.Generator
) -> list[SeenTrack]:
    """The frames before or after the clip's swing, played to and fro with a figure crossing."""
    swings = [span for span in clip.spans(steps[0].size, PANEL_FLUENTS) if span.fluent and span.box]
    if not swings:
        return []
    span, car = swings[0], track_of(swings[0], [step.scene for step in steps])
    after = str(span.fluent).endswith("opening") == (rng.random() < 0.8)  # Mostly while it is open.
    still = [
        (step.frame.image, step.observations[car].patch_box)
        for step in steps
        if car in step.observations
        and (step.scene.stamp > span.end if after else step.scene.stamp < span.start)
    ]
    if len(still) < _LEAST_FRAMES:
        return []
    played = Playback(pipeline, Recording(clip.path, _crossed(still + still[-2:0:-1], rng), None))
    return tracks_of(((s.index, s.scene, s.observations) for s in played), [])


def _crossed(loop: list[tuple[Image, Floats]], rng: np.random.Generator) -> Iterator[Frame]:
    clothes = cv2.resize(
        rng.uniform(0, rng.uniform(40, 255), (*rng.integers(2, 12, 2), 3)).astype(np.uint8),
        (32, 96),
    )
    half, top, bottom = rng.uniform((0.1, -0.25, 1), (0.25, 0.1, 1.25))
    speed, passes = rng.choice([-1, 1]) * rng.uniform(0.5, 2.2), rng.uniform(1, 2)
    for index in range(_FRAMES):
        image, box = loop[index % len(loop)]
        height, time = boxes.get_sizes(box)[1], index / _FPS
        x = boxes.get_centres(box)[0] + height * speed * (time - passes)
        corners = np.array(
            [x - half * height, box[1] + top * height, x + half * height, box[1] + bottom * height]
        )
        x1, y1, x2, y2 = (
            boxes.clip_to_image(corners, (image.shape[1], image.shape[0])).astype(int).tolist()
        )
        image = image.copy()
        if x2 > x1 and y2 > y1:
            image[y1:y2, x1:x2] = cv2.resize(clothes, (x2 - x1, y2 - y1))
        yield Frame(image, time)
