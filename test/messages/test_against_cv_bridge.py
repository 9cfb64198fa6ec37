import cv2
import numpy as np
import pytest
from builders import sample_frames
from cameras import COLOUR, published

from carfluent_ros.messages.images import frame_of

KNOWN = [name for name in (*COLOUR, "mono8", "mono16") if not name.startswith(("nv", "uy", "yuy"))]


@pytest.mark.parametrize("encoding", KNOWN)
def test_we_see_what_cv_bridge_sees(encoding):
    cv_bridge = pytest.importorskip("cv_bridge", reason="needs a ROS with cv_bridge")
    message = published(sample_frames()[40].image, encoding)
    try:
        theirs = cv_bridge.CvBridge().imgmsg_to_cv2(message, "bgr8")
    except cv_bridge.CvBridgeError as error:
        pytest.skip(f"this cv_bridge can't convert it: {error}")

    difference = cv2.absdiff(frame_of(message).image, theirs)

    # We take the false colours out of a mosaic, and it doesn't.
    assert np.mean(difference) < 1.5 if "bayer" in encoding else difference.max() <= 1
