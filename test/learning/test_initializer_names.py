"""`--from` finds ONNX initializers by torch attribute name, so those names are a file format."""

import pytest

torch = pytest.importorskip("torch")

from carfluent_ros.learning.detector import FasterRcnn
from carfluent_ros.learning.export import restore
from carfluent_ros.learning.part_model import part_network
from carfluent_ros.learning.segmentation.network import ByLabel, OutlineNetwork
from carfluent_ros.resources import shipped_bundle


@pytest.mark.parametrize(
    ("build_module", "file_names"),
    [
        (lambda: FasterRcnn(pretrained=False), ["proposals.onnx", "regions.onnx"]),
        (lambda: part_network(pretrained=False), ["parts.onnx"]),
        (lambda: ByLabel(OutlineNetwork(part_network(pretrained=False))), ["outlines.onnx"]),
    ],
    ids=["detector", "parts", "outlines"],
)
def test_shipped_network_restores_every_weight_of_its_module(build_module, file_names):
    module = build_module()
    weights = {
        name: tensor.fill_(torch.nan)
        for name, tensor in module.state_dict().items()
        if tensor.is_floating_point()
    }

    restore(module, *((shipped_bundle() / name).read_bytes() for name in file_names))

    assert [name for name, tensor in weights.items() if tensor.isnan().any()] == []
