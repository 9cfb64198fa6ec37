import pytest

torch = pytest.importorskip("torch")

from carfluent_ros.learning.models.panels.part_status import (
    classify_part_statuses,
    get_open_hood_trunk_mask,
    select_part_boxes,
)
from carfluent_ros.vocabulary import PANELS, PARTS, Part, Status

DOOR = Part.DOOR_FRONT_LEFT
LAMP = Part.TAILLIGHT_LEFT


def classify(part, probabilities, *, photo=False, readable=True, parse_count=5, confirmed=True):
    """Return the status of `part`, given its inactive, active and occluded `probabilities`."""
    part_probabilities = torch.tensor(probabilities).expand(1, len(PARTS), 3)
    is_photo = torch.full((1, 1), float(photo))
    indices = classify_part_statuses(
        part_probabilities,
        is_readable=torch.full((1, 1), float(readable)),
        is_photo=is_photo,
        parse_count=torch.full((1, 1), 1.0 if photo else parse_count),
        confirmed_open=torch.full((1, len(PANELS)), float(confirmed and not photo)),
        open_hood_trunk=get_open_hood_trunk_mask(part_probabilities, is_photo),
    )
    return tuple(Status)[int(indices[0, PARTS.index(part)])]


@pytest.mark.parametrize(
    ("probabilities", "door_status", "lamp_status"),
    [
        ((0.71, 0.29, 0.0), "closed", "off"),
        ((0.29, 0.71, 0.0), "open", "on"),
        ((0.29, 0.0, 0.71), "occluded", "occluded"),
        ((0.69, 0.31, 0.0), "unknown", "unknown"),
    ],
)
def test_video_status_needs_a_probability_of_0_7(probabilities, door_status, lamp_status):
    assert classify(DOOR, probabilities) == door_status
    assert classify(LAMP, probabilities) == lamp_status


def test_first_parse_of_a_video_gives_no_status():
    assert classify(DOOR, (1.0, 0.0, 0.0), parse_count=1) == "unknown"
    assert classify(DOOR, (1.0, 0.0, 0.0), parse_count=2) == "closed"


def test_only_an_open_panel_needs_confirmation():
    assert classify(DOOR, (0.0, 1.0, 0.0), confirmed=False) == "unknown"
    assert classify(DOOR, (1.0, 0.0, 0.0), confirmed=False) == "closed"
    assert classify(LAMP, (0.0, 1.0, 0.0), confirmed=False) == "on"


@pytest.mark.parametrize(
    ("probabilities", "expected"),
    [((0.3, 0.41, 0.29), "open"), ((0.45, 0.42, 0.13), "closed"), ((0.39, 0.3, 0.31), "unknown")],
)
def test_photo_status_is_the_most_probable_from_0_4(probabilities, expected):
    assert classify(DOOR, probabilities, photo=True) == expected


@pytest.mark.parametrize("part", [Part.HOOD, Part.TRUNK])
def test_hood_and_trunk_in_a_photo_are_open_from_one_third(part):
    assert classify(part, (0.66, 0.34, 0.0), photo=True) == "open"
    assert classify(part, (0.67, 0.33, 0.0), photo=True) == "closed"
    assert classify(part, (0.66, 0.34, 0.0)) == "unknown"
    assert classify(DOOR, (0.66, 0.34, 0.0), photo=True) == "closed"


@pytest.mark.parametrize("photo", [False, True])
@pytest.mark.parametrize("probabilities", [(1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)])
def test_unreadable_car_has_no_status(photo, probabilities):
    assert classify(Part.HOOD, probabilities, photo=photo, readable=False) == "unknown"


def test_open_hood_of_a_photo_takes_its_open_box():
    path_boxes = torch.tensor([10.0, 8, 20, 16]).expand(1, len(PARTS), 4)
    status_boxes = torch.tensor([[1.0, 1, 2, 2], [0, 0, 40, 8]]).expand(1, len(PARTS), 2, 4)

    boxes = select_part_boxes(path_boxes, status_boxes, torch.eye(len(PARTS))[:1])

    assert boxes[0].tolist() == [[0, 0, 1, 0.25]] + [[0.25, 0.25, 0.5, 0.5]] * 9
