"""Convert the data sets of docs/model-card.md to crops with outline masks, for `train-segmenter`.

prepare_outlines.py dsmlr SOURCE OUT
prepare_outlines.py intelec SOURCE OUT
prepare_outlines.py plates IMAGES ANNOTATIONS OUT
prepare_outlines.py cars FOLDER... --out OUT
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any
from xml.etree import ElementTree

import cv2
import numpy as np
import typer

from carfluent_ros.arrays import Floats, Image, Indices
from carfluent_ros.imaging.images import list_images, read_image
from carfluent_ros.io.coco import COCO_FILE
from carfluent_ros.io.labels import LABEL_FILE, CarLabel, ImageLabel
from carfluent_ros.io.outlines import ANYTHING, BACKGROUND, Allowed, bits, bits_of, write_outlines
from carfluent_ros.ops import boxes
from carfluent_ros.pipeline import Pipeline
from carfluent_ros.scene import to_box
from carfluent_ros.settings import Settings
from carfluent_ros.vocabulary import Outline, PixelLabel

app = typer.Typer(help=__doc__, add_completion=False)

Sample = tuple[Image, Floats, Allowed | None]
"""A photo, one car's box in it, and what is known of its pixels."""
MAX_PIXELS, LEAST_HEIGHT, MARGIN = 110_000, 56, 0.18
PLATE = bits(Outline.PLATE)
PANEL = bits(Outline.BODY) | PLATE
DSMLR_OUTLINES = {
    "front_glass": bits(Outline.WINDSHIELD),
    "back_glass": bits(Outline.REAR_WINDOW),
    "wheel": bits_of(PixelLabel.WHEEL),
    "front_left_light": bits(Outline.HEADLIGHT_LEFT),
    "front_right_light": bits(Outline.HEADLIGHT_RIGHT),
    "back_left_light": bits(Outline.TAILLIGHT_LEFT),
    "back_right_light": bits(Outline.TAILLIGHT_RIGHT),
}


@app.command()
def dsmlr(source: Path, out: Path) -> None:
    """It outlines lamps, wheels, panels and both screens, but no side window, plate or roof."""
    _write(dsmlr_samples(source), out)


def dsmlr_rings(source: Path) -> Iterator[tuple[dict[str, Any], list[tuple[str, Indices]]]]:
    """Each image's entry and its named polygons, in eighths of a pixel as OpenCV takes them."""
    coco = json.loads((source / COCO_FILE).read_text(encoding="utf-8"))
    names = {category["id"]: category["name"] for category in coco["categories"]}
    found = defaultdict(list)
    for entry in coco["annotations"]:
        for ring in entry["segmentation"]:
            eighths = np.round(8 * np.reshape(ring, (-1, 2)) - 4).astype(np.int32)
            found[entry["image_id"]].append((names[entry["category_id"]], eighths))
    return ((image, found[image["id"]]) for image in coco["images"])


def dsmlr_samples(source: Path) -> Iterator[Sample]:
    for image, rings in dsmlr_rings(source):
        if image.get("left_right_suspect") or not rings:
            continue
        photo = read_image(source / image["file_name"])
        flank = bits(Outline.BODY, Outline.SIDE_WINDOWS)
        allowed = np.full(photo.shape[:2], BACKGROUND | PANEL | flank, np.uint16)
        for name, ring in sorted(rings, key=lambda each: each[0] in DSMLR_OUTLINES):
            may_be = DSMLR_OUTLINES.get(name, flank if name.endswith("door") else PANEL)
            cv2.fillPoly(allowed, [ring], (may_be,), shift=3)
        corners = np.concatenate([ring for _, ring in rings]) / 8
        (x1, y1), (x2, y2) = corners.min(axis=0), corners.max(axis=0)
        yield photo, np.array([x1, max(y1 - 0.04 * (y2 - y1), 0), x2, y2]), allowed


@app.command()
def intelec(source: Path, out: Path) -> None:
    """Its masks are label maps, in which a plate is body."""
    _write(intelec_samples(source), out)


def intelec_samples(source: Path) -> Iterator[Sample]:
    table = np.array([PANEL if each is PixelLabel.BODY else bits_of(each) for each in PixelLabel])
    for path in list_images(source / "images"):
        labels = read_image(source / "masks" / f"{path.stem}.png")[..., 0]
        _, _, stats, _ = cv2.connectedComponentsWithStats((labels > 0).astype(np.uint8))
        x, y, width, height, _ = max(stats[1:], key=lambda piece: piece[-1])
        box = np.array([x, y, x + width, y + height], float)
        yield read_image(path), box, table[labels].astype(np.uint16)


@app.command()
def plates(images: Path, annotations: Path, out: Path) -> None:
    """Plate boxes in Pascal VOC's form, on the cars that the detector finds around them."""
    _write(_plate_samples(images, annotations), out)


def _plate_samples(images: Path, annotations: Path) -> Iterator[Sample]:
    pipeline = Pipeline(Settings(threads=1))
    for file in sorted(annotations.glob("*.xml")):
        root = ElementTree.parse(file).getroot()
        photo = read_image(images / str(root.findtext("filename")))
        cars = pipeline.detect(photo, 0.5).boxes
        for entry in root.iter("bndbox"):
            plate = np.array([entry.findtext(n) for n in ("xmin", "ymin", "xmax", "ymax")], float)
            hosts = cars[boxes.compute_ioa(plate, cars) > 0.9]
            if len(hosts):
                yield photo, hosts[boxes.compute_areas(hosts).argmax()], _around(plate, photo)


def _around(plate: Floats, photo: Image) -> Allowed:
    """A tilted plate doesn't fill its box, but does fill the diamond in it."""
    allowed = np.full(photo.shape[:2], ANYTHING - PLATE, np.uint16)
    x1, y1, x2, y2 = np.maximum(plate.round(), 0).astype(int)
    allowed[y1:y2, x1:x2] = PANEL
    diamond = boxes.get_centres(plate) + boxes.get_sizes(plate) / 2 * [
        [1, 0],
        [0, 1],
        [-1, 0],
        [0, -1],
    ]
    cv2.fillPoly(allowed, [np.round((diamond - 0.5) * 8).astype(np.int32)], (PLATE,), shift=3)
    return allowed


@app.command()
def cars(folders: list[Path], out: Annotated[Path, typer.Option()]) -> None:
    """The vehicles that the detector finds in street scenes, with nothing known of their pixels."""
    pipeline = Pipeline(Settings(threads=1))
    photos = (read_image(path) for folder in folders for path in list_images(folder))
    _write(((p, box, None) for p in photos for box in pipeline.detect(p, 0.9).boxes), out)


def _within(allowed: Allowed, box: Floats) -> Allowed:
    """Where a label leaves it open, the middle of a car's box is car, and far outside it is not."""
    middle, around = np.zeros((2, *allowed.shape), bool)
    for region, zoom in ((middle, 0.5), (around, 1.1)):
        corners = boxes.from_centres(boxes.get_centres(box), boxes.get_sizes(box) * zoom)
        x1, y1, x2, y2 = np.maximum(corners, 0).astype(int)
        region[y1:y2, x1:x2] = True
    in_doubt = (allowed & BACKGROUND > 0) & (allowed != BACKGROUND)
    narrowed = allowed.copy()
    narrowed[in_doubt & middle] -= BACKGROUND
    narrowed[in_doubt & ~around] = BACKGROUND
    return narrowed


def _write(samples: Iterable[Sample], out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    labels: list[ImageLabel] = []
    for photo, box, allowed in samples:
        if boxes.get_sizes(box).min() < LEAST_HEIGHT:
            continue
        window = boxes.from_centres(boxes.get_centres(box), boxes.get_sizes(box) * (1 + 2 * MARGIN))
        x1, y1, x2, y2 = (
            boxes.clip_to_image(window, (photo.shape[1], photo.shape[0])).round().astype(int)
        )
        zoom = min(np.sqrt(MAX_PIXELS / boxes.compute_areas(box)), 1)
        size, path = (round((x2 - x1) * zoom), round((y2 - y1) * zoom)), out / f"{len(labels)}.jpg"
        crop = cv2.resize(photo[y1:y2, x1:x2], size, interpolation=cv2.INTER_AREA)
        cv2.imwrite(str(path), crop, [cv2.IMWRITE_JPEG_QUALITY, 80])
        if allowed is not None:
            allowed = _within(allowed, box)
            part = cv2.resize(allowed[y1:y2, x1:x2], size, interpolation=cv2.INTER_NEAREST_EXACT)
            write_outlines(path, part.astype(np.uint16))
        car = CarLabel(box=to_box(((box - [x1, y1, x1, y1]) * zoom).round(1)))
        labels.append(ImageLabel(file=path.name, cars=[car]))
    (out / LABEL_FILE).write_text("".join(label.line() for label in labels))


if __name__ == "__main__":
    app()
