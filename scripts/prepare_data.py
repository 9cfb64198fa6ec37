"""Convert the public data sets of docs/model-card.md to the folders that `carfluent train` reads.

prepare_data.py yolo SOURCE OUT
prepare_data.py dsmlr SOURCE OUT
prepare_data.py stanford IMAGES DEVKIT OUT --leave-out FOLDER...
prepare_data.py open-photos SOURCE OUT
prepare_data.py look-open FOLDER... --out OUT
"""

import csv
import json
import shutil
from collections import defaultdict
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
import typer
import yaml
from scipy.io import loadmat

from carfluent_ros.arrays import Floats, Image
from carfluent_ros.imaging.images import list_images, read_image
from carfluent_ros.io.coco import COCO_FILE, CROWD, Street, coco_document
from carfluent_ros.io.labels import LABEL_FILE, CarLabel, ImageLabel, PartLabel, read_labels
from carfluent_ros.pipeline import Pipeline
from carfluent_ros.scene import get_image_box
from carfluent_ros.settings import Settings
from carfluent_ros.vocabulary import PANELS, CarType, Part, Status, View, get_part_status

app = typer.Typer(help=__doc__, add_completion=False)

HALF_SEEN = 0.15
YOLO_CLASSES = {
    **dict.fromkeys(
        ["car", "suv", "taxi", "policecar", "van", "minivan", "ambulance", "vehicle"], 0
    ),
    **dict.fromkeys(["truck", "pickup", "garbagevan", "army vehicle"], 1),
    **dict.fromkeys(["bus", "minibus"], 2),
    "human hauler": CROWD,
}
DSMLR_PARTS = {
    "hood": Part.HOOD,
    "tailgate": Part.TRUNK,
    "trunk": Part.TRUNK,
    "front_left_door": Part.DOOR_FRONT_LEFT,
    "front_right_door": Part.DOOR_FRONT_RIGHT,
    "back_left_door": Part.DOOR_REAR_LEFT,
    "back_right_door": Part.DOOR_REAR_RIGHT,
    "front_left_light": Part.HEADLIGHT_LEFT,
    "front_right_light": Part.HEADLIGHT_RIGHT,
    "back_left_light": Part.TAILLIGHT_LEFT,
    "back_right_light": Part.TAILLIGHT_RIGHT,
}
STANFORD_TYPES = {
    "Sedan": CarType.SEDAN,
    "Coupe": CarType.SEDAN,
    "Hatchback": CarType.HATCHBACK,
    "Wagon": CarType.HATCHBACK,
    "SUV": CarType.SUV,
    "Van": CarType.VAN,
    "Minivan": CarType.VAN,
    "Cab": CarType.PICKUP,
}


@app.command()
def yolo(source: Path, out: Path) -> None:
    """A Roboflow export in YOLO form, to COCO. Images without a vehicle are left out."""
    names = yaml.safe_load(next(source.glob("*.yaml")).read_text(encoding="utf-8"))["names"]
    out.mkdir(parents=True, exist_ok=True)
    streets = []
    for number, path in enumerate(sorted(source.glob("*/images/*"))):
        labels = path.parents[1] / "labels" / f"{path.stem}.txt"
        rows = [line.split() for line in labels.read_text().splitlines()] if labels.exists() else []
        table = [
            (*_yolo_box(np.array(row[1:], float)), YOLO_CLASSES[name])
            for row in rows
            if row and (name := names[int(row[0])].lower()) in YOLO_CLASSES
        ]
        if table:
            array = np.array(table, np.float32)
            corners = array[:, :4] * np.array(read_image(path).shape[1::-1] * 2, np.float32)
            whole = (corners[:, 2:] - corners[:, :2]).min(axis=1) >= 1
            copy = Path(shutil.copy(path, out / f"{number:05d}{path.suffix}"))
            streets.append(Street(copy, corners[whole], array[whole, 4].astype(np.int64)))
    (out / COCO_FILE).write_text(json.dumps(coco_document(streets, out)))


def _yolo_box(numbers: Floats) -> list[float]:
    """A row holds a centre and a size, or a polygon."""
    points = numbers.reshape(-1, 2)
    if len(points) == 2:
        points = points[0] + points[1] * [[-0.5], [0.5]]
    return [*points.min(axis=0), *points.max(axis=0)]


@app.command()
def dsmlr(source: Path, out: Path) -> None:
    """DSMLR's part polygons, to part boxes. Nothing is open in it; lamps may be on or off."""
    _copy(dsmlr_labels(source), source, out)


@app.command()
def open_photos(source: Path, out: Path) -> None:
    """Photos of one car each, with a labels.csv of views and what is open, for --calibration."""
    _copy(open_photo_labels(source), source, out)


def open_photo_labels(source: Path) -> list[ImageLabel]:
    with (source / "labels.csv").open(newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    labels = []
    for row in rows:
        parts = {
            part: PartLabel(status=get_part_status(part, active=part in row.get("open_parts", "")))
            for part in PANELS
            if part not in row.get("unsure_parts", "")
        }
        box = get_image_box(read_image(source / row["file"]))
        car = CarLabel(box=box, view=View(row["view8"]), parts=parts)
        labels.append(ImageLabel(file=row["file"], cars=[car]))
    return labels


@app.command()
def look_open(folders: list[Path], out: Annotated[Path, typer.Option()], model: str = "") -> None:
    """Gather the shut cars in which a bundle half sees an open panel, to train on them more."""
    pipeline, hard = Pipeline(Settings(model=model)), []
    out.mkdir(parents=True, exist_ok=True)
    for folder in folders:
        for label in read_labels(folder):
            image = read_image(folder / label.file)
            if cars := [car for car in label.cars if _looks_open(pipeline, image, car)]:
                name = f"{folder.name}_{label.file.replace('/', '_')}"
                shutil.copy(folder / label.file, out / name)
                hard.append(ImageLabel(file=name, cars=cars))
    (out / LABEL_FILE).write_text("".join(label.line() for label in hard))


def _looks_open(pipeline: Pipeline, image: Image, car: CarLabel) -> bool:
    if not car.parts or car.box[3] - car.box[1] < pipeline.settings.min_height:
        return False
    (parsed,) = pipeline.parse_photo(image, cars=[car.box]).cars
    return max(parsed.parts[part].p_open for part in PANELS) > HALF_SEEN


def _copy(labels: list[ImageLabel], source: Path, out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    for label in labels:
        label.file = Path(shutil.copy(source / label.file, out)).name
    (out / LABEL_FILE).write_text("".join(label.line() for label in labels))


def dsmlr_labels(source: Path) -> list[ImageLabel]:
    coco = json.loads((source / COCO_FILE).read_text(encoding="utf-8"))
    names = {category["id"]: category["name"] for category in coco["categories"]}
    found = defaultdict(list)
    for entry in coco["annotations"]:
        x, y, width, height = entry["bbox"]
        found[entry["image_id"]].append(
            (names[entry["category_id"]], (x, y, x + width, y + height))
        )
    labels = []
    for image in coco["images"]:
        if image.get("left_right_suspect") or not found[image["id"]]:
            continue
        parts = {part: PartLabel(status=Status.CLOSED) for part in PANELS}
        for name, box in found[image["id"]]:
            if part := DSMLR_PARTS.get(name):
                status = Status.CLOSED if part in PANELS else Status.UNKNOWN
                parts[part] = PartLabel(status=status, box=box)
        corners = np.array([box for _, box in found[image["id"]]]).reshape(-1, 2)
        (x1, y1), (x2, y2) = corners.min(axis=0), corners.max(axis=0)
        roof = 0.04 * (y2 - y1)  # The roof has no label of its own.
        car = CarLabel(box=(x1, y1 - roof, x2, y2), parts=parts)
        labels.append(ImageLabel(file=image["file_name"], cars=[car]))
    return labels


@app.command()
def stanford(
    images: Path,
    devkit: Path,
    out: Path,
    leave_out: Annotated[list[Path], typer.Option(help="Folders of the photos kept for scoring.")],
) -> None:
    """Stanford Cars' training crops, from a copy with red and blue swapped, with body types."""
    held = {
        path.stem.removeprefix("train_") for folder in leave_out for path in list_images(folder)
    }
    classes = [name[0].split() for name in loadmat(devkit / "cars_meta.mat")["class_names"][0]]
    rows = loadmat(devkit / "cars_train_annos.mat")["annotations"][0]
    out.mkdir(parents=True, exist_ok=True)
    labels = []
    for row in [row for row in rows if Path(row["fname"][0]).stem not in held]:
        name = str(row["fname"][0])
        image = read_image(images / name)[..., ::-1]
        zoom = min(320 / image.shape[1], 1)
        image = cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        cv2.imwrite(str(out / name), image)
        types = [
            STANFORD_TYPES[word]
            for word in classes[row["class"].item() - 1]
            if word in STANFORD_TYPES
        ]
        car = CarLabel(box=get_image_box(image), type=types[-1] if types else CarType.UNKNOWN)
        labels.append(ImageLabel(file=name, cars=[car]))
    (out / LABEL_FILE).write_text("".join(label.line() for label in labels))


if __name__ == "__main__":
    app()
