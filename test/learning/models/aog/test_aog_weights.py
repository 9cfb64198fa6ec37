import numpy as np
import pytest

torch = pytest.importorskip("torch")

from graph_builders import make_random_weights
from safetensors.torch import load, save

from carfluent_ros.errors import InputError
from carfluent_ros.learning.models.aog.weights import AogWeights
from carfluent_ros.resources import shipped_bundle


def test_the_shipped_file_round_trips_byte_for_byte():
    data = (shipped_bundle() / "graph.safetensors").read_bytes()

    assert AogWeights.from_bytes(data).to_bytes() == data


@pytest.mark.parametrize(
    ("key", "tensor", "message"),
    [
        ("anchors", None, "anchors missing"),
        ("motion", torch.zeros(3), r"motion has shape \(3,\), expected \(2,\)"),
        ("type_templates", torch.zeros(5, 7), r"\(5, 7\), expected \(5, 6\)"),
        ("motion", torch.tensor([1, torch.nan]), "motion is not finite"),
    ],
)
def test_an_invalid_tensor_is_rejected_by_name(key, tensor, message):
    tensors = load(make_random_weights(np.random.default_rng(0)).to_bytes())
    del tensors[key]
    if tensor is not None:
        tensors[key] = tensor

    with pytest.raises(InputError, match=message):
        AogWeights.from_bytes(save(tensors))


def test_a_file_of_another_format_is_rejected():
    with pytest.raises(InputError, match="not a safetensors file"):
        AogWeights.from_bytes(b"not weights")
