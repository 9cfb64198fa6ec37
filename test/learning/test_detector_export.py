"""The exported detector and its host-side decoding, against torch and torchvision."""

import numpy as np
import pytest
from builders import texture
from detector_runs import detect_with_proposals

torch = pytest.importorskip("torch")

from torchvision.models.detection.image_list import ImageList
from torchvision.ops import roi_align

from carfluent_ros.detection.detector import INPUT_SIZES, Detector
from carfluent_ros.learning import detector
from carfluent_ros.learning.backbone import to_batch
from carfluent_ros.learning.export import export_detector, restore
from carfluent_ros.runtime import bundle
from carfluent_ros.runtime.openvino_backend import OpenVinoBackend


@pytest.fixture(scope="module")
def models():
    torch.manual_seed(0)
    faster_rcnn = detector.FasterRcnn(pretrained=False)
    with torch.no_grad():
        # With the initial batch norm statistics, activations vanish and any two outputs agree.
        for layer in faster_rcnn.backbone.modules():
            layer.momentum = 1.0
            layer.training = True
        images = [texture(np.random.default_rng(seed), 256, 256) for seed in range(4)]
        faster_rcnn.backbone(to_batch(images))
    return faster_rcnn.eval(), bundle.Bundle.from_files(*export_detector(faster_rcnn))


def test_pooling_by_grid_sample_equals_torchvisions_roi_align():
    features = torch.randn(1, detector.CHANNELS, 12, 20, generator=torch.manual_seed(0))
    regions = torch.tensor([[0, 0, 160, 96], [13.5, 20.2, 70, 44], [150, 80, 160, 96]])

    pooled = detector.sample_regions(features, regions / torch.tensor([160, 96, 160, 96]))

    expected = roi_align(features, [regions], pooled.shape[-1], 1 / 8, 1, aligned=True)
    assert torch.allclose(pooled, expected, atol=1e-4)


def test_the_exported_cascade_proposes_and_scores_as_torchvision_does(models):
    faster_rcnn, exported = models
    width, height = INPUT_SIZES[0]
    image = texture(np.random.default_rng(9), width, height)
    with torch.no_grad():
        batch = ImageList(to_batch([image]), [(height, width)])
        features = {"0": faster_rcnn.backbone(batch.tensors)}
        (proposals,), _ = faster_rcnn.rpn(batch, features)
        heads = faster_rcnn.roi_heads
        logits, _ = heads.box_predictor(
            heads.box_head(heads.box_roi_pool(features, [proposals], batch.image_sizes))
        )
    cascade = Detector(exported, OpenVinoBackend(1, force_fp32=True), [1])

    detections, _, actual_proposals = detect_with_proposals(cascade, image, 0.05)

    distances = np.abs(actual_proposals[:, None] - proposals.numpy()).max(axis=2).min(axis=0)
    assert np.mean(distances < 0.5) > 0.85  # Rounding the weights reorders a few near ties.
    expected_score = 1 - logits.softmax(-1)[:, 0].min().item()
    assert detections.scores[0] == pytest.approx(expected_score, abs=0.005)


def test_a_bundle_restores_every_detector_parameter(models):
    faster_rcnn, exported = models
    restored = detector.FasterRcnn(pretrained=False)

    restore(restored, exported.networks[bundle.PROPOSALS], exported.networks[bundle.REGIONS])

    for name, expected in faster_rcnn.named_parameters():
        assert torch.allclose(restored.get_parameter(name), expected, rtol=1e-3, atol=1e-6), name
