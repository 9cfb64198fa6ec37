import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load

from carfluent_ros.classifier.model import Classifier, Vlad
from carfluent_ros.resources import shipped_bundle
from carfluent_ros.runtime.bundle import CLASSIFIER


@given(st.integers(0, 12), st.integers(0, 99))
def test_vlad_agrees_with_its_definition(count, seed):
    rng = np.random.default_rng(seed)
    vlad = Vlad(rng.normal(size=5), rng.normal(size=(3, 5)), rng.normal(size=(4, 3)))
    rows = rng.normal(size=(count, 5))
    sums = np.zeros((4, 3))
    for row in rows:
        point = vlad.pca_components @ (row - vlad.pca_mean)
        nearest = min(range(4), key=lambda index: np.linalg.norm(point - vlad.centres[index]))
        sums[nearest] += point - vlad.centres[nearest]
    rooted = (np.sign(sums) * np.abs(sums) ** 0.5).ravel()

    assert vlad.encode(rows) == pytest.approx(rooted / (np.linalg.norm(rooted) or 1), abs=1e-6)


def test_serialisation_keeps_the_keys_and_values_of_the_shipped_file():
    data = (shipped_bundle() / CLASSIFIER).read_bytes()

    np.testing.assert_equal(load(Classifier.from_bytes(data).to_bytes()), load(data))
