"""The shipped detector on batches of images."""

import numpy as np
import pytest
from builders import sample_frames

from carfluent_ros.detection.detector import INPUT_SIZES, Detector
from carfluent_ros.imaging.pyramid import Pyramid
from carfluent_ros.runtime.bundle import Bundle, shipped_bundle
from carfluent_ros.runtime.openvino_backend import OpenVinoBackend
from carfluent_ros.synth.crowd import crowd

MIN_SCORE = 0.3
SAMPLE_IMAGE = sample_frames()[0].image


@pytest.fixture(scope="module", params=["openvino", "cuda"])
def backend(request):
    if request.param == "openvino":
        return OpenVinoBackend(1, force_fp32=True)
    torch = pytest.importorskip("torch")
    from carfluent_ros.runtime.gpu.torch_backend import TorchBackend

    return TorchBackend(torch.device("cpu"), force_fp32=True)


@pytest.fixture(scope="module")
def detector(backend):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("carfluent_ros.detection.detector.INPUT_SIZES", INPUT_SIZES[::3])
        return Detector(Bundle.load(shipped_bundle()), backend, (1, 2))


@pytest.fixture(scope="module")
def crowded_image():
    return Pyramid(next(crowd(80, 1)).image)


def detect_batch(detector, backend, images, crowded):
    outputs = detector.run_rpn(images, any_crowded=any(crowded))
    candidates = backend.to_host([output.candidates for output in outputs])
    return detector.run_roi_head(outputs, candidates, crowded, MIN_SCORE)


def test_a_batch_of_mixed_aspect_ratios_gives_what_each_image_gives_alone(
    detector, backend, crowded_image
):
    images = [
        Pyramid(SAMPLE_IMAGE),
        Pyramid(SAMPLE_IMAGE[:, 280:580].copy()),
        crowded_image,
        Pyramid(SAMPLE_IMAGE[150:450, ::-1].copy()),
        Pyramid(SAMPLE_IMAGE[:, 560:].copy()),
    ]
    crowded = [image is crowded_image for image in images]
    assert len({detector.fit_input(image.size)[1] for image in images}) == 2

    results = detect_batch(detector, backend, images, crowded)

    for image, is_crowded, detections in zip(images, crowded, results, strict=True):
        (expected,) = detect_batch(detector, backend, [image], [is_crowded])
        assert len(detections.scores) == len(expected.scores) > 0
        distances = np.abs(detections.boxes[:, None] - expected.boxes).max(axis=2)
        matches = distances.argmin(axis=0)  # Near ties in score may be reordered.
        assert distances.min(axis=0).max() < 0.1
        assert np.allclose(detections.scores[matches], expected.scores, atol=1e-3)
        assert np.allclose(
            detections.class_probabilities[matches], expected.class_probabilities, atol=1e-3
        )


def test_only_a_crowded_image_gets_more_proposals(detector, backend, crowded_image):
    (limited,) = detect_batch(detector, backend, [crowded_image], [False])

    detections = detector.detect(crowded_image, MIN_SCORE)

    assert detector.is_crowded(limited)
    assert len(limited.scores) <= detector.spec.proposals < 78 <= len(detections.scores)
    assert not detector.is_crowded(detector.detect(Pyramid(SAMPLE_IMAGE), MIN_SCORE))
