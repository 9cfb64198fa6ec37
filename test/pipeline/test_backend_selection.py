"""Selection of a back end, and the numerical check that it must pass."""

import sys
from dataclasses import replace

import numpy as np
import pytest

from carfluent_ros.errors import InputError
from carfluent_ros.pipeline import backend_selection
from carfluent_ros.pipeline.backend_selection import select_backend
from carfluent_ros.pipeline.models import SINGLE_ROW, BatchSizes, LoadedModels
from carfluent_ros.pipeline.reference import Reference, WrongOutputError
from carfluent_ros.runtime import factory
from carfluent_ros.runtime.backend import STATE_PREFIX, BackendError, BoundGraph
from carfluent_ros.runtime.bundle import Bundle, shipped_bundle
from carfluent_ros.runtime.openvino_backend import OpenVinoBackend
from carfluent_ros.settings import Settings

MODEL = Bundle.load(shipped_bundle())
BATCH_SIZES = BatchSizes(images=(1,), crops=(3,), patches=(3,))


def launch_with_changed_inputs(bound, inputs, change):
    originals = [values.copy() for values in inputs]
    for values in inputs:
        values[...] = change(values)
    bound.launch()
    for values, original in zip(inputs, originals, strict=True):
        values[...] = original


def swap_colours(bound, inputs):
    images = [values for values in inputs.values() if values.dtype == np.uint8]
    launch_with_changed_inputs(bound, images, lambda values: values[..., ::-1])


def read_stale_inputs(bound, inputs):
    launch_with_changed_inputs(bound, list(inputs.values()), np.zeros_like)


def drop_state(bound, inputs):
    state = [values for name, values in inputs.items() if name.startswith(STATE_PREFIX)]
    launch_with_changed_inputs(bound, state, np.zeros_like)


def reverse_rows(bound, inputs):
    bound.launch()
    for values in bound.outputs.values():
        values[...] = values[::-1]


def write_nan(bound, inputs):
    bound.launch()
    for values in bound.outputs.values():
        if values.ndim == 4 and values.dtype == np.float32:  # What float16 layers compute.
            values[...] = np.nan


class FaultyBackend(OpenVinoBackend):
    """Computes in float32. `fault`, if set, replaces the launch of every graph."""

    fault = None

    def bind_graph(self, graph, tensors, batch_size):
        bound = super().bind_graph(graph, tensors, batch_size)
        inputs = dict(tensors)
        return BoundGraph(
            lambda: self.fault(bound, inputs) if self.fault else bound.launch(), bound.outputs
        )


@pytest.fixture(scope="module")
def configure_models():
    """Compile once. The function sets the back end's name, fault and reported precision."""
    models = LoadedModels(MODEL, FaultyBackend(1, force_fp32=True), BATCH_SIZES)

    def configure(name, fault=None, precision="f32"):
        models.backend.name = name
        models.backend.fault = fault
        models.backend.precision = precision
        return models

    return configure


@pytest.fixture
def backends(monkeypatch, configure_models):
    """By name, or name and precision setting: an exception to raise, or the back end's options."""
    options_by_key = {"openvino": {}}

    def create_backend(name, settings):
        options = options_by_key.get((name, settings.precision), options_by_key.get(name))
        if isinstance(options, Exception):
            raise options
        models = configure_models(name, **options)
        monkeypatch.setattr(backend_selection, "LoadedModels", lambda *_, **__: models)
        return models.backend

    monkeypatch.setattr(factory, "create_backend", create_backend)
    return options_by_key


def test_the_stored_reference_is_that_of_the_shipped_graphs(configure_models):
    reference = Reference(MODEL)

    assert reference.is_stored, "run scripts/make_reference.py"
    assert max(reference.compute_errors(configure_models("openvino")).values()) < 0.02


def test_another_bundle_is_compared_with_its_own_outputs(monkeypatch):
    monkeypatch.setattr("carfluent_ros.pipeline.models.CPU_BATCH_SIZES", SINGLE_ROW)
    other = replace(MODEL, detector=MODEL.detector.model_copy(update={"proposals": 10}))

    selection = select_backend(other, Settings(backend="openvino", precision="f32"))

    assert not Reference(other).is_stored
    assert max(selection.errors.values()) < 0.01


@pytest.mark.parametrize(
    "fault", [swap_colours, read_stale_inputs, drop_state, reverse_rows, write_nan]
)
def test_a_faulty_back_end_exceeds_even_the_widest_tolerance(configure_models, fault):
    models = configure_models("cuda", fault, "bf16")

    with pytest.raises(WrongOutputError, match="off the reference"):
        Reference(MODEL).validate_backend(models)


def test_auto_selects_the_first_that_works_and_reports_the_others(backends):
    backends["tensorrt"] = ModuleNotFoundError(name="tensorrt")
    backends["cuda"] = {"fault": swap_colours}

    selection = select_backend(MODEL, Settings())

    assert str(selection).startswith("openvino in f32")
    assert "not tensorrt: tensorrt is not installed" in str(selection)
    assert "not cuda: in f32, its" in str(selection)


def test_a_precision_that_fails_the_check_falls_back_to_float32_and_reports_it(backends):
    backends["tensorrt", "auto"] = {"fault": write_nan, "precision": "f16"}
    backends["tensorrt", "f32"] = {}

    selection = select_backend(MODEL, Settings())

    assert (selection.backend.name, selection.backend.precision) == ("tensorrt", "f32")
    assert "in f16, its" in str(selection)


@pytest.mark.parametrize("error", [BackendError("no GPU"), RuntimeError("CUDA error:\nno GPU")])
def test_a_back_end_requested_by_name_never_falls_back(backends, error):
    backends["cuda"] = error

    with pytest.raises(InputError, match=r"^[^\n]*cuda[^\n]*no GPU[^\n]*carfluent doctor`$"):
        select_backend(MODEL, Settings(backend="cuda"))


def test_on_a_gpu_without_tensorrt_the_cause_is_named(monkeypatch):
    monkeypatch.setattr(factory, "require_gpu", lambda: None)
    monkeypatch.setitem(sys.modules, "tensorrt", None)

    with pytest.raises(InputError, match="tensorrt is not installed"):
        select_backend(MODEL, Settings(backend="tensorrt"))
