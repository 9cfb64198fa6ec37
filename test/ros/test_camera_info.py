import numpy as np
import pytest
from sensor_msgs.msg import CameraInfo, RegionOfInterest

from carfluent_ros.errors import InputError
from carfluent_ros.geometry.lens import Lens
from carfluent_ros.messages.camera_info import camera_info_beside, is_rectified, lens_of

TERMS = (-0.3, 0.1, 0.0, 0.0)


def info(**changes):
    fields = {
        "width": 1280,
        "height": 720,
        "distortion_model": "plumb_bob",
        "d": TERMS,
        "k": [900.0, 0.0, 640.0, 0.0, 900.0, 360.0, 0.0, 0.0, 1.0],
        "p": [800.0, 0.0, 630.0, -400.0, 0.0, 800.0, 350.0, 0.0, 0.0, 0.0, 1.0, 0.0],
    }
    return CameraInfo(**fields | changes)


def test_a_raw_image_has_k_and_the_distortion():
    lens, to_header = lens_of(info(), rectified=False)

    assert lens == Lens((1280, 720), (900, 900), (640, 360), TERMS)
    assert np.array_equal(to_header, np.eye(4))
    assert lens_of(info(distortion_model="equidistant"), rectified=False)[0].fisheye


def test_a_rectified_image_has_p_and_its_baseline():
    lens, to_header = lens_of(info(), rectified=True)

    assert lens == Lens((1280, 720), (800, 800), (630, 350))
    assert to_header[:3, 3] == pytest.approx((0.5, 0, 0))


def test_a_binned_region_looks_along_the_same_rays():
    region = RegionOfInterest(x_offset=200, y_offset=100, width=800, height=400)
    part, whole = (
        lens_of(each, rectified=False)[0]
        for each in (info(roi=region, binning_x=2, binning_y=4), info())
    )

    assert part.size == (400, 100)
    assert part.unproject(np.array([(50.0, 25.0)])) == pytest.approx(
        whole.unproject(np.array([(300.0, 200.0)])), abs=1e-4
    )


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (CameraInfo(width=640, height=480), "all zeros"),
        (info(distortion_model="ftheta"), "ftheta"),
        (info(width=0), "size"),
        (info(binning_x=5000), "size"),
    ],
)
def test_what_cant_be_used_is_refused(message, cause):
    with pytest.raises(InputError, match=cause):
        lens_of(message, rectified=False)


@pytest.mark.parametrize(
    ("image", "rectified"),
    [
        ("/cam/image_raw", False),
        ("/cam/image_rect_color/compressed", True),
        ("/cam/image_corrected", False),
    ],
)
def test_an_images_topic_tells_where_its_info_is_and_whether_it_is_rectified(image, rectified):
    assert camera_info_beside(image) == "/cam/camera_info"
    assert is_rectified(image) == rectified
