"""`carfluent classify` and `train-fluents`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from carfluent_ros.classifier.features import Fusion
from carfluent_ros.cli import extras, options, perceive
from carfluent_ros.cli.learn import SHIPPED, Folders, bundle_named
from carfluent_ros.cli.progress import follow, watch
from carfluent_ros.errors import InputError
from carfluent_ros.learning.fluents.stages import FluentStage
from carfluent_ros.settings import Settings


def classify(
    source: Annotated[
        Path,
        typer.Argument(
            metavar="CLIP", readable=False, help="A short video, or its frames' folder."
        ),
    ],
    features: Annotated[
        Fusion, typer.Option(metavar="FUSION", help=f"{', '.join(Fusion)}.")
    ] = Fusion.ALL,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print every car's best fluent and its score.")
    ] = False,
    fps: options.Fps = options.FOLDER_FPS,
    threads: options.Threads = options.DEFAULTS.threads,
    backend: options.BackendName = options.DEFAULTS.backend,
    model: options.Model = options.DEFAULTS.model,
) -> None:
    """Print which of the paper's 16 fluents a clip shows, or `none`."""
    from carfluent_ros.classifier.describe import check_clip_duration, describe_cars
    from carfluent_ros.classifier.model import Classifier
    from carfluent_ros.playback import Playback
    from carfluent_ros.runtime.bundle import CLASSIFIER, load_bundle

    recording = options.open_input(source, fps, threads)
    check_clip_duration(recording.seconds)
    settings = Settings.checked(threads=threads, backend=backend, model=model)
    files = load_bundle(settings).networks
    if CLASSIFIER not in files:
        raise InputError(f"{model} has no classifier; give it one with `carfluent train-fluents`")
    classifier = Classifier.from_bytes(files[CLASSIFIER])
    pipeline = options.open_pipeline(settings)
    pipeline.record_observations = True
    playback = Playback(pipeline, recording)
    steps = watch(playback, source.name, recording.length)
    descriptions = describe_cars(steps, pipeline.feature_extractor)
    predictions = classifier.predict_fluents(descriptions, features)
    fluent = predictions[0].fluent if predictions else "none"
    cars = [
        {"car": prediction.track_id, "fluent": prediction.fluent, "score": prediction.score}
        for prediction in predictions
    ]
    typer.echo(json.dumps({"fluent": fluent, "cars": cars}) if as_json else fluent)
    perceive.report_skipped(playback.skipped, "frames", playback.first_problem)


def train_fluents(
    out: extras.Out,
    clips: Annotated[Folders, typer.Option(help="Real clips with labels.csv. Repeatable.")] = None,
    drives: Annotated[Folders, typer.Option(help="From `synth drives`. Repeatable.")] = None,
    photos: Annotated[
        Folders, typer.Option(help="Cars with labels.jsonl, braking or not. Repeatable.")
    ] = None,
    base: Annotated[
        str, typer.Option("--from", help="The bundle that gives all that is not trained.")
    ] = SHIPPED,
    stage: Annotated[
        list[FluentStage] | None, typer.Option(help="Train only this. Repeatable.")
    ] = None,
    effort: Annotated[
        float, typer.Option(min=0.0001, max=10, help="A factor on the length of training.")
    ] = 1.0,
    imagenet: Annotated[
        bool,
        typer.Option(help="Start the brake network from ImageNet weights, which are downloaded."),
    ] = True,
    threads: extras.Threads = 0,
) -> None:
    """Train the lamp networks, the GRUs and the clip classifier into OUT/model."""
    with extras.extra("train"):
        from carfluent_ros.learning.fluents.train import FluentPlan, FluentTraining

    extras.use_threads(threads)
    plan = FluentPlan(
        out, bundle_named(base), clips or (), drives or (), photos or (), effort, imagenet
    )
    FluentTraining(plan, watch, follow).run(stage or list(FluentStage)).save(out / "model")
    typer.echo(f"wrote {out / 'model'}")
