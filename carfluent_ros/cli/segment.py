"""`carfluent segment`: the parts of the cars in photos, pixel by pixel."""

import json
from pathlib import Path
from typing import Annotated

import typer

from carfluent_ros.cli import options
from carfluent_ros.cli.options import DEFAULTS
from carfluent_ros.cli.perceive import report_skipped
from carfluent_ros.cli.progress import watch
from carfluent_ros.errors import InputError
from carfluent_ros.settings import Settings
from carfluent_ros.system.atomic import atomic_write, check_no_overwrite


def segment(
    sources: options.Photos,
    out: Annotated[Path, typer.Option(help="The folder to write to.")],
    whole_image: options.WholeImage = False,
    threads: options.Threads = DEFAULTS.threads,
    backend: options.BackendName = DEFAULTS.backend,
    precision: options.Precision = DEFAULTS.precision,
    model: options.Model = DEFAULTS.model,
) -> None:
    """Write each photo's label map, its cars' landmarks, and an overlay of both."""
    from carfluent_ros.imaging.images import read_image, write_image
    from carfluent_ros.segmentation.photos import landmark_document, segment_photo
    from carfluent_ros.segmentation.segmenter import LEAST_HEIGHT_PX, label_map
    from carfluent_ros.viz.labels import draw_labels

    settings = Settings.checked(threads=threads, backend=backend, precision=precision, model=model)
    paths = options.list_photos(sources)
    files = _outputs(paths, out)
    pipeline = options.open_pipeline(settings, fast_start=True)
    segmenter = options.open_segmenter(pipeline)
    problems: list[InputError] = []
    found = small = 0
    for path in watch(files, "photos"):
        try:
            photo = read_image(path)
            cars = segment_photo(pipeline, segmenter, photo, whole_image=whole_image)
        except InputError as error:
            problems.append(error)
            continue
        labels = label_map(cars, (photo.shape[1], photo.shape[0]))
        outlines = (points for car in cars for points in car.landmarks.values())
        label_file, landmark_file, overlay_file = files[path]
        write_image(label_file, labels)
        write_image(overlay_file, draw_labels(photo, labels, outlines))
        with atomic_write(landmark_file) as temporary:
            temporary.write_text(json.dumps(landmark_document(str(path), cars)) + "\n")
        found, small = found + len(cars), small + sum(car.canvas is None for car in cars)
    if len(problems) == len(files):
        raise problems[0]
    typer.echo(f"segmented {found - small} cars in {len(files) - len(problems)} photos", err=True)
    if small:
        options.tell(f"{small} more are too small to segment, under {LEAST_HEIGHT_PX} px high")
    report_skipped(len(problems), "photos", problems[0] if problems else None)


def _outputs(photos: list[Path], out: Path) -> dict[Path, tuple[Path, Path, Path]]:
    """Each photo's label map, landmarks and overlay."""
    by_stem: dict[str, Path] = {}
    for photo in photos:
        if (other := by_stem.setdefault(photo.stem, photo)).resolve() != photo.resolve():
            raise InputError(f"{other} and {photo} would both give {photo.stem}.png; rename one")
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file; give --out a folder")
    if out.resolve() in {photo.parent.resolve() for photo in photos}:
        raise InputError(f"label maps could replace photos in {out}; give --out another folder")
    files = {
        photo: (out / f"{stem}.png", out / f"{stem}.json", out / f"{stem}.overlay.jpg")
        for stem, photo in by_stem.items()
    }
    check_no_overwrite(photos, (path for each in files.values() for path in each))
    return files
