"""The figures of docs/results.md for poses, against KITTI's 3D boxes."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from measure_photos import report

from carfluent_ros.arrays import Floats
from carfluent_ros.geometry.calibration import Calibration
from carfluent_ros.geometry.lens import Lens
from carfluent_ros.imaging.images import read_image
from carfluent_ros.io.coco import COCO_FILE
from carfluent_ros.io.video import open_recording
from carfluent_ros.ops import boxes
from carfluent_ros.pipeline import Pipeline
from carfluent_ros.scene import Frame, Pose, Scene
from carfluent_ros.settings import Settings

SIZE, HEIGHT_M, FPS = (1242, 375), 1.65, 10
KINDS, FARTHEST_M = ("Car", "Van"), 40
CHI_SQUARE_95 = 5.99


@dataclass(frozen=True)
class Truth:
    box: Floats
    place: Floats
    heading: float
    velocity: Floats | None = None

    @classmethod
    def of(cls, box: Floats, location: Floats, rotation_y: float) -> "Truth":
        return cls(box, np.array([location[2], -location[0]]), -rotation_y - math.pi / 2)

    def pose_in(self, scene: Scene) -> Pose | None:
        overlaps = [float(boxes.compute_iou(self.box, np.array(car.box))) for car in scene.cars]
        return scene.cars[np.argmax(overlaps)].pose if max(overlaps, default=0) >= 0.5 else None


def poses(dev: Path, settings: Settings) -> None:
    folder, pipeline = dev / "clips/kitti-samples", Pipeline(settings)
    lines = (folder / "tracking_0001_calib.txt").read_text(encoding="utf-8").splitlines()
    p = [float(word) for line in lines if line.startswith("P2") for word in line.split()[1:]]
    lens = Lens(SIZE, (p[0], p[5]), (p[2], p[6]))
    for name, height in (("photos", HEIGHT_M), ("photos, camera height not given", None)):
        summarise(
            name, list(photos(dev / "kitti-views", pipeline, Calibration.level(lens, height)))
        )
    summarise("video", list(video(folder, pipeline, Calibration.level(lens, HEIGHT_M))))


def photos(folder: Path, pipeline: Pipeline, rig: Calibration) -> Iterator[tuple[Truth, Scene]]:
    """Of unoccluded cars."""
    coco = json.loads((folder / COCO_FILE).read_text(encoding="utf-8"))
    kinds = {kind["id"] for kind in coco["categories"] if kind["name"] in KINDS}
    for image in coco["images"]:
        scene = pipeline.parse_photo(read_image(folder / image["file_name"]), calibration=rig)
        for label in coco["annotations"]:
            if label["image_id"] == image["id"] and label["category_id"] in kinds:
                x, y, width, height = label["bbox"]
                box = np.array([x, y, x + width, y + height])
                if not label["occluded"]:
                    yield Truth.of(box, label["location"], label["rotation_y"]), scene


def video(folder: Path, pipeline: Pipeline, rig: Calibration) -> Iterator[tuple[Truth, Scene]]:
    """Of all cars, also occluded and cut off, in each frame after their first."""
    truths = {}
    for line in (folder / "tracking_0001_label.txt").read_text(encoding="utf-8").splitlines():
        number, track, kind, *rest = line.split()
        if kind in KINDS:
            values = np.array(rest, float)
            truths[int(number), track] = Truth.of(values[3:7], values[10:13], values[13])
    for index, frame in enumerate(open_recording(folder / "tracking_0001.mp4").frames):
        if isinstance(frame, Frame):
            scene = pipeline.process(replace(frame, calibration=rig))
            for (at, track), truth in truths.items():
                if at == index and (before := truths.get((at - 1, track))):
                    yield replace(truth, velocity=(truth.place - before.place) * FPS), scene


def summarise(name: str, cars: list[tuple[Truth, Scene]]) -> None:
    near = [(t, t.pose_in(scene)) for t, scene in cars if np.hypot(*t.place) <= FARTHEST_M]
    found = [(truth, pose) for truth, pose in near if pose is not None]
    ranges = [abs(np.hypot(*p.position[:2]) / np.hypot(*t.place) - 1) for t, p in found]
    headings = [abs(math.remainder(p.heading - t.heading, math.tau)) for t, p in found]
    median, worst = np.percentile(ranges, [50, 90])
    print(f"{name}: {len(found)} of {len(near)} cars within {FARTHEST_M} m were detected")
    print(f"  range error: median {median:.1%}, 90th percentile {worst:.1%}")
    print(f"  heading error: median {math.degrees(np.median(headings)):.1f} degrees")
    misses = [(p.position[:2] - t.place, np.array(p.covariance)[:2, :2]) for t, p in found]
    report("  places inside the 95% ellipse", (inside(*each) for each in misses))
    speeds = [(p.velocity - t.velocity, p) for t, p in found if t.velocity is not None]
    if speeds:
        print(f"  velocity error: median {np.median([np.hypot(*e) for e, _ in speeds]):.1f} m/s")
        report(
            "  velocities inside", (inside(e, np.array(p.velocity_covariance)) for e, p in speeds)
        )


def inside(error: Floats, covariance: Floats) -> bool:
    return bool(error @ np.linalg.solve(covariance, error) < CHI_SQUARE_95)
