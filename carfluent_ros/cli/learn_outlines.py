"""`carfluent train-segmenter`."""

from pathlib import Path
from typing import Annotated

import typer

from carfluent_ros.cli.extras import Out, Streets, Threads, extra, use_threads
from carfluent_ros.cli.learn import SHIPPED, FeatureKind, bundle_named
from carfluent_ros.cli.progress import follow, watch

Folders = Annotated[
    list[Path], typer.Argument(help="Renders, or photos of one car each with labels.jsonl.")
]


def train_segmenter(
    folders: Folders,
    streets: Streets,
    out: Out,
    base: Annotated[
        str,
        typer.Option(
            "--from", help="The bundle whose segmenter, or else part network, it fine-tunes."
        ),
    ] = SHIPPED,
    steps: Annotated[
        int, typer.Option(min=0, help="Of the network; 0 keeps that of --from.")
    ] = 6500,
    batch: Annotated[int, typer.Option(min=2, max=1024, help="Crops in a step.")] = 8,
    tree_crops: Annotated[int, typer.Option(min=8, max=20_000, help="For the SVM.")] = 1200,
    features: Annotated[
        FeatureKind, typer.Option(help="What the landmarks' templates look at.")
    ] = FeatureKind.CNN,
    sac: Annotated[bool, typer.Option(help="Learn segment appearance consistency.")] = True,
    threads: Threads = 0,
) -> None:
    """Train the outline network and the landmark trees, and write the bundle OUT/model."""
    with extra("train"):
        from carfluent_ros.learning.segmentation.samples import OutlineSampler
        from carfluent_ros.learning.segmentation.train import Plan, SegmenterTraining

    use_threads(threads)
    hog = features is FeatureKind.HOG
    plan = Plan(out, bundle_named(base), steps, batch, tree_crops, hog, sac)
    training = SegmenterTraining(OutlineSampler(folders, streets), plan, watch, follow)
    training.bundle().save(out / "model")
    typer.echo(f"wrote {out / 'model'}")
