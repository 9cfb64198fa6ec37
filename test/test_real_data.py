"""The shipped models on real clips and photos, where those are at hand."""

import csv

import pytest
from builders import DEV, needs_dev

from carfluent_ros.evaluation.events import Span, match_events
from carfluent_ros.imaging.images import read_image
from carfluent_ros.io.video import open_recording
from carfluent_ros.playback import Playback
from carfluent_ros.scene import get_image_box
from carfluent_ros.vocabulary import DOORS, HOOD_AND_TRUNK, Fluent

pytestmark = needs_dev


def scenes(pipeline, clip):
    return [step.scene for step in Playback(pipeline, open_recording(DEV / "clips" / clip))]


@pytest.mark.parametrize(
    ("clip", "box", "side", "signalling", "changing"),
    [
        ("night_driving-2", (545, 502, 637, 583), "left", (0, 5.47), (1.67, 6.67)),
        ("night_driving-1", (631, 510, 733, 586), "right", (1.33, 8.67), (2, 7)),
    ],
)
def test_a_blinker_at_night_and_its_lane_change_are_found_once_on_their_car(
    pipeline, clip, box, side, signalling, changing
):
    labels = [
        Span(Fluent(f"blinker_{side}"), *signalling, 22, box),
        Span(Fluent(f"lane_change_{side}"), *changing, 22, box),
    ]

    tally = match_events(labels, scenes(pipeline, f"liu7388-lane-change/{clip}.mp4"))

    assert (tally.missed, tally.false) == ([], [])
    assert tally.delays[0] < 1.5


@pytest.mark.parametrize("clip", ["solidWhiteRight", "test_video", "test_small2"])
def test_a_sunny_motorway_has_cars_and_no_event(pipeline, clip):
    seen = scenes(pipeline, f"udacity-highway/{clip}.mp4")

    assert sum(bool(scene.cars) for scene in seen) > len(seen) / 2
    fluents = [event.fluent for scene in seen for event in scene.events if event.phase == "start"]
    if (clip, fluents) == ("solidWhiteRight", ["brake"]):
        pytest.xfail(
            "on some processors a red car in the sun passes for braking: see docs/results.md"
        )
    assert fluents == []


def share_with_an_open_door(pipeline, folder, wanted=lambda row: True):
    with (DEV / folder / "labels.csv").open() as file:
        photos = [
            read_image(DEV / folder / row["file"]) for row in csv.DictReader(file) if wanted(row)
        ]
    cars = [pipeline.parse_photo(photo, cars=[get_image_box(photo)]).cars[0] for photo in photos]
    return sum(any(car.parts[door].status == "open" for door in DOORS) for car in cars) / len(cars)


def test_open_doors_are_found_in_photos_and_shut_ones_are_not(pipeline):
    def hinged(row):
        return "door" in row["open_parts"] and not row["mechanism"]

    assert share_with_an_open_door(pipeline, "stanford-open", hinged) >= 0.85
    assert share_with_an_open_door(pipeline, "stanford-closed") <= 0.02


def test_a_hood_or_trunk_that_may_well_be_open_is_reported_with_its_box(pipeline):
    photos = map(read_image, sorted((DEV / "stanford-open/images").iterdir()))
    cars = [pipeline.parse_photo(photo, cars=[get_image_box(photo)]).cars[0] for photo in photos]

    doubtful = [
        car.parts[lid]
        for car in cars
        for lid in HOOD_AND_TRUNK
        if 0.35 < car.parts[lid].p_open < 0.5
    ]

    assert doubtful
    assert all(part.status == "open" and part.box[2] - part.box[0] > 5 for part in doubtful)
