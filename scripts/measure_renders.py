"""The figures of docs/results.md that come from renders of cars that training never saw."""

import subprocess
import sys
from pathlib import Path

import numpy as np
from measure_photos import opened, report_by, show

from carfluent_ros.evaluation.frame_labels import play_clip
from carfluent_ros.evaluation.scores import Scores
from carfluent_ros.imaging.images import read_image
from carfluent_ros.io.labels import by_clip, read_labels
from carfluent_ros.ops import boxes
from carfluent_ros.pipeline import Pipeline
from carfluent_ros.settings import Settings
from carfluent_ros.vocabulary import DOORS, Status

SCORING_CARS = (
    "hatchback_sigil07",
    "sedan_carter98",
    "sedan_riverside88",
    "suv_mini_countryman",
    "pickup_lightbody85",
)
DISTANCES_M = (10, 20, 20, 30, 40, 40)
OUT = Path(__file__).parents[1] / "out/scoring"


def synth(*arguments: object) -> None:
    """Does nothing where the output is already complete."""
    command = [sys.executable, "-m", "carfluent_ros.cli", "synth", *map(str, arguments)]
    subprocess.run(command, check=True)


def render(kind: str, dev: Path, out: Path, *options: object) -> None:
    cars = [f"--only={name}" for name in SCORING_CARS]
    synth(kind, dev.parent / "cars3d", "--hdri", dev.parent / "hdri", "--out", out, *cars, *options)


def ranges(dev: Path, settings: Settings) -> None:
    render("kerb", dev, OUT / "kerb", "--count", 6, *(f"--distance={each}" for each in DISTANCES_M))
    pipeline, with_door, shut, views = Pipeline(settings), [], [], []
    for label in read_labels(OUT / "kerb"):
        (truth,), scene = label.cars, pipeline.parse_photo(read_image(OUT / "kerb" / label.file))
        own = [
            car
            for car in scene.cars
            if boxes.compute_iou(np.array(car.box), np.array(truth.box)) >= 0.5
        ]
        found = opened(own[0], DOORS) if own else set()
        wanted = {part for part, each in truth.parts.items() if each.status is Status.OPEN}
        distance = f"{truth.distance:.0f} m"
        views.append((distance, own and own[0].view is truth.view))
        if wanted:
            with_door.append((distance, found, wanted))
        else:
            shut.append((distance, found))
    print("rendered cars from behind, whole frames:")
    report_by("the right open door", ((far, found & wanted) for far, found, wanted in with_door))
    sides = ((far, any(door.endswith("left") for door in found)) for far, found, _ in with_door)
    report_by("an open door on that side", sides)
    report_by("shut cars with an open door", shut)
    report_by("detected, with the right view", views)


def swings(dev: Path, settings: Settings) -> None:
    """Panel events on a car pasted into real streets, wherever it is tall enough to read."""
    render("stills", dev, OUT / "swings", "--count", 50, "--frames", 8)
    streets, folder = dev / "kitti-boxes", OUT / "scenes"
    sources = "--renders", OUT / "swings", "--streets", streets
    synth("scenes", *sources, "--out", folder, "--count", 150, "--width", 640)
    for stride in (1, settings.stride):  # The frames are as far apart as keyframes at 15 to 30 Hz.
        score_swings(folder, settings.model_copy(update={"stride": stride}))


def score_swings(folder: Path, settings: Settings) -> None:
    pipeline, scores = Pipeline(settings), Scores(exact=True)
    for labels in by_clip(read_labels(folder), folder):
        if boxes.get_sizes(np.array(labels[0].cars[0].box))[1] >= settings.min_height:
            scores.add(play_clip(folder, labels, pipeline, scores.images))
    print(f"rendered swings at stride {settings.stride}:")
    show(scores.measures(), "events.f1", "events.delay")
