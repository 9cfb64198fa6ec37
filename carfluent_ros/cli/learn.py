"""`carfluent teach`, `train` and `convert`: making a model bundle."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from carfluent_ros.cli.extras import Out, Renders, Streets, Threads, extra, use_threads
from carfluent_ros.cli.progress import follow, watch
from carfluent_ros.learning.ablation import Piece
from carfluent_ros.vocabulary import StrEnum

if TYPE_CHECKING:
    from carfluent_ros.runtime.bundle import Bundle

teach = typer.Typer(help="Label real images with large pretrained models.", no_args_is_help=True)

Folders = list[Path] | None
SHIPPED = "shipped"
_NEW_STEPS, _FINE_TUNING_STEPS = (20000, 10000), (2000, 2000)
_CROPS, _HOG_CROPS = 16000, 4000
"""HOG's features are long, and its hard examples many: each crop takes ten times the memory."""


class Stage(StrEnum):
    ALL = "all"
    DETECTOR = "detector"
    PARTS = "parts"


class FeatureKind(StrEnum):
    CNN = "cnn"
    HOG = "hog"


@teach.command()
def boxes(
    folder: Annotated[Path, typer.Argument(help="Street images.")], threads: Threads = 0
) -> None:
    """Write annotations.json with the vehicles that DETR finds."""
    with extra("teach"):
        from carfluent_ros.learning.teach import teach_boxes

    use_threads(threads)
    teach_boxes(folder, watch)


@teach.command()
def views(
    folders: Annotated[
        list[Path], typer.Argument(help="Photos with labels.jsonl, or COCO streets.")
    ],
    renders: Renders,
    streets: Streets,
    threads: Threads = 0,
) -> None:
    """Add to labels.jsonl, where DINOv2 is sure, each car's view, its parts and that it is shut."""
    with extra("teach"):
        from carfluent_ros.learning.data import TrainingData
        from carfluent_ros.learning.teach import teach_views

    use_threads(threads)
    teach_views(folders, TrainingData.read(streets=streets, renders=renders), watch)


def train(
    out: Out,
    streets: Annotated[
        Folders, typer.Option(help="A COCO folder of street scenes. Repeatable.")
    ] = None,
    renders: Annotated[
        Folders, typer.Option(help="A folder from `synth stills`. Repeatable.")
    ] = None,
    photos: Annotated[
        Folders, typer.Option(help="A folder of cars with labels.jsonl. Repeatable.")
    ] = None,
    clips: Annotated[
        Folders, typer.Option(help="A folder of labelled frames of clips. Repeatable.")
    ] = None,
    calibration: Annotated[
        Folders,
        typer.Option(help="Real photos, open and shut, that are not trained on. Repeatable."),
    ] = None,
    base: Annotated[
        str | None,
        typer.Option("--from", help=f"A bundle to fine-tune: its folder, or `{SHIPPED}`."),
    ] = None,
    detector_steps: Annotated[
        int | None,
        typer.Option(min=0, help=f"{_NEW_STEPS[0]}, or {_FINE_TUNING_STEPS[0]} with --from."),
    ] = None,
    part_steps: Annotated[
        int | None,
        typer.Option(min=0, help=f"{_NEW_STEPS[1]}, or {_FINE_TUNING_STEPS[1]} with --from."),
    ] = None,
    graph_crops: Annotated[
        int | None,
        typer.Option(
            min=0,
            max=100_000,
            help=f"The most that the graph's SVM learns from: {_CROPS}, or {_HOG_CROPS} with HOG.",
        ),
    ] = None,
    features: Annotated[
        FeatureKind, typer.Option(help="What the graph's templates look at.")
    ] = FeatureKind.CNN,
    svm_templates: Annotated[
        bool, typer.Option(help="Start the graph anew from plain SVMs, as HOG always does.")
    ] = False,
    without: Annotated[
        list[Piece] | None, typer.Option(help="Leave this out, to measure its worth. Repeatable.")
    ] = None,
    stage: Annotated[
        Stage, typer.Option(help="One network alone, to train the two side by side.")
    ] = Stage.ALL,
    imagenet: Annotated[
        bool, typer.Option(help="Start from ImageNet weights, which are downloaded.")
    ] = True,
    threads: Threads = 0,
) -> None:
    """Train the detector, the part network and the And-Or graph, and write the bundle OUT/model."""
    with extra("train"):
        from carfluent_ros.learning.data import TrainingData
        from carfluent_ros.learning.train import TrainConfig, Trainer

    use_threads(threads)
    usual = _NEW_STEPS if base is None else _FINE_TUNING_STEPS
    crops = _HOG_CROPS if features is FeatureKind.HOG else _CROPS
    config = TrainConfig(
        output_directory=out,
        base=None if base is None else bundle_named(base),
        detector_steps=usual[0] if detector_steps is None else detector_steps,
        part_steps=usual[1] if part_steps is None else part_steps,
        graph_crops=crops if graph_crops is None else graph_crops,
        imagenet=imagenet,
        hog=features is FeatureKind.HOG,
        svm_templates=svm_templates,
        without=frozenset(without or ()),
    )
    data = TrainingData.read(
        streets=streets or (),
        renders=renders or (),
        photos=photos or (),
        clips=clips or (),
        calibration=calibration or (),
    )
    trainer = Trainer(data, config, watch, follow)
    if stage is Stage.DETECTOR:
        trainer.train_detector()
    elif stage is Stage.PARTS:
        trainer.train_parts()
    else:
        trainer.train_bundle().save(out / "model")
        typer.echo(f"wrote {out / 'model'}")


def convert(
    name: Annotated[str, typer.Argument(help="torchvision's name, as fasterrcnn_resnet50_fpn.")],
    out: Annotated[Path, typer.Option(help="The folder to write the bundle to.")],
    weights: Annotated[
        Path | None, typer.Option(help="A state dict. Without it, torchvision downloads COCO's.")
    ] = None,
    base: Annotated[
        str, typer.Option("--from", help="The bundle that gives the part network and the graph.")
    ] = SHIPPED,
    car: Annotated[int, typer.Option(min=0, help="The model's class for cars.")] = 3,
    truck: Annotated[int, typer.Option(min=0, help="Likewise; 0 if it has none.")] = 8,
    bus: Annotated[int, typer.Option(min=0, help="Likewise.")] = 6,
    zoom: Annotated[int, typer.Option(min=1, max=4, help="Its input is 640x384 times this.")] = 2,
    proposals: Annotated[int, typer.Option(min=1, max=1000)] = 300,
) -> None:
    """Write a bundle whose detector is one of torchvision's Faster R-CNNs."""
    with extra("train"):
        from carfluent_ros.learning.export import export_detector
        from carfluent_ros.learning.torchvision_rcnn import TorchvisionRcnn, build

    bundle = bundle_named(base)
    spec, networks = export_detector(TorchvisionRcnn(build(name, weights), (car, truck, bus)))
    spec = spec.model_copy(update={"zoom": zoom, "proposals": proposals})
    replace(bundle, detector=spec, networks=bundle.networks | networks).save(out)
    typer.echo(f"wrote {out}")


def bundle_named(name: str) -> "Bundle":
    from carfluent_ros.resources import shipped_bundle
    from carfluent_ros.runtime.bundle import Bundle

    return Bundle.load(shipped_bundle() if name == SHIPPED else Path(name).expanduser())
