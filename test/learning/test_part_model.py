"""The part network and its And-Or graph, in training and as exported."""

import numpy as np
import pytest
from builders import texture

torch = pytest.importorskip("torch")

from carfluent_ros.aog.crop import CROP_SIZE
from carfluent_ros.aog.features import FeatureExtractor
from carfluent_ros.errors import InputError
from carfluent_ros.learning.backbone import to_batch
from carfluent_ros.learning.export import export_features, restore
from carfluent_ros.learning.hog import Hog
from carfluent_ros.learning.models.aog.proposals import compute_proposals
from carfluent_ros.learning.models.aog.scoring import compute_responses
from carfluent_ros.learning.models.aog.structure import PROPOSAL_STATUS
from carfluent_ros.learning.part_model import PartModel, part_network, score_statuses


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(0)
    model = PartModel(part_network(pretrained=False))
    with torch.no_grad():
        for name in ("slope", "log_stiffness", "part_bias", "occluded_bias", "anchors"):
            getattr(model.graph, name).normal_(-1, 1)
        # With initial batch-norm statistics the activations vanish, and any two outputs agree.
        for layer in model.backbone.modules():
            layer.momentum = 1.0
            layer.training = True
        model.backbone(to_batch([texture(np.random.default_rng(i), 256, 256) for i in range(4)]))
    return model.eval()


@pytest.fixture(scope="module")
def exported_network(model):
    return export_features(model.backbone)


@torch.no_grad()
def test_inference_on_the_exported_model_scores_statuses_as_training_does(model, exported_network):
    crop = texture(np.random.default_rng(9), *CROP_SIZE)
    exported_features = FeatureExtractor(exported_network, 1, force_fp32=True)(crop)

    tree = compute_proposals(
        model.graph.export_weights(), torch.tensor(exported_features).permute(1, 2, 0)[None]
    ).tree

    weights = model.graph.build_weights()
    features = model.backbone(to_batch([crop])).permute(0, 2, 3, 1)
    responses = compute_responses(weights, features, torch.tensor([[0]]))
    by_view = score_statuses(weights, features, responses, tree.body_cells[:, :1])
    expected = by_view[0, tree.views[0, 0]]
    scores = tree.part_scores[0, :, 0]
    assert torch.allclose(scores.amax(1), expected.amax(1), atol=0.03)
    assert torch.equal(PROPOSAL_STATUS[scores.argmax(1)], expected.argmax(1))


def test_the_exported_files_restore_every_parameter(model, exported_network):
    restored = PartModel(part_network(pretrained=False))

    restore(restored.backbone, exported_network)
    restored.graph.import_weights(model.graph.export_weights())

    for name, expected in model.named_parameters():
        assert torch.allclose(restored.get_parameter(name), expected, rtol=1e-3, atol=1e-6), name
    with pytest.raises(InputError, match="--part-steps 0"):
        restore(restored.backbone, export_features(Hog()))


def test_hog_bins_an_edge_by_its_orientation_regardless_of_contrast():
    extractor = FeatureExtractor(export_features(Hog()), 1, force_fp32=True)
    vertical_edge = np.zeros((*CROP_SIZE[::-1], 3), np.uint8)
    vertical_edge[:, 82:] = 1
    horizontal_edge = np.zeros_like(vertical_edge)
    horizontal_edge[66:] = 250

    def get_central_histogram(image):
        return extractor(image)[12 * 9 : 13 * 9, 16, 20].copy()

    strong = get_central_histogram(vertical_edge * 250)
    faint = get_central_histogram(vertical_edge * 120)

    assert strong.argmax() == 0
    assert strong[1:].max() < 0.01
    assert np.allclose(faint, strong, atol=0.05)
    assert set(np.argsort(get_central_histogram(horizontal_edge))[-2:]) == {4, 5}
