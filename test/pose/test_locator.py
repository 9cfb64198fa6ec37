"""Poses and zones, from boxes that are projected from a known world."""

import math
from dataclasses import replace

import numpy as np
import pytest
from drives import contains
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from carfluent_ros.geometry.calibration import FORWARD_ROTATION, Calibration
from carfluent_ros.geometry.lens import Lens
from carfluent_ros.messages.zone_cloud import sample_zone_points
from carfluent_ros.pose.locator import Locator
from carfluent_ros.pose.motion import turn
from carfluent_ros.pose.shapes import HULLS, SIZES, TYPE_INDEX
from carfluent_ros.scene import Car, Frame, Odometry, PartState, Scene
from carfluent_ros.settings import Settings
from carfluent_ros.vocabulary import (
    DOORS,
    PARTS,
    Blinker,
    CarType,
    Fluent,
    ImageState,
    Part,
    Status,
    View,
    get_view,
)

SIZE, SEDAN, DOOR = (1280, 720), TYPE_INDEX[CarType.SEDAN], Part.DOOR_FRONT_LEFT
PINHOLE = Lens(SIZE, (900.0, 900.0), (640.0, 360.0))
BARREL = replace(PINHOLE, distortion=(-0.3, 0.1, 0.0, 0.0))
FISHEYE = replace(PINHOLE, focal=(450.0, 450.0), distortion=(0.0,) * 4, fisheye=True)
AHEAD, SETTINGS = Calibration.level(PINHOLE, 1.5), Settings()
IMAGE = np.broadcast_to(np.uint8(0), (*SIZE[::-1], 3))


def car_at(place, heading=0.0, calibration=AHEAD, *, door=DOOR, status=Status.CLOSED):
    hull = HULLS[SEDAN] * SIZES[SEDAN]
    hull[:, :2] = hull[:, :2] @ turn(heading).T + place
    pixels = calibration.project(hull)
    box = np.clip([np.nanmin(pixels, axis=0), np.nanmax(pixels, axis=0)], 0, SIZE).ravel()
    x, y = calibration.position[:2] - place
    view = get_view(math.degrees(math.atan2(y, x) - heading))
    parts = dict.fromkeys(PARTS, PartState()) | {door: PartState(status)}
    return Car(1, tuple(box), 1.0, view, CarType.SEDAN, True, parts, Blinker.OFF, 1.0, {})


class Watcher:
    def __init__(self, calibration=AHEAD, odometry=None, settings=SETTINGS):
        self.calibration, self.odometry, self.settings = calibration, odometry, settings
        self.locator, self.stamp = Locator(), 0.0

    def see(self, *cars, state=ImageState.OK):
        self.stamp += 0.1
        frame = Frame(IMAGE, self.stamp, self.odometry, self.calibration)
        return self.locator.locate(Scene(self.stamp, state, cars), frame, self.settings)


@given(
    st.sampled_from([PINHOLE, BARREL, FISHEYE]),
    st.floats(-180, 180),
    st.floats(-5, 12),
    st.floats(12, 50),
    st.floats(-0.35, 0.35),
    st.sampled_from([0, 90, 180, -90]),
)
def test_a_car_is_found_where_it_stands_through_any_lens_and_mount(
    lens, yaw, pitch, distance, bearing, degrees
):
    aim = Rotation.from_euler("ZY", [yaw, pitch], degrees=True).as_matrix()
    calibration = Calibration(lens, aim @ FORWARD_ROTATION, np.array([1.5, 0.3, 1.8]))
    place = (1.5, 0.3) + turn(math.radians(yaw) + bearing) @ (distance, 0)
    heading = math.radians(degrees)

    pose = Watcher(calibration).see(car_at(place, heading, calibration)).cars[0].pose

    assert np.hypot(*(pose.position[:2] - place)) < 0.05 * distance
    assert math.cos(pose.heading - heading) > math.cos(0.3)
    assert pose.size == pytest.approx(SIZES[SEDAN], rel=0.05)


@given(
    st.lists(st.floats(0, 720), min_size=4, max_size=4),
    st.sampled_from(View),
    st.sampled_from(CarType),
    st.sampled_from([PINHOLE, BARREL, FISHEYE]),
)
def test_any_box_gets_a_finite_pose_and_a_bounded_zone(corners, view, kind, lens):
    (x1, x2), (y1, y2) = sorted(corners[:2]), sorted(corners[2:])
    car = replace(car_at((9, 0), status=Status.OPEN), box=(x1, y1, x2, y2), view=view, type=kind)
    watcher = Watcher(Calibration.level(lens))

    scene = [watcher.see(car) for _ in range(3)][-1]

    pose = scene.cars[0].pose
    assert all(np.isfinite(value).all() for value in vars(pose).values())
    assert min(pose.size) > 0
    for covariance in (pose.covariance, pose.velocity_covariance):
        assert np.linalg.eigvalsh(covariance).min() > 0
    assert 0 < len(sample_zone_points(scene.zones)) < 10_000


@pytest.mark.parametrize("odometry", [None, Odometry(10.0, 0.0)])
def test_the_velocity_is_the_one_that_we_see(odometry):
    watcher, velocity = Watcher(odometry=odometry), np.array([-4, 0.8])
    for step in range(25):
        scene = watcher.see(car_at((30, -3) + velocity * step / 10))

    assert scene.cars[0].pose.velocity == pytest.approx(velocity, abs=0.25)


@given(st.sampled_from(DOORS), st.sampled_from([0, math.pi / 2, math.pi]), st.floats(10, 40))
def test_a_zone_holds_its_doors_sweep_and_not_the_other_side(door, heading, distance):
    place, left = np.array([distance, -2]), 1 if "left" in door else -1
    (zone,) = Watcher().see(car_at(place, heading, door=door, status=Status.OPEN)).zones
    hinge = np.array([0.95 if "front" in door else -0.15, left * 0.9])

    for angle in np.radians([0, 30, 70]):
        tip = hinge + 1.1 * np.array([-math.cos(angle), left * math.sin(angle)])
        assert contains(zone.outline, place + turn(heading) @ tip)
    if heading != math.pi / 2:
        assert not contains(zone.outline, place + turn(heading) @ (tip * (1, -1)))


def test_a_zone_grows_with_doubt_and_its_points_fill_it_at_door_height():
    near, far = (Watcher().see(car_at((x, -3), status=Status.OPEN)).zones for x in (10, 35))
    points = sample_zone_points(near)

    assert len(sample_zone_points(far)) > 2 * len(points)
    assert set(points[:, 2]) == {0.5, 1.0}
    middle = np.mean(near[0].outline, axis=0)
    assert np.hypot(*(points[:, :2] - middle).T).min() < 0.08
    assert all(contains(near[0].outline, middle + 0.85 * (each - middle)) for each in points[:, :2])


def test_a_door_has_its_zone_from_its_event_until_it_is_seen_shut():
    watcher, unsure = Watcher(), car_at((15, -3), status=Status.UNKNOWN)

    assert watcher.see(unsure).zones == ()
    assert watcher.see(replace(unsure, fluents={Fluent.DOOR_FRONT_LEFT_OPENING: 0.9})).zones
    assert watcher.see(unsure).zones
    assert watcher.see(car_at((15, -3))).zones == ()


def lifetime(watcher, *cars):
    return next(step / 10 for step in range(1, 999) if not watcher.see(*cars).zones)


@pytest.mark.parametrize(
    ("place", "odometry", "seconds"),
    [
        ((15, -3), None, SETTINGS.zone_timeout),
        ((4.5, -3), None, SETTINGS.zone_timeout),
        ((15, -3), Odometry(0.0, 0.0), SETTINGS.zone_timeout),
        ((4.5, -3), Odometry(0.0, 0.0), SETTINGS.zone_memory),
    ],
)
def test_a_lost_cars_zone_lasts_longer_only_if_held_out_of_view(place, odometry, seconds):
    watcher = Watcher(odometry=odometry)
    watcher.see(car_at(place, status=Status.OPEN))

    assert lifetime(watcher) == pytest.approx(seconds, abs=0.15)


def test_a_zone_lasts_behind_a_passing_car():
    watcher = Watcher(odometry=Odometry(0.0, 0.0))
    watcher.see(car_at((20, -3), status=Status.OPEN))

    assert (
        lifetime(watcher, replace(car_at((10, -1), math.pi / 2), id=2)) > SETTINGS.zone_timeout + 1
    )


def test_we_dont_wait_for_ever_before_a_car_too_near_to_see_whole():
    watcher = Watcher(odometry=Odometry(0.0, 0.0))
    watcher.see(car_at((4.5, -2.5), status=Status.OPEN))

    assert 1 < lifetime(watcher, car_at((4.5, -2.5))) < SETTINGS.zone_timeout + 0.25


@given(st.floats(3, 12), st.floats(-0.5, 0.5))
def test_odometry_holds_a_zone_in_place_on_any_arc(speed, yaw_rate):
    watcher = Watcher(odometry=Odometry(speed, yaw_rate))
    (first,) = watcher.see(car_at((9, -3), status=Status.OPEN)).zones
    (last,) = [watcher.see() for _ in range(19)][-1].zones

    angle = 1.9 * yaw_rate
    driven = turn(angle / 2) @ (1.9 * speed * np.sinc(angle / math.tau), 0)
    assert last.outline @ turn(angle).T + driven == pytest.approx(np.array(first.outline), abs=0.02)


def test_blindness_is_no_empty_list_and_loses_no_zone():
    watcher = Watcher()
    watcher.see(car_at((15, -3), status=Status.OPEN))

    assert watcher.see(state=ImageState.DARK).zones is None
    assert len(watcher.see().zones) == 1
    watcher.calibration = None
    assert watcher.see().zones is None


def middle(scene):
    (zone,) = scene.zones
    return np.mean(zone.outline, axis=0)


@pytest.mark.parametrize("speed", [2, 8])
def test_the_zone_of_a_cut_off_car_that_drives_with_us_stays_with_it(speed):
    watcher = Watcher(odometry=Odometry(speed, 0.0))

    places = [middle(watcher.see(car_at((4.5, -2.5), status=Status.OPEN))) for _ in range(30)]

    assert np.abs(places - places[0]).max() < 2.5


def test_a_car_whose_view_is_forgotten_keeps_its_nose_and_its_zones_side():
    watcher = Watcher()
    before = watcher.see(car_at((15, 3), math.pi, status=Status.OPEN))

    after = watcher.see(replace(car_at((15, 3), math.pi, status=Status.UNKNOWN), view=View.UNKNOWN))

    assert math.cos(after.cars[0].pose.heading) < -0.9
    assert middle(after) == pytest.approx(middle(before), abs=0.1)


def test_a_gap_in_the_odometry_shifts_no_zone():
    watcher = Watcher(odometry=Odometry(5.0, 0.0))
    first = watcher.see(car_at((9, -3), status=Status.OPEN))
    for step in range(15):
        watcher.odometry = None if 3 < step < 12 else Odometry(5.0, 0.0)
        last = watcher.see()

    assert middle(last) == pytest.approx(middle(first) - (7.5, 0))


def test_a_door_that_is_seen_shut_under_a_new_id_loses_its_zone():
    watcher = Watcher(odometry=Odometry(0.0, 0.0))
    watcher.see(car_at((15, 3), status=Status.OPEN))

    assert watcher.see(replace(car_at((22, 3)), id=2)).zones
    assert watcher.see(replace(car_at((15, 3)), id=3)).zones == ()


def test_a_door_behind_its_own_car_is_not_in_view():
    watcher = Watcher(odometry=Odometry(0.0, 0.0))
    watcher.see(car_at((15, 0), -math.pi / 2, status=Status.OPEN))

    assert lifetime(watcher, car_at((15, 0), -math.pi / 2, status=Status.OCCLUDED)) > 20
