"""Random And-Or graphs and features. Import it only after `pytest.importorskip("torch")`."""

import numpy as np
import torch

from carfluent_ros.aog.crop import GRID_SIZE
from carfluent_ros.learning.models.aog.weights import AogWeights, get_weight_shapes
from carfluent_ros.learning.temporal_weights import make_temporal_weights


def to_tensor(values):
    return torch.tensor(np.asarray(values), dtype=torch.float32)


def make_random_weights(rng, channel_count=6):
    shapes = get_weight_shapes(channel_count)
    arrays = {
        key: rng.normal(size=shapes[key])
        for key in ("view_templates", "type_templates", "body_bias", "part_templates", "part_bias")
    }
    for key in ("body_deformation", "deformation"):
        arrays[key] = rng.uniform((-0.2, 0.01, -0.2, 0.01), 0.3, shapes[key])
    arrays |= {
        "anchors": rng.uniform(-12, 12, shapes["anchors"]),
        "occluded_bias": rng.normal(4, 2, shapes["occluded_bias"]),
        "box_weights": rng.normal(0, 0.1, shapes["box_weights"]),
        "box_bias": np.broadcast_to([0, 0, 1.5, 1.5], shapes["box_bias"]),
        "root_calibration": [0.2, 0],
    }
    tensors = {key: to_tensor(values) for key, values in arrays.items()}
    return AogWeights.from_tensors(tensors | make_temporal_weights())


def make_random_features(rng, row_count=1, channel_count=6):
    """Return channels-last features (N, H, W, C)."""
    return to_tensor(rng.normal(size=(row_count, *GRID_SIZE[::-1], channel_count)))
