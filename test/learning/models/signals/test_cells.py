import pytest

torch = pytest.importorskip("torch")

from carfluent_ros.learning.models.signals.cells import INNER_X, INNER_Y, assign_sides

LEFT_BOX = [0.05, 0.4, 0.2, 0.5]
RIGHT_BOX = [0.8, 0.4, 0.95, 0.5]
LAMP_BOXES = torch.tensor([[RIGHT_BOX, LEFT_BOX, LEFT_BOX, RIGHT_BOX]])


def get_image_halves(lamp_visible, facing):
    """Return, for the car's left and right side, the image halves that hold its cells."""
    sides = assign_sides(LAMP_BOXES, torch.tensor([lamp_visible]).float(), torch.tensor([facing]))
    return [{"left" if x < 0.5 else "right" for x in INNER_X[mask > 0]} for mask in sides[0]]


@pytest.mark.parametrize(
    ("lamp_visible", "facing", "expected"),
    [
        ((0, 0, 1, 1), (0.0, 1.0), [{"left"}, {"right"}]),
        ((1, 1, 0, 0), (1.0, 0.0), [{"right"}, {"left"}]),
        ((0, 0, 1, 0), (1.0, 0.0), [{"left"}, set()]),
        ((0, 0, 0, 0), (0.9, 0.0), [{"left"}, {"right"}]),
        ((0, 0, 0, 0), (0.0, 0.9), [{"right"}, {"left"}]),
        ((0, 0, 0, 0), (0.8, 0.0), [set(), set()]),
    ],
)
def test_visible_lamps_define_the_sides_and_otherwise_the_view(lamp_visible, facing, expected):
    assert get_image_halves(lamp_visible, facing) == expected


def test_a_cell_near_both_lamps_belongs_to_the_nearer_one():
    lamp_boxes = torch.tensor([[0.3, 0.4, 0.48, 0.5], [0.52, 0.4, 0.7, 0.5]]).repeat(1, 2, 1)

    left, right = assign_sides(lamp_boxes, torch.tensor([[0.0, 0, 1, 1]]), torch.zeros(1, 2))[0]

    is_near = ((INNER_X - 0.5).abs() < 0.1) & ((INNER_Y - 0.45).abs() < 0.1)
    assert torch.equal(left[is_near] > 0, INNER_X[is_near] < 0.5)
    assert torch.equal(right[is_near] > 0, INNER_X[is_near] > 0.5)
