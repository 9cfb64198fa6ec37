"""The `tensorrt` back end, without a GPU.

TensorRT-RTX builds real engines on any machine. Loading one needs a GPU, so the runtime is a fake.
"""

import logging

import numpy as np
import pytest
from builders import texture

torch = pytest.importorskip("torch")
rtx = pytest.importorskip("tensorrt_rtx")

import onnx
from fake_tensorrt import LOGGER, FakeRuntime, FakeTensorRt

from carfluent_ros.detection import detector
from carfluent_ros.pipeline.models import BatchSizes, LoadedModels
from carfluent_ros.pipeline.reference import TOLERANCES, Reference
from carfluent_ros.runtime.backend import BackendError, Graph
from carfluent_ros.runtime.bundle import BRAKES, LAMPS, Bundle, shipped_bundle
from carfluent_ros.runtime.gpu import tensorrt_backend
from carfluent_ros.runtime.gpu.engines import EngineCache, build_plan
from carfluent_ros.runtime.gpu.tensorrt_backend import TensorRtBackend
from carfluent_ros.runtime.gpu.torch_backend import TorchBackend
from carfluent_ros.runtime.stage import Stage

CPU = torch.device("cpu")
MODEL = Bundle.load(shipped_bundle())
PATCH = texture(np.random.default_rng(0), 64, 64)[None]


@pytest.fixture
def built_graphs(monkeypatch):
    """The specialised graphs for which the back end has asked for a plan."""
    graphs = []

    def build_fake_plan(trt, logger, model):
        model.doc_string = f"build {len(graphs)}"
        graphs.append(model)
        return model.SerializeToString()

    monkeypatch.setattr(tensorrt_backend, "build_plan", build_fake_plan)
    return graphs


@pytest.fixture(autouse=True)
def _propagate_logs(monkeypatch):
    """ROS's `launch`, once imported, stops every new logger from propagating."""
    monkeypatch.setattr(logging.getLogger("carfluent_ros"), "propagate", True)


def create_backend(directory, version="10.3.0", **options):
    return TensorRtBackend(FakeTensorRt(version), CPU, EngineCache(directory), **options)


def run_brake_network(backend):
    stage = Stage(backend, [Graph(MODEL.networks[BRAKES])], [1])
    return stage.run({"patch": PATCH}, ["braking"]).outputs["braking"].item()


def parse_graph(text, **options):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> {text}')
    return Graph(model.SerializeToString(), **options)


def test_every_graph_is_bound_correctly_and_builds_into_a_real_engine(
    tmp_path, built_graphs, monkeypatch
):
    monkeypatch.setattr(detector, "INPUT_SIZES", detector.INPUT_SIZES[:1])
    models = LoadedModels(MODEL, create_backend(tmp_path), BatchSizes((2,), (3,), (3,)))

    assert max(Reference(MODEL).compute_errors(models).values()) < TOLERANCES["f32"]
    graph_count = 2 + sum(len(stage.graphs) for stage in MODEL.stages.all_stages)
    assert len(built_graphs) == len(list(tmp_path.iterdir())) == graph_count
    for model in built_graphs:
        weight_bytes = sum(len(tensor.raw_data) for tensor in model.graph.initializer)
        assert len(build_plan(rtx, LOGGER, model)) > 0.4 * weight_bytes


@pytest.mark.parametrize("backend_name", ["tensorrt", "cuda"])
def test_unused_inputs_and_pass_through_and_constant_outputs_are_bound(
    tmp_path, built_graphs, backend_name
):
    graph = parse_graph(
        """graph (uint8[N, 2] pixels, float[N, 2] x, float[N] unused, float[2] "weights.bias")
              => (uint8[N, 2] same_pixels, float[N, 2] same_x, float[N, 2] constant) {
            same_pixels = Identity(pixels)
            same_x = Identity(x)
            shape = Shape(x)
            constant = Expand("weights.bias", shape)
        }""",
        weights={"bias": np.array([5, 6], np.float32)},
    )
    inputs = {"pixels": np.array([[1, 255], [3, 4]], np.uint8), "x": np.array([[0.5, 1], [2, 3]])}
    backend = create_backend(tmp_path) if backend_name == "tensorrt" else TorchBackend(CPU)

    result = Stage(backend, [graph], [2]).run(inputs, ["same_pixels", "same_x", "constant"])

    assert result.outputs["same_pixels"].dtype == torch.uint8
    assert {name: values.tolist() for name, values in result.outputs.items()} == {
        "same_pixels": inputs["pixels"].tolist(),
        "same_x": inputs["x"].tolist(),
        "constant": [[5, 6], [5, 6]],
    }
    for model in built_graphs:
        assert build_plan(rtx, LOGGER, model)


def test_a_graph_that_tensorrt_cant_parse_is_a_one_line_error(tmp_path, built_graphs):
    run_brake_network(create_backend(tmp_path))
    built_graphs[0].graph.node[-1].op_type = "UnknownOperator"

    with pytest.raises(BackendError, match=r"^TensorRT can't parse a network \(.+\)$"):
        build_plan(rtx, LOGGER, built_graphs[0])


def test_an_engine_is_cached_by_graph_shapes_version_gpu_and_precision(tmp_path, built_graphs):
    expected = run_brake_network(create_backend(tmp_path))
    assert (run_brake_network(create_backend(tmp_path)), len(built_graphs)) == (expected, 1)
    other_gpu = create_backend(tmp_path)
    other_gpu.device = "another"

    run_brake_network(other_gpu)
    run_brake_network(create_backend(tmp_path, "11.0.0.114"))
    run_brake_network(create_backend(tmp_path, force_fp32=True))
    Stage(create_backend(tmp_path), [Graph(MODEL.networks[BRAKES])], [2])
    Stage(create_backend(tmp_path), [Graph(MODEL.networks[LAMPS])], [1])

    assert len(built_graphs) == len(list(tmp_path.iterdir())) == 6


def test_other_weights_give_another_engine(tmp_path, built_graphs):
    def run_with_scale(scale):
        graph = parse_graph(
            'graph (float[N] x, float[1] "weights.scale") => (float[N] y)'
            '{ y = Mul(x, "weights.scale") }',
            weights={"scale": np.array([scale], np.float32)},
        )
        stage = Stage(create_backend(tmp_path), [graph], [1])
        return stage.run({"x": np.array([10.0])}, ["y"]).outputs["y"].item()

    assert [run_with_scale(scale) for scale in (2, 3, 2)] == [20, 30, 20]
    assert len(built_graphs) == 2


@pytest.mark.parametrize("fault", ["empty", "truncated", "bit_flip", "stale"])
def test_an_invalid_engine_is_rebuilt_once(tmp_path, built_graphs, monkeypatch, caplog, fault):
    expected = run_brake_network(create_backend(tmp_path))
    (path,) = tmp_path.iterdir()
    stored = path.read_bytes()
    flipped = stored[:999] + bytes([stored[999] ^ 1]) + stored[1000:]
    contents = {"empty": b"", "truncated": stored[:-1], "bit_flip": flipped, "stale": stored}
    path.write_bytes(contents[fault])
    if fault == "stale":
        monkeypatch.setattr(FakeRuntime, "rejected_plans", [built_graphs[0].SerializeToString()])

    assert [run_brake_network(create_backend(tmp_path)) for _ in range(2)] == [expected] * 2
    assert len(built_graphs) == 2
    assert "stale or damaged" in caplog.messages[-1]
    assert "carfluent build-engine" in caplog.messages[0]


def test_an_engine_that_never_loads_is_an_error_and_is_not_stored(
    tmp_path, built_graphs, monkeypatch
):
    monkeypatch.setattr(FakeRuntime, "deserialize_cuda_engine", lambda *_: None)

    with pytest.raises(BackendError, match="can't load"):
        run_brake_network(create_backend(tmp_path))

    assert (len(built_graphs), list(tmp_path.iterdir())) == (1, [])


def test_an_unwritable_cache_is_only_a_warning(tmp_path, built_graphs, caplog):
    (tmp_path / "file").touch()
    backend = create_backend(tmp_path / "file/engines")

    assert run_brake_network(backend) == run_brake_network(create_backend(tmp_path))
    assert "can't store an engine" in backend.cache.problem
    assert backend.cache.problem in caplog.text


def test_an_old_tensorrt_is_rejected(tmp_path):
    with pytest.raises(BackendError, match=r"8\.6\.2 is too old"):
        create_backend(tmp_path, "8.6.2")
