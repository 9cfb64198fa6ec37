import numpy as np

from carfluent_ros.scene import Car, PartState, Scene
from carfluent_ros.viz.overlay import draw
from carfluent_ros.vocabulary import Blinker, CarType, Fluent, ImageState, Part, Status, View

BLANK = np.zeros((300, 400, 3), np.uint8)


def picture(status, fluents=()):
    parts = {Part.HOOD: PartState(status, 0.5, (120, 150, 280, 220))}
    car = Car(
        1,
        (100, 100, 300, 250),
        1,
        View.BACK,
        CarType.SUV,
        True,
        parts,
        Blinker.OFF,
        1,
        dict.fromkeys(fluents, 1),
    )
    return draw(BLANK, Scene(0, ImageState.OK, (car,)))


def test_closed_parts_are_solid_and_open_ones_dashed():
    closed, opened = (
        picture(status)[150, 120:280].any(axis=1).mean() for status in (Status.CLOSED, Status.OPEN)
    )

    assert closed == 1
    assert 0.4 < opened < 0.85
    assert not BLANK.any()


def test_an_active_fluent_is_named_above_its_car():
    above = np.s_[60:80, 100:200]

    assert not picture(Status.CLOSED)[above].any()
    assert picture(Status.CLOSED, [Fluent.BLINKER_LEFT])[above].any()
