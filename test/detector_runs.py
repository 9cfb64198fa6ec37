"""Runs of the detector that expose its intermediate results."""

from unittest import mock

from carfluent_ros.imaging.pyramid import Pyramid


def detect_with_proposals(detector, pixels, min_score):
    """Return the detections in `pixels`, the `RpnOutput`, and the first proposals (n, 4)."""
    with mock.patch.object(detector, "classify_regions", wraps=detector.classify_regions) as spy:
        detections = detector.detect(Pyramid(pixels), min_score)
    rpn_output, _, proposals = spy.call_args_list[0].args
    return detections, rpn_output, proposals
