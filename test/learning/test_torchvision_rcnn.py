"""Converted detectors against torchvision's own output."""

import functools
import json
from dataclasses import replace

import numpy as np
import pytest
from builders import SAMPLE, assert_refused, carfluent, sample_frames, texture
from detector_runs import detect_with_proposals

torch = pytest.importorskip("torch")

import cv2
from torchvision.models import detection, mobilenet_v3_small
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
from torchvision.models.detection.faster_rcnn import FastRCNNConvFCHead
from torchvision.models.detection.rpn import RPNHead
from torchvision.ops import MultiScaleRoIAlign

from carfluent_ros.detection.detector import CANDIDATES_PER_PROPOSAL, INPUT_SIZES, Detector
from carfluent_ros.learning.export import export_detector
from carfluent_ros.learning.torchvision_rcnn import TorchvisionRcnn
from carfluent_ros.ops import boxes
from carfluent_ros.pipeline import Pipeline
from carfluent_ros.pipeline.models import SINGLE_ROW
from carfluent_ros.runtime import factory
from carfluent_ros.runtime.bundle import Bundle, shipped_bundle
from carfluent_ros.runtime.gpu.torch_backend import TorchBackend
from carfluent_ros.runtime.openvino_backend import OpenVinoBackend
from carfluent_ros.scene import Frame
from carfluent_ros.settings import Settings

WIDTH, HEIGHT = INPUT_SIZES[0]
IMAGE = texture(np.random.default_rng(0), WIDTH, HEIGHT)
VEHICLE_CLASSES = [3, 8, 6]
OPTIONS = {
    "num_classes": 9,
    "min_size": HEIGHT,
    "max_size": WIDTH,
    "rpn_pre_nms_top_n_test": 64 * CANDIDATES_PER_PROPOSAL,
    "rpn_post_nms_top_n_test": 64,
}


@pytest.fixture(autouse=True)
def _compile_one_shape(monkeypatch):
    monkeypatch.setattr("carfluent_ros.detection.detector.INPUT_SIZES", INPUT_SIZES[:1])
    monkeypatch.setattr("carfluent_ros.pipeline.models.CPU_BATCH_SIZES", SINGLE_ROW)
    monkeypatch.setattr("carfluent_ros.pipeline.models.GPU_BATCH_SIZES", SINGLE_ROW)


def create_backend(name, settings=None):
    if name == "cuda":
        return TorchBackend(torch.device("cpu"), force_fp32=True)
    return OpenVinoBackend(1, force_fp32=True)


def build_fpn_with_v2_heads():
    return detection.FasterRCNN(
        resnet_fpn_backbone(
            backbone_name="resnet18", weights=None, norm_layer=torch.nn.BatchNorm2d
        ),
        rpn_head=RPNHead(256, 3, conv_depth=2),
        box_head=FastRCNNConvFCHead((256, 7, 7), [32], [1024], torch.nn.BatchNorm2d),
        **OPTIONS,
    )


def build_mobilenet():
    return detection.fasterrcnn_mobilenet_v3_large_fpn(weights_backbone=None, **OPTIONS)


def build_single_level():
    backbone = mobilenet_v3_small().features[:9]
    backbone.out_channels = 48
    return detection.FasterRCNN(
        backbone,
        rpn_anchor_generator=AnchorGenerator(((64, 200),), ((0.5, 1),)),
        box_roi_pool=MultiScaleRoIAlign(["0"], 5, 1),
        **OPTIONS,
    )


def to_tensor(image):
    return torch.tensor(image[..., ::-1] / 255).float().permute(2, 0, 1)


@functools.cache
def convert_model(build_model):
    """Return an untrained model whose outputs depend on its input, and its bundle."""
    torch.manual_seed(0)
    model = build_model()
    with torch.no_grad():
        for layer in model.modules():
            layer.momentum = 1.0
        model.backbone(model.transform([to_tensor(IMAGE)])[0].tensors)
        model.roi_heads.box_predictor.cls_score.weight *= 4
        for weights in model.parameters():  # As a bundle stores them.
            weights.copy_(weights.half())
    # The recipe of docs/training.md.
    spec, networks = export_detector(TorchvisionRcnn(model.eval(), classes=(3, 8, 6)))
    base = Bundle.load(shipped_bundle())
    return model, replace(base, detector=spec, networks=base.networks | networks)


@functools.cache
def run_torchvision(model):
    """Return the proposals, class logits and box deltas of `model` for `IMAGE`."""
    outputs = {}
    with (
        model.rpn.register_forward_hook(lambda *call: outputs.update(rpn=call[-1])),
        model.roi_heads.box_predictor.register_forward_hook(
            lambda *call: outputs.update(head=call[-1])
        ),
        torch.no_grad(),
    ):
        model([to_tensor(IMAGE)])
    return outputs["rpn"][0][0], *outputs["head"]


@pytest.mark.parametrize("backend_name", ["openvino", "cuda"])
@pytest.mark.parametrize(
    "build_model", [build_fpn_with_v2_heads, build_mobilenet, build_single_level]
)
def test_a_converted_model_proposes_scores_and_refines_as_torchvision_does(
    build_model, backend_name
):
    model, converted = convert_model(build_model)
    proposals, logits, deltas = run_torchvision(model)
    backend = create_backend(backend_name)
    detector = Detector(converted, backend, [1])

    detections, rpn_output, actual_proposals = detect_with_proposals(detector, IMAGE, 0.01)
    (head,) = backend.to_host([detector.classify_regions(rpn_output, 0, proposals.numpy())])

    distances = np.abs(actual_proposals[:, None] - proposals.numpy()).max(axis=2).min(axis=0)
    assert np.mean(distances < 1) > 0.85  # A few near ties are reordered.
    probabilities = logits.softmax(-1)[:, VEHICLE_CLASSES].numpy()
    assert probabilities.std(axis=0).max() > 0.02
    assert np.allclose(head["probabilities"][:, 1:], probabilities, atol=0.001)
    expected_deltas = deltas.unflatten(1, (-1, 4))[:, VEHICLE_CLASSES]
    assert np.allclose(head["deltas"][:, 1:], expected_deltas, atol=0.001)
    scores = probabilities.sum(axis=1)
    assert detections.scores[0] == pytest.approx(scores.max(), abs=0.01)
    best_class = VEHICLE_CLASSES[probabilities[scores.argmax()].argmax()]
    refined = model.roi_heads.box_coder.decode(deltas, [proposals])[scores.argmax(), best_class]
    assert boxes.compute_iou(detections.boxes[0], refined.numpy()) > 0.7


@pytest.mark.parametrize("backend_name", ["openvino", "cuda"])
def test_the_documented_recipe_saves_a_bundle_that_runs(tmp_path, monkeypatch, backend_name):
    monkeypatch.setattr(factory, "create_backend", create_backend)
    model, converted = convert_model(build_single_level)
    _, logits, _ = run_torchvision(model)

    converted.save(tmp_path)
    pipeline = Pipeline(Settings(model=str(tmp_path), backend=backend_name))

    assert pipeline.choice.backend.name == backend_name
    expected_score = logits.softmax(-1)[:, VEHICLE_CLASSES].sum(1).max().item()
    assert pipeline.detect(IMAGE, 0.01).scores[0] == pytest.approx(expected_score, abs=0.01)
    assert pipeline.process(Frame(IMAGE, 1.5)).stamp == 1.5


def test_regions_of_every_size_are_pooled_from_torchvisions_level():
    model, _ = convert_model(build_fpn_with_v2_heads)
    rng = np.random.default_rng(0)
    maps = {str(level): torch.randn(1, 3, 192 >> level, 256 >> level) for level in range(4)}
    sides = np.geomspace(2, 760, 40)[:, None] * rng.uniform(0.7, 1, (40, 2))
    corners = rng.uniform(0, (1020, 764) - sides)
    regions = torch.tensor(np.hstack([corners, corners + sides])).float()

    pooled = TorchvisionRcnn(model).pool(
        list(maps.values()), regions / torch.tensor([1024, 768] * 2)
    )

    expected = model.roi_heads.box_roi_pool(maps, [regions], [(768, 1024)])
    assert torch.allclose(pooled, expected, atol=1e-3)


def test_the_command_writes_a_bundle_that_runs_and_rejects_other_weights(tmp_path):
    name = "fasterrcnn_mobilenet_v3_large_fpn"
    weights = tmp_path / "weights.pth"
    torch.save(build_mobilenet().state_dict(), weights)
    cv2.imwrite(str(tmp_path / "a.png"), sample_frames()[0].image)

    converted = carfluent("convert", name, "--weights", weights, "--out", tmp_path / "model")

    assert converted.returncode == 0, converted.stderr
    parsed = carfluent(
        "parse", tmp_path / "a.png", "--model", tmp_path / "model", "--jsonl", tmp_path / "out"
    )
    assert parsed.returncode == 0, parsed.stderr
    assert json.loads((tmp_path / "out").read_text())["valid"]
    out = "--out", tmp_path / "never"
    assert_refused(
        carfluent("convert", "fasterrcnn_resnet50_fpn", "--weights", weights, *out), "state dict"
    )
    assert_refused(carfluent("convert", name, "--weights", SAMPLE, *out), "no plain weights")
