"""The node and the example planner, on rendered drives past a parked car."""

import unittest

import launch_testing
import numpy as np
import pytest
from carfluent_ros.msg import CarFluentArray, PartState
from drives import DOOR_MOVES_AT, DOOR_TIP, FPS, SPEED, contains, drive
from geometry_msgs.msg import TwistStamped
from launch_ros.actions import Node
from probe import Probe, real_launch_file
from sensor_msgs.msg import PointCloud2
from vehicle import Camera, points, under
from vision_msgs.msg import Detection2DArray
from visualization_msgs.msg import Marker, MarkerArray

COMFORTABLE_M_S2, OUR_NOSE_M = 3.0, 2.0


@pytest.mark.launch_test
def generate_test_description():
    planner = Node(package="carfluent_ros", executable="example_planner_node")
    return real_launch_file(planner, odometry_topic="/odom", parameters={"camera_timeout": 4})


def on_screen(arrays):
    """What RViz would show after each of these."""
    shown = {}
    for array in arrays:
        assert len({(each.ns, each.id) for each in array.markers}) == len(array.markers)
        for marker in array.markers:
            if marker.action == Marker.DELETE:
                shown.pop((marker.ns, marker.id), None)
            else:
                shown[marker.ns, marker.id] = marker
        yield dict(shown)


class TestDrives(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        probe = cls.probe = Probe()
        cls.addClassCleanup(probe.close)
        cls.clouds = probe.listen(PointCloud2, "/carfluent/front/door_zones")
        cls.detections = probe.listen(Detection2DArray, "/carfluent/front/detections")
        cls.markers = probe.listen(MarkerArray, "/carfluent/markers")
        cls.commands = probe.listen(TwistStamped, "/example_planner/cmd_vel")
        cls.camera = Camera(probe)
        cls.camera.calibrate()
        cls.camera.add_odometry("/odom")
        cls.camera.connect(
            lambda scene: (
                scene.frame_3d == "base_link"
                and cls.clouds
                and cls.detections
                and cls.markers
                and any(command.twist.linear.x for command in cls.commands)
            )
        )
        cls.markers.clear()
        cls.door = cls.camera.play(drive("door"))
        cls.door_screens = list(on_screen(cls.markers))[-len(cls.door) :]

    def speeds(self, scenes):
        """The planner's, after each frame. It takes only the newest, so it may miss one."""
        speeds = [SPEED]
        for scene in scenes:
            answers = under(scene.header, self.commands)
            speeds.append(answers[0].twist.linear.x if answers else speeds[-1])
        assert sum(bool(under(scene.header, self.commands)) for scene in scenes) > len(scenes) / 2
        return np.array(speeds[1:])

    def test_the_planner_slows_in_time_for_an_opening_door(self):
        speeds = self.speeds(self.door)
        slowed_at = np.argmax(speeds < SPEED) / FPS
        room = DOOR_TIP[0] - SPEED * slowed_at - OUR_NOSE_M

        assert slowed_at > DOOR_MOVES_AT
        assert room > SPEED**2 / (2 * COMFORTABLE_M_S2)
        assert speeds[round((DOOR_TIP[0] - OUR_NOSE_M - 1) / SPEED * FPS)] == 0

    def test_it_keeps_its_speed_past_a_shut_car_and_a_blinker_that_points_away(self):
        scenes = self.camera.play(drive("shut"))

        assert any(car.blinker == car.BLINKER_LEFT for car in scenes[-1].cars)
        assert set(self.speeds(scenes[1:])) == {SPEED}  # The first may meet the last drive's cars.
        assert [[c.width for c in under(each.header, self.clouds)] for each in scenes] == [[0]] * 90

    def test_it_yields_to_a_car_that_blinks_towards_its_lane(self):
        speeds = self.speeds(self.camera.play(drive("merge")))

        assert (speeds[1:7] == SPEED).all()
        assert (speeds[-10:] == SPEED / 2).all()

    def test_a_blind_camera_publishes_no_zones_and_the_planner_stops(self):
        self.camera.restart()
        scene = self.camera.send(np.zeros((540, 960, 3), np.uint8), 0)
        self.probe.pause(1)

        assert scene.image_state == CarFluentArray.IMAGE_DARK
        assert not under(scene.header, self.clouds + self.detections)
        assert self.commands[-1].twist.linear.x == 0

    def test_the_zone_is_a_polygon_on_the_car_and_points_at_door_height(self):
        scene = self.door[60]
        (car,) = [car for car in scene.cars if car.door_zones]
        (cloud,) = under(scene.header, self.clouds)
        tip = DOOR_TIP - (SPEED * 4, 0)

        assert list(car.door_zone_parts) == [PartState.PART_DOOR_FRONT_LEFT]
        assert contains([(each.x, each.y) for each in car.door_zones[0].points], tip)
        assert cloud.header.frame_id == "base_link"
        assert np.linalg.norm(points(cloud) - (*tip, 1), axis=1).min() < 0.1
        assert points(cloud)[:, 2].min() == 0.5

    def test_the_zone_stays_in_place_after_its_car_is_lost(self):
        def extent(index):
            (cloud,) = under(self.door[index].header, self.clouds)
            world = points(cloud)[:, :2] + (SPEED * index / FPS, 0)
            return [*world.min(axis=0), *world.max(axis=0)]

        assert not any(car.door_zones for car in self.door[89].cars)
        assert extent(89) == pytest.approx(extent(72), abs=0.15)

    def test_detections_have_the_tracks_ids_and_boxes(self):
        scene = self.door[30]
        (found,) = under(scene.header, self.detections)

        assert [each.id for each in found.detections] == [str(car.track_id) for car in scene.cars]
        for each, car in zip(found.detections, scene.cars, strict=True):
            assert each.bbox.center.position.x - each.bbox.size_x / 2 == pytest.approx(car.box[0])
            assert each.results[0].hypothesis.class_id == "car"

    def test_markers_show_each_car_its_door_swinging_and_no_ghost(self):
        for scene, screen in zip(self.door, self.door_screens, strict=True):
            assert {number for ns, number in screen if ns == "front/body"} == {
                car.track_id for car in scene.cars
            }
        doors = [
            m for s in self.door_screens for m in s.values() if m.ns == "front/door_front_left"
        ]

        assert doors[0].pose.orientation.z > doors[15].pose.orientation.z + 0.3
        assert any(ns == "front/zone_door_front_left" for ns, _ in self.door_screens[-1])

    def test_arrows_flash_and_all_markers_go_with_the_camera(self):
        self.markers.clear()
        self.camera.play(drive("merge"))
        lit = [any(ns == "front/blinker_right" for ns, _ in s) for s in on_screen(self.markers)]

        assert set(lit[-15:]) == {True, False}
        assert self.probe.wait_for(lambda: not list(on_screen(self.markers))[-1], 10)


@launch_testing.post_shutdown_test()
class TestShutdown(unittest.TestCase):
    def test_both_exit_cleanly(self, proc_info):
        launch_testing.asserts.assertExitCodes(proc_info)
