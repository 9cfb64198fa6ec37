"""The figures of docs/segmentation.md: whole photos, through the detector."""

import json
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from prepare_outlines import dsmlr_rings

from carfluent_ros.arrays import Floats, Image, Mask
from carfluent_ros.evaluation.measure import share_of
from carfluent_ros.evaluation.segments import Overlaps, cumulative, landmark_error
from carfluent_ros.imaging.images import list_images, read_image
from carfluent_ros.imaging.pyramid import Pyramid
from carfluent_ros.io.coco import COCO_FILE
from carfluent_ros.ops import boxes
from carfluent_ros.pipeline import Pipeline
from carfluent_ros.segmentation.photos import segment_photo
from carfluent_ros.segmentation.plates import PlateHider
from carfluent_ros.segmentation.segmenter import SegmentedCar, Segmenter, label_map
from carfluent_ros.settings import Settings
from carfluent_ros.vocabulary import PixelLabel

BODY, WHEEL, LIGHT, WINDOW, PLATE = tuple(PixelLabel)[1:]
DSMLR_LABELS = {"wheel": WHEEL, "light": LIGHT, "glass": WINDOW}
LANDMARK_STEPS, IOU_STEPS = (0.005, 0.01, 0.02, 0.04, 0.08), (0.1, 0.2, 0.3, 0.5, 0.7)
TIMED_HEIGHT_PX, COVERED = 300, 0.95


def segments(dev: Path, settings: Settings) -> None:
    pipeline = Pipeline(settings)
    scoring = Scoring(pipeline, Segmenter(pipeline.model, settings.threads))
    scoring.intelec(dev / "intelec-masks")
    scoring.dsmlr(dev / "dsmlr-parts")
    scoring.plates(dev / "plates")
    for name, errors in scoring.landmarks.items():
        report(f"{name}, landmarks within {LANDMARK_STEPS}", _curve(errors, LANDMARK_STEPS))
    for name, errors in scoring.masks.items():
        report(f"{name}, polygons' 1 - IoU within {IOU_STEPS}", _curve(errors, IOU_STEPS))


def report(name: str, figure: object) -> None:
    print(f"{name}: {figure}")


def _curve(errors: list[float], steps: tuple[float, ...]) -> str:
    return (
        " ".join(f"{100 * each:.0f}" for each in cumulative(errors, steps)) + f" of {len(errors)}"
    )


class Scoring:
    def __init__(self, pipeline: Pipeline, segmenter: Segmenter) -> None:
        self._pipeline, self._segmenter = pipeline, segmenter
        self.landmarks: dict[str, list[float]] = defaultdict(list)
        self.masks: dict[str, list[float]] = defaultdict(list)

    def _segment(self, photo: Image) -> tuple[list[SegmentedCar], Image, Image]:
        """The cars, the label map, and the map of the polygons alone."""
        cars = segment_photo(self._pipeline, self._segmenter, photo)
        size = photo.shape[1], photo.shape[0]
        bare = [replace(c, canvas=replace(c.canvas, logits=None)) for c in cars if c.canvas]
        return cars, label_map(cars, size), label_map(bare, size)

    def intelec(self, folder: Path) -> None:
        """Its masks call a plate body."""
        final, polygons = (Overlaps((BODY, WHEEL, LIGHT, WINDOW)) for _ in range(2))
        for path in list_images(folder / "images"):
            truth = read_image(folder / "masks" / f"{path.stem}.png")[..., 0]
            cars, *maps = self._segment(read_image(path))
            for overlaps, labels in zip((final, polygons), maps, strict=True):
                overlaps.add(truth, np.where(labels == PLATE.value, BODY.value, labels))
            self.landmarks["body"].append(landmark_error(_body(truth), BODY, cars))
        _report("intelec", final)
        _report("intelec, polygons alone", polygons)
        self.masks["body"] = polygons.errors(BODY)

    def dsmlr(self, folder: Path) -> None:
        """It has no side windows, only doors. So a window on a door counts neither way."""
        final, polygons, strict = (Overlaps(tuple(DSMLR_LABELS.values())) for _ in range(3))
        for image, rings in dsmlr_rings(folder):
            photo = read_image(folder / image["file_name"])
            cars, labels, bare = self._segment(photo)
            truth, doors = np.zeros_like(labels), np.zeros(labels.shape, bool)
            for name, ring in rings:
                region = cv2.fillPoly(np.zeros_like(labels), [ring], (1,), shift=3).view(bool)
                doors |= region & name.endswith("door")
                if (label := DSMLR_LABELS.get(name.split("_")[-1])) and region.any():
                    truth[region] = label
                    self.landmarks[label.name.lower()].append(landmark_error(region, label, cars))
            strict.add(truth, labels)
            for overlaps, own in ((final, labels), (polygons, bare)):
                overlaps.add(truth, np.where(doors & (own == WINDOW.value) & (truth == 0), 0, own))
        _report("dsmlr", final)
        _report("dsmlr, polygons alone", polygons)
        _report("dsmlr, with side windows as errors", strict)
        self.masks |= {label.name.lower(): polygons.errors(label) for label in polygons.labels}

    def plates(self, folder: Path) -> None:
        """Only one plate of a photo is labelled, so others can't be called false."""
        overlaps = []
        for photo, plate in _plates(folder):
            cars, *maps = self._segment(photo)
            found = (boxes.find_regions(labels == PLATE.value) for labels in maps)
            overlaps.append([boxes.compute_iou(each, plate).max(initial=0) for each in found])
            self.landmarks["plate"].append(landmark_error(_filled(plate[None], photo), PLATE, cars))
        final, polygons = np.transpose(overlaps)
        report("plates found", share_of(final >= 0.5))
        report("plates found, polygons alone", share_of(polygons >= 0.5))
        self.masks["plate"] = list(1 - polygons)


def _report(name: str, overlaps: Overlaps) -> None:
    each = ", ".join(f"{label.name.lower()} {overlaps.iou(label):.3f}" for label in overlaps.labels)
    report(name, f"mean IoU {overlaps.mean_iou():.3f}: {each}")


def _body(truth: Image) -> Mask:
    hull = cv2.convexHull(np.argwhere((truth > 0) & (truth != WHEEL.value))[:, ::-1])
    return np.asarray((truth > 0) & cv2.fillConvexPoly(np.zeros_like(truth), hull, (1,)).view(bool))


def _plates(folder: Path) -> Iterator[tuple[Image, Floats]]:
    coco = json.loads((folder / COCO_FILE).read_text(encoding="utf-8"))
    files = {image["id"]: folder / image["file_name"] for image in coco["images"]}
    for entry in coco["annotations"]:
        x, y, width, height = entry["bbox"]
        yield read_image(files[entry["image_id"]]), np.array([x, y, x + width, y + height], float)


def _filled(corners: Floats, photo: Image) -> Mask:
    region = np.zeros(photo.shape[:2], bool)
    for x1, y1, x2, y2 in np.maximum(corners, 0).round().astype(int):
        region[y1:y2, x1:x2] = True
    return region


def hidden_plates(dev: Path, settings: Settings) -> None:
    pipeline = Pipeline(settings)
    hider, covered, blotted = PlateHider(pipeline, Segmenter(pipeline.model)), [], []
    for photo, plate in _plates(dev / "plates"):
        blots = _filled(hider.find(photo), photo)
        covered.append(blots[_filled(plate[None], photo)].mean())
        blotted.append(blots.mean())
    report(f"plates less than {COVERED:.0%} hidden", share_of(np.less(covered, COVERED)))
    report("plates less than half hidden", share_of(np.less(covered, 0.5)))
    report("share of a photo that is hidden", f"{np.mean(blotted):.3f}")


def segment_speed(dev: Path, settings: Settings) -> None:
    """On one thread, with each photo scaled so that its largest car has the height."""
    pipeline = Pipeline(settings.model_copy(update={"threads": 1}))
    segmenter, times = Segmenter(pipeline.model), []
    for path in list_images(dev / "dsmlr-parts/images"):
        photo = read_image(path)
        if cars := pipeline.parse_photo(photo).cars:
            zoom = TIMED_HEIGHT_PX / max(car.box[3] - car.box[1] for car in cars)
            photo = cv2.resize(photo, None, fx=zoom, fy=zoom)
            began = time.perf_counter()
            cars = pipeline.parse_photo(photo).cars
            found, image = time.perf_counter(), Pyramid(photo)
            for car in sorted(cars, key=lambda car: car.box[3] - car.box[1])[-1:]:
                label_map([segmenter.segment(image, car.box, car.view)], image.size)
                times.append((found - began, time.perf_counter() - found))
    finding, segmenting = 1000 * np.median(times, axis=0)
    report("median ms", f"{segmenting:.0f} for the car, {finding:.0f} to find it and its view")
