"""The options that several commands share, and opening what they name."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from carfluent_ros.errors import InputError
from carfluent_ros.settings import Settings

if TYPE_CHECKING:
    from carfluent_ros.io.bags.files import Choice
    from carfluent_ros.io.recording import Recording
    from carfluent_ros.pipeline import Pipeline
    from carfluent_ros.segmentation.segmenter import Segmenter

DEFAULTS, FOLDER_FPS = Settings(), 10.0


def _setting(name: str) -> Any:
    field = Settings.model_fields[name]
    return typer.Option(help=field.description, show_default=bool(field.default))


Threads = Annotated[int, _setting("threads")]
Model = Annotated[str, _setting("model")]
Stride = Annotated[int, _setting("stride")]
BackendName = Annotated[str, _setting("backend")]
Precision = Annotated[str, _setting("precision")]
EngineFolder = Annotated[str, _setting("engine_cache")]
Fps = Annotated[float, typer.Option(help="The frame rate of a folder of images.")]
Topic = Annotated[str, typer.Option(help="A bag's image topic, if it has several.")]
OdometryTopic = Annotated[str, typer.Option(help="A bag's odometry; by default its busiest.")]
BaseFrame = Annotated[str, typer.Option(help="Our vehicle's frame in a bag's tf.")]
BaseHeight = Annotated[
    float, typer.Option(min=-5, max=5, help="Metres from the road up to that frame.")
]
Photos = Annotated[
    list[Path], typer.Argument(metavar="IMAGES_OR_FOLDER", readable=False, help="Unrelated photos.")
]
WholeImage = Annotated[
    bool, typer.Option("--whole-image", help="Take each photo as one car's box.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def open_pipeline(settings: Settings, *, fast_start: bool = False) -> "Pipeline":
    from carfluent_ros.pipeline import Pipeline
    from carfluent_ros.system.process import tune_process

    tune_process()
    pipeline = Pipeline(settings, fast_start=fast_start)
    if settings.model and pipeline.model.borrowed_files:
        tell(f"{settings.model}: {pipeline.model.describe_weights()}")
    return pipeline


def open_segmenter(pipeline: "Pipeline") -> "Segmenter":
    from carfluent_ros.segmentation.segmenter import Segmenter

    settings = pipeline.settings
    return Segmenter(pipeline.model, settings.threads, exact=settings.precision == "f32")


def list_photos(sources: list[Path]) -> list[Path]:
    from carfluent_ros.imaging.images import list_images

    if missing := [source for source in sources if not source.exists()]:
        raise InputError(f"{missing[0]} does not exist; give photos or a folder of them")
    return [path for each in sources for path in (list_images(each) if each.is_dir() else [each])]


def open_input(
    source: Path, fps: float, threads: int, choice: "Choice | None" = None
) -> "Recording":
    from carfluent_ros.io.recording import read_ahead
    from carfluent_ros.io.video import open_recording

    if not (math.isfinite(fps) and 1 <= fps <= 1000):
        raise InputError(f"--fps is {fps}; give 1 to 1000")
    recording = open_recording(source, fps=fps, choice=choice)
    return read_ahead(recording) if threads > 1 else recording


def tell(*notes: str) -> None:
    for note in notes:
        typer.echo(f"carfluent: {note}", err=True)
