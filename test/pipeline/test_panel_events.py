"""Panel events from the whole pipeline, on excerpts and edits of the sample clip."""

import cv2
import numpy as np
import pytest
from builders import sample_frames, texture

from carfluent_ros.scene import Frame
from carfluent_ros.vocabulary import PANEL_FLUENTS, PANELS, Part

IMAGES = [frame.image for frame in sample_frames()]
CLIP_DURATION_S = 6
OPENING_START_S = 3.0
OPENING_END_S = 4.2


def process_images(pipeline, images, fps=15):
    """Return the parked car in each frame that has it, and each panel start with its stamp."""
    scenes = [pipeline.process(Frame(image, index / fps)) for index, image in enumerate(images)]
    parked = [max(scene.cars, key=lambda car: car.box[0]) for scene in scenes if scene.cars]
    starts = [
        (scene.stamp, event)
        for scene in scenes
        for event in scene.events
        if event.fluent in PANEL_FLUENTS and event.phase == "start"
    ]
    return parked, starts


@pytest.mark.parametrize("frame_step", [1, 2])
def test_opening_is_reported_while_the_door_moves_and_ends_open(pipeline, frame_step):
    parked, ((stamp, event),) = process_images(pipeline, IMAGES[::frame_step], 15 / frame_step)

    assert event.fluent == "door_front_left_opening"
    assert OPENING_START_S < stamp < OPENING_END_S
    assert event.onset == pytest.approx(OPENING_START_S, abs=0.2 + 0.1 * frame_step + 0.01)
    doors = [car.parts[Part.DOOR_FRONT_LEFT] for car in parked]
    assert "opening" in {door.motion for door in doors}
    assert (doors[-1].status, doors[-1].motion, parked[-1].fluents) == ("open", "still", {})


def test_closing_is_reported_before_the_door_is_closed(pipeline):
    _, ((stamp, event),) = process_images(pipeline, IMAGES[::-1])

    assert event.fluent == "door_front_left_closing"
    assert CLIP_DURATION_S - OPENING_END_S < stamp < CLIP_DURATION_S - OPENING_START_S


def test_door_that_is_open_in_the_first_frame_has_a_status_and_no_event(pipeline):
    parked, starts = process_images(pipeline, IMAGES[66:])

    assert starts == []
    assert {car.parts[Part.DOOR_FRONT_LEFT].status for car in parked[7:]} == {"open"}


@pytest.mark.parametrize(
    "clip", [IMAGES[:44], IMAGES[66:] + IMAGES[:66:-1]], ids=["closed", "open"]
)
@pytest.mark.parametrize("brightness_divisor", [1, 4])
def test_crossing_pedestrian_causes_no_event(pipeline, clip, brightness_divisor):
    coat = texture(np.random.default_rng(0), 26, 95) // brightness_divisor
    images = [image.copy() for image in clip]
    for index, image in enumerate(images):
        x = 470 + 5 * index
        image[262:357, x : x + 26] = coat
        cv2.circle(image, (x + 13, 254), 8, (120, 140, 190), cv2.FILLED)

    assert process_images(pipeline, images)[1] == []


def test_change_of_view_causes_no_event(pipeline):
    """The parked car is flipped horizontally within its box from frame 20."""
    images = [image.copy() for image in IMAGES[:44]]
    for image in images[20:]:
        image[230:360, 520:710] = image[230:360, 520:710][:, ::-1]

    parked, starts = process_images(pipeline, images)

    assert starts == []
    assert "open" not in {car.parts[panel].status for car in parked for panel in PANELS}
