"""Four cameras from one parameter file: one is calibrated, one masked, one slow and one dead."""

import unittest

import cv2
import numpy as np
import pytest
from carfluent_ros.msg import CarFluentArray, FluentEvent
from diagnostic_msgs.msg import DiagnosticStatus
from drives import drive
from probe import Probe, real_launch_file, scratch_file
from sensor_msgs.msg import Image, PointCloud2
from vehicle import Camera, under
from vision_msgs.msg import Detection2DArray
from visualization_msgs.msg import MarkerArray


@pytest.mark.launch_test
def generate_test_description():
    mask, picture = scratch_file("mask.png"), np.full((9, 16), 255, np.uint8)
    picture[:, 8:] = 0
    cv2.imwrite(str(mask), picture)
    cameras = {
        name: {"image_topic": f"/{name}/image"} for name in ("front", "side", "slow", "dead")
    }
    cameras["side"]["mask"] = str(mask)
    cameras["slow"]["detections_topic"] = "/slow/objects"
    return real_launch_file(parameters={"cameras": cameras, "sync_timeout": 1, "camera_timeout": 4})


class TestManyCameras(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        probe = cls.probe = Probe()
        cls.addClassCleanup(probe.close)
        cls.clouds = probe.listen(PointCloud2, "/carfluent/side/door_zones")
        cls.markers = probe.listen(MarkerArray, "/carfluent/markers")
        cls.front, cls.side, cls.slow = (
            Camera(
                probe, f"/{name}/image", probe.listen(CarFluentArray, f"carfluent/{name}/fluents")
            )
            for name in ("front", "side", "slow")
        )
        cls.objects = probe.node.create_publisher(Detection2DArray, "/slow/objects", 10)
        cls.slow.before = lambda header, _: cls.objects.publish(Detection2DArray(header=header))
        cls.front.calibrate(mount=None)
        cls.front.connect(lambda scene: scene.frame_3d and cls.markers)
        cls.side.connect()
        cls.slow.connect()

    def test_each_has_its_own_tracks_and_events(self):
        self.front.restart()
        self.side.restart()
        fronts, sides = [], []
        for door, merge in zip(drive("door")[20:], drive("merge"), strict=False):
            header = self.side.publish(merge.image, merge.stamp)
            fronts += self.front.send(door.image, door.stamp).cars
            assert self.probe.wait_for(lambda header=header: under(header, self.side.scenes))
            sides += self.side.scenes[-1].cars
        starts = [each for each in self.probe.events if each.phase == FluentEvent.PHASE_START]

        assert {(each.camera, each.fluent) for each in starts} == {
            ("front", FluentEvent.FLUENT_DOOR_FRONT_LEFT_OPENING),
            ("side", FluentEvent.FLUENT_BLINKER_RIGHT),
        }
        front_ids, side_ids = ({car.track_id for car in each} for each in (fronts, sides))
        assert (len(front_ids), len(side_ids), front_ids & side_ids) == (2, 1, set())

    def test_one_that_waits_or_sends_rubbish_holds_up_no_other(self):
        self.slow.before = lambda *_: None
        self.slow.restart()
        self.front.restart()
        waiting = self.slow.publish(drive("door")[0].image, 0)
        self.side.images.publish(Image(width=8, height=8, encoding="bgr8"))

        assert self.front.send(drive("door")[0].image, 0)
        self.objects.publish(Detection2DArray(header=waiting))
        assert self.probe.wait_for(lambda: under(waiting, self.slow.scenes), 10)

    def test_each_has_its_diagnostics_and_the_log_guesses_at_a_dead_one(self, proc_output):
        proc_output.assertWaitFor("no images on /dead/image: nothing publishes it;", timeout=15)
        assert self.probe.wait_for(lambda: "/front/image" in self.dead()["likely cause"], 15)
        self.front.play(drive("door")[:5])
        front = self.probe.fresh_health("front")

        assert self.dead()["level"] == DiagnosticStatus.ERROR
        assert min(float(front[key]) for key in ("rate (Hz)", "latency (ms)")) > 0
        assert (front["frames dropped"], bool(front["backend"])) == ("0", True)

    def dead(self):
        return self.probe.fresh_health("dead")

    def test_without_tf_poses_are_in_the_cameras_own_frame(self):
        scene = self.front.play(drive("door")[:3])[-1]
        place = min(scene.cars, key=lambda car: car.box[0]).pose.pose.position

        assert scene.frame_3d == "optical"
        assert (place.x, place.y, place.z) == pytest.approx((-3.9, 0.4, 10.9), rel=0.15, abs=0.3)
        assert "taken to be level" in self.probe.fresh_health("front")["3D"]

    def test_without_calibration_there_are_no_poses_or_zones_but_markers(self):
        scene = self.side.play(drive("door")[:3])[-1]
        markers = {each.ns: each for each in self.markers[-1].markers}

        assert [car.has_3d for car in scene.cars] == [False]
        assert not self.clouds
        assert self.probe.fresh_health("side")["3D"] == "no camera_info on /side/camera_info"
        assert "uncalibrated" in markers["side/status"].text
        assert markers["side/body"].pose.position.x == pytest.approx(11, rel=0.25)
