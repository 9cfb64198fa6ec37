"""The `cuda` back end on torch's CPU device: all its code but streams, pinning and CUDA graphs."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from builders import SAMPLE_STARTS, sample_frames, texture
from hypothesis import given
from hypothesis import strategies as st

torch = pytest.importorskip("torch")

import onnx
from graph_builders import make_random_weights

from carfluent_ros.aog.crop import get_crop_window
from carfluent_ros.detection import detector
from carfluent_ros.imaging.pyramid import Pyramid
from carfluent_ros.learning.export import export_features
from carfluent_ros.learning.hog import Hog
from carfluent_ros.pipeline import Pipeline, models
from carfluent_ros.pipeline.models import SINGLE_ROW, BatchSizes, LoadedModels
from carfluent_ros.pipeline.reference import TOLERANCES, Reference
from carfluent_ros.runtime import factory
from carfluent_ros.runtime.backend import Graph
from carfluent_ros.runtime.bundle import BRAKES, GRAPH_WEIGHTS, PARTS, Bundle, shipped_bundle
from carfluent_ros.runtime.gpu.specialization import specialize_graph
from carfluent_ros.runtime.gpu.torch_backend import TorchBackend
from carfluent_ros.runtime.graphs import load_stage
from carfluent_ros.runtime.openvino_backend import OpenVinoBackend
from carfluent_ros.runtime.stage import Stage
from carfluent_ros.settings import Settings

CPU = torch.device("cpu")
MODEL = Bundle.load(shipped_bundle())
CHECKED_NAMES = {
    *("proposals", "regions", "parts", "lamps", "brakes"),
    *("flow", "parse", "signals", "manoeuvres"),
}
MAX_BYTES_PER_TRACK = 1024  # A patch has 12,288.
MAX_BYTES_PER_CANDIDATE = 28
MAX_BYTES_PER_PROPOSAL = 80
IMAGE_SIZES = st.tuples(st.integers(1, 900), st.integers(1, 500))
SCALED_SIZES = st.tuples(st.integers(1, 64), st.integers(1, 48))
WINDOWS = st.tuples(st.floats(-60, 700), st.floats(-60, 400), st.floats(5, 900), st.floats(5, 600))


class RecordingBackend(TorchBackend):
    def __init__(self):
        super().__init__(CPU, force_fp32=True)
        self.clear_records()

    def clear_records(self):
        self.uploads = []
        self.downloads = []
        self.synchronization_count = 0

    def to_device(self, values):
        if isinstance(values, np.ndarray):
            self.uploads.append(values)
        return super().to_device(values)

    def to_host(self, groups):
        downloaded = super().to_host(groups)
        self.downloads += filter(None, downloaded)
        return downloaded

    def synchronize(self):
        self.synchronization_count += 1
        super().synchronize()


@pytest.fixture(scope="module", autouse=True)
def _use_small_batches():
    """A CPU is slow at a GPU's padded batch sizes."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(models, "GPU_BATCH_SIZES", BatchSizes((1, 2), (2,), (4,)))
        patch.setattr(detector, "INPUT_SIZES", detector.INPUT_SIZES[:1])
        yield


@pytest.fixture(scope="module")
def cuda_pipeline(_use_small_batches):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(factory, "create_backend", lambda *_: RecordingBackend())
        return Pipeline(Settings(backend="cuda"))


def use_cpu_pixels(backend, monkeypatch):
    """Device crops differ by one grey level, which would hide a small error in a graph."""
    for name in ("crop_and_resize", "letterbox"):
        resample = getattr(OpenVinoBackend(1), name)
        monkeypatch.setattr(
            backend, name, lambda *args, resample=resample: torch.from_numpy(resample(*args))
        )


def test_every_graph_agrees_with_the_reference_in_f32(cuda_pipeline, monkeypatch):
    selection = cuda_pipeline.choice
    use_cpu_pixels(selection.backend, monkeypatch)

    errors = Reference(MODEL).compute_errors(selection.models)

    assert errors.keys() == selection.errors.keys() == CHECKED_NAMES
    assert max(errors.values()) < 0.002
    assert max(selection.errors.values()) < TOLERANCES["f32"]  # With its own crops.


def test_every_graph_agrees_with_the_reference_in_f16(monkeypatch):
    backend = TorchBackend(CPU)
    use_cpu_pixels(backend, monkeypatch)

    errors = Reference(MODEL).compute_errors(LoadedModels(MODEL, backend, SINGLE_ROW))

    assert errors.keys() == CHECKED_NAMES
    assert 0.002 < max(errors.values()) < TOLERANCES["f16"] / 2


def test_the_sample_gives_its_events(cuda_pipeline):
    cuda_pipeline.reset()

    events = [event for frame in sample_frames() for event in cuda_pipeline.process(frame).events]

    assert [event.fluent for event in events if event.phase == "start"] == SAMPLE_STARTS


@pytest.fixture(scope="module")
def recorded_steps(cuda_pipeline):
    """For each step of three cameras with two image sizes, its frames and the back end's calls."""
    cuda_pipeline.reset()
    backend = cuda_pipeline.choice.backend
    steps = []
    for frame in sample_frames()[:12]:
        frames = {
            "front": frame,
            "mirrored": replace(frame, image=cv2.flip(frame.image, 1)),
            "small": replace(frame, image=cv2.resize(frame.image, None, fx=0.75, fy=0.75)),
        }
        backend.clear_records()
        scenes = cuda_pipeline.process_together(frames)
        steps.append(
            {
                "images": [frame.image for frame in frames.values()],
                "uploads": backend.uploads,
                "downloads": backend.downloads,
                "synchronization_count": backend.synchronization_count,
            }
        )
    assert all(any(car.readable for car in scene.cars) for scene in scenes.values())
    return steps


def test_a_step_uploads_each_frame_at_most_once_and_no_other_pixels(recorded_steps):
    for step in recorded_steps:
        pixels = [values for values in step["uploads"] if values.dtype == np.uint8]
        counts = [
            sum(np.array_equal(image, values) for values in pixels) for image in step["images"]
        ]

        assert max(counts) == 1
        assert sum(counts) == len(pixels)


def test_a_step_synchronizes_at_most_four_times(recorded_steps):
    assert 1 <= max(step["synchronization_count"] for step in recorded_steps) <= 4


def test_a_step_downloads_no_image_crop_patch_or_feature_map(recorded_steps):
    groups = [group for step in recorded_steps for group in step["downloads"]]
    download_kinds = set()
    for group in groups:
        row_count = len(next(iter(group.values())))
        if "logits0" in group:
            candidate_count = detector.CANDIDATES_PER_PROPOSAL * MODEL.detector.proposals
            level_count = len(MODEL.detector.anchors)
            kind, max_row_bytes = "image", MAX_BYTES_PER_CANDIDATE * candidate_count * level_count
        elif "deltas" in group:
            kind, max_row_bytes = "proposal", MAX_BYTES_PER_PROPOSAL
        else:
            kind, max_row_bytes = "track", MAX_BYTES_PER_TRACK
        download_kinds.add(kind)

        assert all(values.dtype != np.uint8 for values in group.values()), list(group)
        assert sum(values.nbytes for values in group.values()) <= row_count * max_row_bytes
    assert download_kinds == {"image", "proposal", "track"}


@given(st.lists(IMAGE_SIZES, min_size=1, max_size=2), st.lists(WINDOWS, min_size=1, max_size=4))
def test_crops_of_images_of_several_sizes_equal_the_cpus(sizes, windows):
    rng = np.random.default_rng(0)
    images = [Pyramid(texture(rng, *size)) for size in [(641, 363), *sizes, (641, 363)]]
    image_indices = rng.permutation(np.arange(len(images)).repeat(len(windows)))
    corners = np.array([(x, y, x + width, y + height) for x, y, width, height in windows])
    arguments = images, image_indices, np.tile(corners, (len(images), 1)), (40, 32)

    crops = TorchBackend(CPU).crop_and_resize(*arguments).numpy()

    differences = np.abs(crops.astype(int) - OpenVinoBackend(1).crop_and_resize(*arguments))
    assert differences.mean() < 0.7
    assert differences.max() <= 2


@given(st.lists(st.tuples(IMAGE_SIZES, SCALED_SIZES), min_size=1, max_size=3))
def test_letterboxes_of_images_of_several_sizes_equal_the_cpus(size_pairs):
    rng = np.random.default_rng(0)
    image_sizes, scaled_sizes = zip(*size_pairs, strict=True)
    arguments = [Pyramid(texture(rng, *size)) for size in image_sizes], scaled_sizes, (64, 48)

    pixels = TorchBackend(CPU).letterbox(*arguments).numpy()

    # OpenCV rounds halves up at every pyramid level, and torch rounds them to even.
    assert np.abs(pixels.astype(int) - OpenVinoBackend(1).letterbox(*arguments)).max() <= 2


@pytest.fixture(scope="module", params=["cuda", "openvino"])
def backend(request):
    if request.param == "cuda":
        return TorchBackend(CPU, force_fp32=True)
    return OpenVinoBackend(1, force_fp32=True)


@pytest.mark.parametrize("row_count", [1, 3, 5, 21])
def test_a_row_is_the_same_in_any_batch_on_either_back_end(backend, row_count):
    rng = np.random.default_rng(0)
    patches = np.array([texture(rng, 64, 64) for _ in range(row_count)])
    graph = Graph(MODEL.networks[BRAKES])
    run_one = OpenVinoBackend(1, force_fp32=True).compile_function(graph, [(1, 64, 64, 3)])

    result = Stage(backend, [graph], (1, 4)).run({"patch": patches}, ["braking"])

    expected = [run_one(patch[None])[0].item() for patch in patches]
    assert np.asarray(result.outputs["braking"]).ravel() == pytest.approx(expected, abs=0.01)


def test_a_tracks_parse_and_state_are_the_same_in_any_batch(backend):
    stage = load_stage(MODEL, MODEL.stages.parse, backend, (1, 4))
    image = Pyramid(sample_frames()[0].image)
    track_boxes = np.array([[355, 250, 510, 375], [600, 245, 890, 410], [300, 200, 560, 400.0]])
    output_names = ["part_probabilities", "view_probabilities", "fluent_probabilities"]

    def run_twice(indices):
        rows = np.arange(len(indices))
        state = stage.allocate_state(len(indices))
        for elapsed in (0, 0.1):
            moved = track_boxes[indices] + 20 * elapsed
            inputs = {
                "crop": backend.crop_and_resize(
                    [image], 0 * rows, get_crop_window(moved), (160, 128)
                ),
                "box": moved,
                "elapsed": np.full(len(rows), elapsed, float),
                "has_parts": np.ones(len(rows)),
            }
            result = stage.run(inputs, output_names, state, rows)
            for name, values in result.state.items():
                state[name][:] = values
        return np.hstack(
            [
                np.array(result.outputs[name].tolist()).reshape(len(rows), -1)
                for name in output_names
            ]
        )

    alone = np.vstack([run_twice([index]) for index in range(3)])

    assert np.ptp(alone, axis=0).max() > 0.1
    for indices in ([2, 0, 1], [1, 1, 2, 0, 2]):
        np.testing.assert_allclose(run_twice(indices), alone[indices], atol=0.002)


def test_float16_is_used_inside_a_graph_and_not_at_its_outputs():
    graph = specialize_graph(
        Graph(MODEL.networks[PARTS]), {"crop": (4, 128, 160, 3)}, half=True
    ).graph

    types = {tensor.name: tensor.data_type for tensor in graph.initializer}
    weight_types = {types[node.input[1]] for node in graph.node if node.op_type == "Conv"}
    assert weight_types == {onnx.TensorProto.FLOAT16}
    assert sum(node.op_type == "Cast" for node in graph.node) == 3
    assert graph.output[0].type.tensor_type.elem_type == onnx.TensorProto.FLOAT


def test_a_hog_bundles_parse_agrees_on_both_back_ends():
    rng = np.random.default_rng(0)
    files = {
        PARTS: export_features(Hog()),
        GRAPH_WEIGHTS: make_random_weights(rng, channel_count=450).to_bytes(),
    }
    model = replace(MODEL, networks=MODEL.networks | files)
    output_names = ["features", "status_scores", "path_boxes"]
    inputs = {"crop": texture(rng, 160, 128)[None], "has_parts": np.ones(1)}

    actual, expected = (
        load_stage(model, model.stages.parse, backend, [1]).run(inputs, output_names).outputs
        for backend in (TorchBackend(CPU, force_fp32=True), OpenVinoBackend(1, force_fp32=True))
    )

    for name, values in expected.items():
        assert np.sqrt(np.mean((actual[name].numpy() - values) ** 2)) < 0.01 * values.std(), name
