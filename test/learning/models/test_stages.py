"""The shipped weight-free graphs are the export of the torch definitions."""

import numpy as np
import pytest

pytest.importorskip("torch")

import onnx

from carfluent_ros.learning.models.stages import STAGES, export_stage_graphs
from carfluent_ros.resources import shipped_bundle
from carfluent_ros.runtime.bundle import Bundle


def are_equivalent(*files):
    """Folded constants may differ in their last bits from one processor to another."""
    first, second = (onnx.load_from_string(data).graph for data in files)
    return list(first.node) == list(second.node) and all(
        np.allclose(*map(onnx.numpy_helper.to_array, pair), rtol=1e-5, atol=1e-7)
        for pair in zip(first.initializer, second.initializer, strict=True)
    )


def test_the_shipped_graphs_are_current():
    shipped = Bundle.load(shipped_bundle())

    exported = export_stage_graphs()

    stale = [
        name for name in exported if not are_equivalent(exported[name], shipped.networks[name])
    ]
    assert shipped.stages == STAGES
    assert not stale, "run scripts/export_graphs.py"
