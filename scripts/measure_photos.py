"""The figures of docs/results.md that come from real still images."""

import csv
import json
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from prepare_data import dsmlr_labels, open_photo_labels

from carfluent_ros.aog.features import FeatureExtractor
from carfluent_ros.arrays import Floats, Mask
from carfluent_ros.evaluation.frame_labels import score_photo, score_street
from carfluent_ros.evaluation.images import ImageScores
from carfluent_ros.evaluation.measure import Measure, share_of
from carfluent_ros.imaging.images import read_image
from carfluent_ros.io.coco import COCO_FILE, read_streets
from carfluent_ros.pipeline import Pipeline
from carfluent_ros.runtime import bundle
from carfluent_ros.runtime.bundle import load_bundle
from carfluent_ros.scene import Car, get_image_box
from carfluent_ros.settings import Settings
from carfluent_ros.synth.compose import examples_of
from carfluent_ros.vocabulary import ACTIVE, DOORS, HOOD_AND_TRUNK, PANELS, Part, Status

Row = dict[str, str]
ORDINARY = ("", "sliding")
FOLDS = 5


def read_rows(folder: Path) -> list[Row]:
    with (folder / "labels.csv").open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def show(measures: dict[str, Measure], *beginnings: str) -> None:
    for name, measure in measures.items():
        if name.startswith(beginnings) and measure.value is not None:
            print(f"{name}: {measure}")


def report(name: str, outcomes: Iterable[object]) -> None:
    print(f"{name}: {share_of(outcomes)}")


def report_by(name: str, outcomes: Iterable[tuple[str, object]]) -> None:
    groups = defaultdict(list)
    for group, outcome in outcomes:
        groups[group].append(bool(outcome))
    print(f"  {name}:", ", ".join(f"{g} {sum(o)}/{len(o)}" for g, o in sorted(groups.items())))


def opened(car: Car, among: tuple[Part, ...]) -> set[Part]:
    return {part for part in among if car.parts[part].status is Status.OPEN}


def photos(dev: Path, settings: Settings) -> None:
    pipeline = Pipeline(settings)

    def parse(folder: Path) -> list[tuple[Row, Car]]:
        images = ((row, read_image(folder / row["file"])) for row in read_rows(folder))
        return [
            (row, pipeline.parse_photo(image, cars=[get_image_box(image)]).cars[0])
            for row, image in images
        ]

    some_open, shut = parse(dev / "stanford-open"), parse(dev / "stanford-closed")
    for name, among in (("door", DOORS), ("hood or trunk", HOOD_AND_TRUNK)):
        found = [
            (row, any(part in row["open_parts"] for part in opened(car, among)))
            for row, car in some_open
            if any(part in row["open_parts"] for part in among)
        ]
        scored = [(row, hit) for row, hit in found if row["mechanism"] in ORDINARY]
        report(f"the right open {name}", (hit for _, hit in scored))
        report_by(
            "by view",
            (
                (row["view8"].split("_")[0] + "*" * ("_" in row["view8"]), hit)
                for row, hit in scored
            ),
        )
        report_by("all mechanisms", ((row["mechanism"] or "hinged", hit) for row, hit in found))
        report(f"shut cars with an open {name}", (opened(car, among) for _, car in shut))
    report("view of 8", (car.view == row["view8"] for row, car in shut))
    report_by("by view", ((row["view8"], car.view == row["view8"]) for row, car in shut))


def calibration(dev: Path, settings: Settings) -> None:
    """Each photo is scored with calibration numbers that were fitted without it."""
    from carfluent_ros.learning.calibration import CalibrationData, ScoreCalibration
    from carfluent_ros.learning.car_samples import plain
    from carfluent_ros.learning.models.aog.weights import AogWeights

    networks = load_bundle(settings).networks
    weights = AogWeights.from_bytes(networks[bundle.GRAPH_WEIGHTS])
    extractor = FeatureExtractor(networks[bundle.PARTS], settings.threads)
    directories = dev / "stanford-open", dev / "stanford-closed"
    cars = [
        plain(car)
        for directory in directories
        for car in examples_of(directory, open_photo_labels(directory))
    ]
    data = CalibrationData.from_photos(weights, extractor, cars)
    folds = np.arange(len(cars)) % FOLDS
    probabilities = np.zeros_like(data.status_scores)
    views = np.zeros(len(cars), int)
    for held_out in (folds == fold for fold in range(FOLDS)):
        fitted = ScoreCalibration.fit(data[~held_out])
        probabilities[held_out] = np.exp(fitted.calibrate_statuses(data.status_scores[held_out]))
        views[held_out] = fitted.calibrate_views(data.view_scores[held_out]).argmax(axis=1)
    rows = [row for directory in directories for row in read_rows(directory)]
    is_closed = np.array([not row.get("open_parts") for row in rows])
    print(f"cross-validated in {FOLDS} folds:")
    report_doors_by_threshold(rows, probabilities[:, len(HOOD_AND_TRUNK) :, ACTIVE], is_closed)
    report("view of 8, by the body alone", (views == data.views.argmax(axis=1))[is_closed])
    is_labelled = ~data.allowed.all(axis=-1)
    predicted = probabilities[..., ACTIVE][is_labelled]
    is_open = data.allowed[..., ACTIVE][is_labelled]
    for low, high in ((0, 0.1), (0.1, 0.5), (0.5, 0.9), (0.9, 1.01)):
        if (in_bin := (low <= predicted) & (predicted < high)).any():
            report(
                f"open, of panels with p_open from {low} (mean {predicted[in_bin].mean():.3f})",
                is_open[in_bin],
            )


def report_doors_by_threshold(rows: list[Row], doors: Floats, shut: Mask) -> None:
    """`doors` (n, 4) holds the probabilities that each row's doors are open."""
    right = [
        max(p for door, p in zip(DOORS, each, strict=True) if door in row["open_parts"])
        for row, each in zip(rows, doors, strict=True)
        if "door" in row.get("open_parts", "") and row["mechanism"] in ORDINARY
    ]
    false = np.sort(doors[shut].max(axis=1))[::-1]
    for share in (0.01, 0.02):
        least = false[int(share * len(false))]
        name = f"the right door at {share:.0%} false (p_open over {least:.2f})"
        report(name, (chance > least for chance in right))


def parts(dev: Path, settings: Settings) -> None:
    pipeline, scores, folder = Pipeline(settings), ImageScores(), dev / "dsmlr-parts"
    for label in dsmlr_labels(folder):
        score_photo(folder, label, pipeline, scores, given=True)
    show(scores.measures(), "localisation")


def street_cars(dev: Path, settings: Settings) -> None:
    pipeline, folder = Pipeline(settings), dev / "kitti-views"
    coco = json.loads((folder / COCO_FILE).read_text(encoding="utf-8"))
    files = {image["id"]: folder / image["file_name"] for image in coco["images"]}
    kinds = {kind["id"] for kind in coco["categories"] if kind["name"] in ("Car", "Van")}
    cars = []
    for label in coco["annotations"]:
        x, y, width, height = label["bbox"]
        if label["category_id"] in kinds and height >= 40:
            photo, box = read_image(files[label["image_id"]]), (x, y, x + width, y + height)
            cars.append((label, pipeline.parse_photo(photo, cars=[box]).cars[0]))
    views = [car.view == label["view8"] for label, car in cars if not label["occluded"]]
    report("view of 8, unoccluded street cars", views)
    report("street cars with an open panel", (opened(car, PANELS) for _, car in cars))
    report_by(
        "by occlusion", ((str(label["occluded"]), opened(car, PANELS)) for label, car in cars)
    )


def detection(dev: Path, settings: Settings) -> None:
    pipeline, scores = Pipeline(settings), ImageScores()
    for street in read_streets(dev / "kitti-boxes"):
        score_street(street, pipeline, scores)
    show(scores.measures(), "detection")
