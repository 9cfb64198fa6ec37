"""What a frame may bring besides its image: calibration, a mask and the caller's detections."""

import json
from dataclasses import replace

import numpy as np
import pytest
from builders import SAMPLE_STARTS, sample_frames
from drives import DOOR_MOVES_AT, DOOR_TIP, PARKED, SPEED, contains, drive

from carfluent_ros.errors import InputError
from carfluent_ros.io.results import scene_line
from carfluent_ros.mask import BodyMask
from carfluent_ros.scene import Detection
from carfluent_ros.settings import Settings
from carfluent_ros.system.timer import StageName
from carfluent_ros.vocabulary import CarType

FRAMES = sample_frames()


def starts(scenes):
    return [each.fluent for scene in scenes for each in scene.events if each.phase == "start"]


def test_the_zone_holds_the_real_door_from_its_opening_until_we_are_past(pipeline):
    scenes = [pipeline.process(frame) for frame in drive("door")]

    assert all(scene.zones == () for scene in scenes if scene.stamp <= DOOR_MOVES_AT)
    for scene in (each for each in scenes if each.stamp > DOOR_MOVES_AT + 0.7):
        assert contains(scene.zones[0].outline, DOOR_TIP - (SPEED * scene.stamp, 0))
    line = json.loads(json.dumps(scene_line(scenes[60], 60)))
    parked = min(line["cars"], key=lambda car: car["pose"]["position"][1])
    assert parked["pose"]["position"][:2] == pytest.approx(PARKED - (20, 0), rel=0.15)
    assert line["door_zones"][0]["car"] == parked["id"]


def test_an_open_door_never_reads_as_clear_when_the_camera_sees_again(pipeline):
    black, *frames = drive("door")[62:75]
    pipeline.process(replace(black, image=np.zeros_like(black.image)))

    zones = [pipeline.process(frame).zones for frame in frames]

    assert () not in zones
    assert zones[-1]


def masked(columns, rows=slice(None)):
    hidden = np.zeros((54, 96), bool)
    hidden[rows, columns] = True
    mask = BodyMask(hidden)
    return [replace(frame, mask=mask) for frame in FRAMES]


def test_a_car_on_our_bodywork_is_no_car_and_the_callers_image_stays(pipeline):
    frames, before = masked(slice(53)), FRAMES[0].image.copy()

    scenes = [pipeline.process(frame) for frame in frames]

    assert starts(scenes) == ["door_front_left_opening"]
    assert all(car.box[0] > 480 for scene in scenes for car in scene.cars)
    assert np.array_equal(frames[0].image, before)


def test_a_lamp_behind_our_bodywork_is_not_taken_for_off(pipeline):
    scenes = [pipeline.process(frame) for frame in masked(slice(41))]
    ahead = [car for scene in scenes for car in scene.cars if car.box[0] < 480]

    assert len(ahead) > 45
    assert {car.blinker for car in ahead} == {"unknown"}
    assert {car.parts["taillight_left"].status for car in ahead} <= {"unknown", "occluded"}


def test_a_mask_that_hides_everything_is_refused():
    with pytest.raises(InputError, match="white"):
        BodyMask(np.ones((4, 4), bool))


@pytest.mark.parametrize(("every", "stable_ids"), [(1, True), (4, True), (1, False)])
def test_supplied_detections_give_the_same_events_without_our_detector(pipeline, every, stable_ids):
    ours, scenes = [pipeline.process(frame).cars for frame in FRAMES], []
    pipeline.reset()
    for index, (frame, cars) in enumerate(zip(FRAMES, ours, strict=True)):
        order = cars if stable_ids or index % 2 else cars[::-1]
        found = [Detection(car.box, 0.4, id=f"car-{rank}") for rank, car in enumerate(order)]
        given = None if index % every else found
        scenes.append(pipeline.process(replace(frame, detections=given, detect=False)))
        assert StageName.DETECT not in pipeline.timer.seconds

    assert starts(scenes) == SAMPLE_STARTS
    assert len({car.id for scene in scenes for car in scene.cars}) == 2
    kept = [car.source_id for car in sorted(scenes[-1].cars, key=lambda car: car.box)]
    assert kept == [each.id for each in sorted(found, key=lambda each: each.box)]


def test_odd_detections_are_passed_over_or_refused(pipeline):
    odd = [(-50, -50, -10, -10), (10, 10, 10, 90), (90, 90, 10, 10)]
    bus = Detection((-1e6, 100, 300, 400), type=CarType.BUS)
    crowd = [Detection((x / 9, 0, x / 9 + 9, 9)) for x in range(5000)]

    (car,) = pipeline.process(replace(FRAMES[0], detections=[*map(Detection, odd), bus])).cars

    assert (car.type, car.box) == ("bus", (0, 100, 300, 400))
    assert len(pipeline.process(replace(FRAMES[1], detections=crowd)).cars) <= 100
    with pytest.raises(InputError, match="finite"):
        pipeline.process(replace(FRAMES[2], detections=[Detection((0, 0, np.nan, 9))]))


def test_one_cameras_bad_frame_need_not_cost_the_others(pipeline):
    frames, refused = {"bad": replace(FRAMES[0], stamp=np.nan), "good": FRAMES[0]}, []

    scenes = pipeline.process_together(frames, lambda name, _: refused.append(name))

    assert (list(scenes), refused) == (["good"], ["bad"])


def test_thresholds_change_under_running_tracks(pipeline):
    before = [pipeline.process(frame) for frame in FRAMES[:6]][-1].cars
    try:
        pipeline.retune(Settings(min_height=500))
        after = pipeline.process(FRAMES[6]).cars
        with pytest.raises(InputError, match="threads"):
            pipeline.retune(Settings(threads=5))
    finally:
        pipeline.retune(Settings())

    assert [(car.id, True, False) for car in before] == [
        (new.id, old.readable, new.readable) for old, new in zip(before, after, strict=True)
    ]
