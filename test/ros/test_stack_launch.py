"""The node inside a stack: in its namespace, remapped, on its detections and in its odom frame."""

import math
import unittest
from dataclasses import replace

import cv2
import numpy as np
import pytest
from carfluent_ros.msg import FluentEvent
from drives import CALIBRATION, FPS, LENS, PARKED, SPEED, drive
from probe import Probe, real_launch_file
from scipy.spatial.transform import Rotation
from tf2_ros import TransformBroadcaster
from vehicle import Camera, transform, under
from vision_msgs.msg import Detection2D, Detection2DArray, ObjectHypothesisWithPose

from carfluent_ros.pipeline import Pipeline
from carfluent_ros.scene import Detection, Frame

BARREL = replace(LENS, distortion=(-0.3, 0.1, 0.0, 0.0, 0.0))
NORTH, START = Rotation.from_euler("z", 90, degrees=True).as_matrix(), np.array([100, 50, 0])
BASE_HEIGHT = 0.4


@pytest.mark.launch_test
def generate_test_description():
    return real_launch_file(
        namespace="robot",
        remaps=[("/camera/image_raw", "/robot/eye/image"), ("carfluent/events", "intentions")],
        parameters={"target_frame": "odom", "base_height": BASE_HEIGHT, "sync_timeout": 0.5},
        detections_topic="objects",
    )


def through_a_barrel(frames):
    pixels = np.mgrid[:540, :960][::-1].reshape(2, -1).T + 0.5
    sources = (LENS.project(BARREL.unproject(pixels)) - 0.5).astype(np.float32).reshape(540, 960, 2)
    return [replace(f, image=cv2.remap(f.image, sources, None, cv2.INTER_LINEAR)) for f in frames]


def detection(name, kind, box):
    message, result = Detection2D(id=name), ObjectHypothesisWithPose()
    result.hypothesis.class_id, result.hypothesis.score = kind, 0.5
    message.results, centre = [result], message.bbox.center.position
    centre.x, centre.y = (box[0] + box[2]) / 2, (box[1] + box[3]) / 2
    message.bbox.size_x, message.bbox.size_y = box[2] - box[0], box[3] - box[1]
    return message


class TestInAStack(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        probe = cls.probe = Probe(namespace="robot")
        cls.addClassCleanup(probe.close)
        cls.events = probe.listen(FluentEvent, "/robot/intentions")
        cls.frames, detector = through_a_barrel(drive("door")[:64]), Pipeline()
        # The stack knows only the parked car, so the other would be our own detector's find.
        cls.parked = [max(car.box for car in detector.process(f).cars) for f in cls.frames]
        cls.objects = probe.node.create_publisher(Detection2DArray, "objects", 10)
        cls.localiser = TransformBroadcaster(probe.node)
        camera = cls.camera = Camera(probe, "/robot/eye/image")
        mount = replace(CALIBRATION, position=np.array([0, 0, 1.4 - BASE_HEIGHT]))
        camera.calibrate(BARREL.distortion, mount)
        camera.after = cls.detect_and_localise
        camera.connect(lambda scene: scene.frame_3d and probe.node.count_publishers("intentions"))
        cls.scenes = camera.play(cls.frames)

    @classmethod
    def detect_and_localise(cls, header, time):
        """Both come after their image, as they do on a vehicle."""
        cls.probe.pause(0.02)
        cls.detect(header, time)
        cls.localise(time)

    @classmethod
    def detect(cls, header, time):
        found = [
            detection("uuid-7", "Car", cls.parked[round(time * FPS)]),
            detection("uuid-8", "person", (20.0, 200.0, 70.0, 330.0)),
        ]
        cls.objects.publish(Detection2DArray(header=header, detections=found))

    @classmethod
    def localise(cls, time):
        place = START + NORTH @ (SPEED * time, 0, BASE_HEIGHT)
        link = transform("odom", "base_link", NORTH, place, cls.camera.epoch + time)
        cls.localiser.sendTransform(link)

    def setUp(self):
        self.camera.after = self.detect_and_localise

    def test_only_the_stacks_vehicles_are_read_and_keep_their_ids(self):
        assert {tuple(car.source_id for car in scene.cars) for scene in self.scenes} == {
            ("uuid-7",)
        }
        assert self.events[0].fluent == FluentEvent.FLUENT_DOOR_FRONT_LEFT_OPENING
        assert not self.probe.events
        assert self.probe.fresh_health()["classes ignored"] == "person"

    def test_the_parked_car_stands_still_in_odom(self):
        truth = START + NORTH @ (*PARKED, 0.7)
        for index in range(30, 64):
            (car,) = self.scenes[index].cars
            place, turn, speed = car.pose.pose.position, car.pose.pose.orientation, car.twist.twist
            error = np.array([place.x, place.y, place.z]) - truth
            covariance = car.pose.covariance.reshape(6, 6)[:3, :3]

            assert (self.scenes[index].frame_3d, car.has_3d) == ("odom", True)
            assert np.linalg.norm(error) < 0.2 * (PARKED[0] - SPEED * index / FPS)
            assert error @ np.linalg.solve(covariance, error) < 11.3  # 99% of a chi-square.
            assert covariance[1, 1] > 4 * covariance[0, 0]  # Range is less sure than bearing.
            assert 2 * math.atan2(turn.z, turn.w) == pytest.approx(math.pi / 2, abs=0.15)
            assert math.hypot(speed.linear.x, speed.linear.y) < SPEED / 3
            assert (car.size.x, car.size.y) == pytest.approx((4.6, 1.8), rel=0.15)

    def test_the_lens_and_the_mount_are_read_as_the_library_would_be_given_them(self):
        calibration, pipeline = replace(CALIBRATION, lens=BARREL), Pipeline()
        # The first image can't know to wait for tf's first transform, which may come in time.
        first = calibration if self.scenes[0].frame_3d else None
        found = [Detection(self.parked[0])]
        pipeline.process(Frame(self.frames[0].image, 0, None, first, detections=found))
        for frame, box, scene in list(zip(self.frames, self.parked, self.scenes, strict=True))[1:]:
            given = Frame(frame.image, frame.stamp, None, calibration, detections=[Detection(box)])
            x, y, z = pipeline.process(given).cars[0].pose.position
            place = scene.cars[0].pose.pose.position

            expected = START + NORTH @ (x + SPEED * frame.stamp, y, z)
            assert [place.x, place.y, place.z] == pytest.approx(list(expected), abs=0.05), (
                frame.stamp
            )

    def test_frames_between_a_slower_detectors_are_read_too(self):
        self.camera.restart()
        self.camera.after = lambda _, time: self.localise(time)
        for first in range(0, 12, 3):
            headers = []
            for frame in self.frames[first:][:3]:
                headers.append(self.camera.publish(frame.image, frame.stamp))
                self.probe.pause(0.03)
            self.detect(headers[-1], (first + 2) / FPS)
            assert self.probe.wait_for(lambda h=headers: under(h[-1], self.probe.scenes), 10)

        assert all(under(header, self.probe.scenes)[0].cars for header in headers)

    def test_without_the_stacks_detections_nothing_is_called_clear(self):
        self.camera.restart()
        self.camera.after = lambda _, time: self.localise(time)

        assert self.camera.send(self.frames[0].image, 0, seconds=0.8) is None
        assert "/robot/objects" in self.probe.fresh_health()["message"]

    def test_without_tf_the_2d_results_go_on_and_diagnostics_say_why(self):
        self.camera.restart()
        self.camera.after = self.detect

        scene = self.camera.send(self.frames[0].image, 0)

        assert (scene.frame_3d, [car.has_3d for car in scene.cars]) == ("", [False])
        assert "no tf from base_link to odom" in self.probe.fresh_health()["3D"]
