import numpy as np
import pytest
from safetensors.numpy import load, save

from carfluent_ros.errors import InputError
from carfluent_ros.resources import shipped_bundle
from carfluent_ros.segmentation.trees import decode_trees, encode_trees

SHIPPED_TREES = (shipped_bundle() / "trees.safetensors").read_bytes()


def test_shipped_trees_round_trip_under_the_released_keys():
    tensors = load(encode_trees(decode_trees(SHIPPED_TREES)))

    assert sorted(tensors) == [
        *("absence", "anchors", "biases", "closeness", "deformation", "drift", "offsets"),
        *("parents", "sac", "spread", "templates", "view_bias"),
    ]
    np.testing.assert_equal(tensors, load(SHIPPED_TREES))


def test_missing_tensor_is_named():
    tensors = load(SHIPPED_TREES)
    del tensors["drift"]

    with pytest.raises(InputError, match="'drift' is missing"):
        decode_trees(save(tensors))
