"""The numerical check of a back end: its outputs on one image against float32 references."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save

from carfluent_ros.aog.crop import get_crop_window
from carfluent_ros.arrays import Floats, Image
from carfluent_ros.imaging.images import decode_compressed
from carfluent_ros.imaging.patches import PATCH_SIZE, get_patch_window
from carfluent_ros.imaging.pyramid import Pyramid
from carfluent_ros.ops import boxes
from carfluent_ros.pipeline.models import SINGLE_ROW, LoadedModels
from carfluent_ros.resources import shipped_bundle
from carfluent_ros.runtime import bundle, factory
from carfluent_ros.runtime.backend import BackendError, DeviceTensors
from carfluent_ros.runtime.stage import Stage
from carfluent_ros.settings import Settings
from carfluent_ros.vocabulary import VIEWS, View

FILE = "reference.safetensors"
"""Beside the shipped bundle: a PNG `picture`, and the shipped graphs' outputs for it."""
TOLERANCES = {"f32": 0.08, "f16": 0.12, "bf16": 0.5}
"""The largest error allowed. Wrong weights, layouts or colours give more. Rounding gives up to half
of it, since the networks amplify the last bit of a pixel or an activation."""
_BOXES = np.array([[0.38, 0.47, 0.52, 0.67], [0.63, 0.46, 0.93, 0.76], [0.3, 0.1, 1.1, 0.9]])
"""As fractions of the image: its two cars, and a box past its edge at a coarser pyramid level."""
_LAMP_BOXES = boxes.from_centres(np.array([[0.8, 0.4], [0.2, 0.4]])[[0, 1, 1, 0]], np.full(2, 0.2))
_SAMPLE_COUNT = 2000
_ELAPSED_S = 0.7
"""Between the two runs of a stage: long enough for every rate-limited graph to run again."""

Outputs = Iterator[tuple[str, Floats]]
"""Pairs of `<graph or stage>.<tensor>` and values."""


class WrongOutputError(BackendError):
    pass


class Reference:
    """The stored outputs for the shipped graphs, or OpenVINO's in float32 for other graphs."""

    def __init__(self, model: bundle.Bundle) -> None:
        with safe_open(shipped_bundle() / FILE, "numpy") as file:
            self._expected = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            self.is_stored = file.metadata()["networks"] == _compute_digest(model)
        self._model = model
        self._image = decode_compressed(self._expected.pop("picture").tobytes())
        if not self.is_stored:
            self._expected = {}

    def compute_errors(self, models: LoadedModels) -> dict[str, float]:
        """Return each graph's RMS difference over the reference's spread, in its worst output."""
        self._expected = self._expected or compute_fp32_reference(self._model, self._image)
        errors: dict[str, float] = {}
        for name, values in _compute_outputs(models, self._image):
            expected = self._expected[name]
            # The spread of a few logits that are all strongly negative understates their scale.
            spread = max(expected.std(), abs(expected.mean()) / 3, 1e-3)
            # The shapes differ if a gate has selected other rows.
            is_comparable = values.shape == expected.shape
            error = np.sqrt(np.mean((values - expected) ** 2)) / spread if is_comparable else np.inf
            graph = name.partition(".")[0]
            errors[graph] = max(errors.get(graph, 0), float(np.nan_to_num(error, nan=np.inf)))
        return errors

    def validate_backend(self, models: LoadedModels) -> dict[str, float]:
        """Return `compute_errors`, or raise `WrongOutputError` if one exceeds its tolerance."""
        errors = self.compute_errors(models)
        precision = models.backend.precision
        worst = max(errors, key=errors.__getitem__)
        if errors[worst] > TOLERANCES[precision]:
            raise WrongOutputError(
                f"in {precision}, its {worst} graph is {errors[worst]:.0%} off the reference"
            )
        return errors


def write_reference(model: bundle.Bundle, png: bytes, path: Path) -> None:
    tensors = compute_fp32_reference(model, decode_compressed(png))
    tensors["picture"] = np.frombuffer(png, np.uint8)
    path.write_bytes(save(tensors, {"networks": _compute_digest(model)}))


def compute_fp32_reference(model: bundle.Bundle, image: Image) -> dict[str, Floats]:
    backend = factory.create_backend("openvino", Settings(threads=1, precision="f32"))
    return dict(_compute_outputs(LoadedModels(model, backend, SINGLE_ROW), image))


def _compute_digest(model: bundle.Bundle) -> str:
    digest = hashlib.sha256()
    for name in sorted({bundle.PROPOSALS, bundle.REGIONS, *model.stages.file_names}):
        digest.update(model.networks[name])
    for spec in (model.detector, model.stages):
        digest.update(spec.model_dump_json(by_alias=True).encode())
    return digest.hexdigest()


def _compute_outputs(models: LoadedModels, pixels: Image) -> Outputs:
    """Yield a sample of the outputs of every graph, once for each of its batch sizes."""
    image = Pyramid(pixels)
    stages = {
        "flow": (models.flow, ("flow_box",)),
        "parse": (models.parse, ("view_probabilities", "part_probabilities")),
        "signals": (models.signals, ("fluent_probabilities",)),
        "manoeuvres": (models.manoeuvres, ("fluent_probabilities",)),
    }
    yield from _run_detector(models, image)
    for stage_name, (stage, public_outputs) in stages.items():
        for batch_size in stage.batch_sizes:
            yield from _run_stage(models, image, stage_name, stage, public_outputs, batch_size)


def _run_detector(models: LoadedModels, image: Pyramid) -> Outputs:
    detector = models.detector
    for batch_size in detector.batch_sizes:
        (output,) = detector.run_rpn([image] * batch_size, any_crowded=False)
        regions = np.linspace(_BOXES[:2], _BOXES[2], 8).reshape(-1, 4) * (
            output.scaled_sizes[0] * 2
        )
        head = detector.classify_regions(output, batch_size - 1, regions)
        features, candidates, head = models.backend.to_host(
            [output.features, output.candidates, head]
        )
        yield "proposals.features", _sample_values(next(iter(features.values()))[-1])
        yield "proposals.logits", _sample_values(np.sort(candidates["logits0"][-1]))
        for name, values in head.items():
            yield f"regions.{name}", _sample_values(values)


def _run_stage(
    models: LoadedModels,
    image: Pyramid,
    stage_name: str,
    stage: Stage,
    public_outputs: tuple[str, ...],
    batch_size: int,
) -> Outputs:
    """Run twice, so that the state is used. The last rows hold the three boxes, in order."""
    row_count = max(batch_size, len(_BOXES))
    track_boxes = (_BOXES * (image.size * 2))[np.arange(-row_count, 0) % len(_BOXES)]
    rows = np.arange(row_count)
    state = stage.allocate_state(row_count)
    for elapsed in (0, _ELAPSED_S):
        inputs = _build_inputs(models, image, track_boxes + 2 * elapsed, elapsed)
        result = stage.run(inputs, stage.tensor_names, state, rows)
        state = result.state
    (tensors,) = models.backend.to_host([result.outputs])
    for graph in stage.graphs:
        is_used = slice(None) if graph.gate is None else tensors[graph.gate][-len(_BOXES) :] > 0
        for name in () if graph.force_fp32 else stage.output_names[graph.name]:
            yield f"{graph.name}.{name}", _sample_values(tensors[name][-len(_BOXES) :][is_used])
    for name in public_outputs:  # What is inferred about the box that is no car is unstable.
        yield f"{stage_name}.{name}", _sample_values(tensors[name][-len(_BOXES) : -1])


def _build_inputs(
    models: LoadedModels, image: Pyramid, track_boxes: Floats, elapsed: float
) -> DeviceTensors:
    """Return the inputs of all stages, for cars seen from behind. Those left out are zeros."""
    row_count = len(track_boxes)

    def crop_windows(windows: Floats, size: tuple[int, int]) -> Image:
        indices = np.zeros(row_count, int)
        crops: Image = models.backend.crop_and_resize([image], indices, windows, size)
        return crops

    constants = {
        "elapsed": elapsed,
        "has_parts": 1,
        "image_size": image.size,
        "view_probabilities": [view is View.BACK for view in VIEWS],
        "lamp_boxes": _LAMP_BOXES,
        "lamp_visible": (0, 0, 1, 1),
    }
    return {name: np.array([value] * row_count, float) for name, value in constants.items()} | {
        "box": track_boxes,
        "patch_box": track_boxes,
        "crop": crop_windows(
            get_crop_window(track_boxes, models.specs.crop_margins), models.crop_size
        ),
        "patch": crop_windows(get_patch_window(track_boxes), PATCH_SIZE),
        "search_patch": crop_windows(get_patch_window(track_boxes + 4), PATCH_SIZE),
    }


def _sample_values(values: Floats) -> Floats:
    flat = values.ravel()
    return np.asarray(
        flat[np.linspace(0, len(flat) - 1, min(len(flat), _SAMPLE_COUNT)).astype(int)]
    )
