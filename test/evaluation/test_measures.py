from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from carfluent_ros.detection.detections import Detections
from carfluent_ros.evaluation import measure
from carfluent_ros.evaluation.detection import Outcomes
from carfluent_ros.evaluation.events import Span, match_events
from carfluent_ros.evaluation.gate import Gate
from carfluent_ros.evaluation.images import ImageScores
from carfluent_ros.evaluation.measure import Measure
from carfluent_ros.evaluation.scores import Scores
from carfluent_ros.evaluation.take import Take
from carfluent_ros.io.coco import CROWD, Street
from carfluent_ros.io.labels import CarLabel, PartLabel
from carfluent_ros.scene import Car, Event, PartState, Scene
from carfluent_ros.vocabulary import Blinker, CarType, Fluent, ImageState, Part, Phase, Status, View


def square(x, side=50):
    return x, 0, x + side, side


def test_average_precision_of_a_case_worked_out_on_paper():
    labels = np.array([square(0), square(100), square(200), square(300, 20), square(400)], float)
    street = Street(Path(), labels, np.array([0, 0, 0, 0, CROWD]))
    # Ignored twice, then a hit, its duplicate and another hit; one of the three is never found.
    guesses = np.array([square(300, 20), square(400), square(0), square(2), square(100)], float)
    found = Detections(guesses, np.linspace(0.9, 0.5, 5), np.eye(5, 3))

    outcomes = Outcomes()
    outcomes.add(street, found, min_height=40)

    assert outcomes.measure().value == pytest.approx((1 + 2 / 3) / 3)


def test_wrong_sides_and_repeats_are_false_and_unlabelled_cars_are_not_judged():
    cars = tuple(SimpleNamespace(id=number, box=square(100 * number)) for number in (1, 2))
    left, right = Fluent.BLINKER_LEFT, Fluent.BLINKER_RIGHT
    scenes = [
        Scene(stamp, ImageState.OK, cars, (Event(car, fluent, Phase.START, 0, 1),))
        for stamp, (car, fluent) in enumerate([(1, right), (1, left), (1, left), (2, left)])
    ]

    tally = match_events([Span(left, 0.25, 3, 0, square(100))], scenes)

    assert (tally.delays, tally.missed) == ([0.75], [])
    assert [stamp for stamp, _ in tally.false] == [0, 2]
    assert [stamp for stamp, _ in tally.unjudged] == [3]


@given(st.integers(1, 200).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n))))
def test_intervals_are_scipys(counts):
    hits, total = counts
    wilson = stats.binomtest(hits, total).proportion_ci(method="wilson")
    ours, rate = measure.share(hits, total), measure.hourly(hits, 3600)

    assert (ours.low, ours.high) == pytest.approx(wilson, abs=1e-6)
    assert stats.poisson.cdf(hits, rate.high) == pytest.approx(0.025)
    if total >= 6:
        exact = stats.quantile_test(np.arange(total)).confidence_interval()
        middle = measure.median(range(total), "s")
        assert (middle.low, middle.high) == exact


def test_f1_and_the_mean_of_shares_worked_out_on_paper():
    assert measure.f1(3, 1, 2).value == pytest.approx(2 / 3)
    assert measure.f1(0, 0, 0).value is None
    assert measure.mean_share([1, 9, 0], [2, 10, 0]).value == pytest.approx(0.7)


def car(number, box):
    return Car(number, box, 1, View.BACK, CarType.SEDAN, True, {}, Blinker.OFF, 1, {})


def test_ignored_time_and_unlabelled_cars_are_neither_false_nor_car_hours():
    cars = car(1, square(100, 100)), car(2, square(300, 100))
    scenes = [
        Scene(
            stamp,
            ImageState.OK,
            cars,
            (Event(1, Fluent.BRAKE, Phase.START, stamp, 1),) * (stamp in (2, 7)),
        )
        for stamp in range(10)
    ]
    quiet, scores = Span(None, 0, 9, 0, cars[0].box), Scores()

    cases = scores.add(Take("a", scenes, [quiet], 1000, [replace(quiet, start=5)]))

    assert [(case.stamp, case.verdict) for case in cases] == [(2, "false"), (7, "unjudged")]
    assert scores.measures()["range.10-20m.false_per_car_hour"].value == 3600 / 5


def test_a_car_that_was_watched_for_a_while_is_judged_for_that_while():
    brake = (Event(1, Fluent.BRAKE, Phase.START, 0, 1),)
    scenes = [
        Scene(at, ImageState.OK, (car(1, square(0)),), brake * (at in (1, 6))) for at in range(8)
    ]

    cases = Scores().add(Take("a", scenes, [Span(None, 0, 3, 0, square(0))]))

    assert [case.verdict for case in cases] == ["false", "unjudged"]


@given(st.permutations([Span(Fluent.BRAKE, 1, 2), Span(Fluent.BRAKE, 2.5, 4), Span(None, 0, 9)]))
def test_the_order_of_the_labels_changes_nothing(spans):
    brake = (Event(1, Fluent.BRAKE, Phase.START, 0, 1),)

    def delays(*stamps):
        return match_events(
            spans, [Scene(at, ImageState.OK, (), brake) for at in stamps], early=0.15
        ).delays

    assert delays(2.25, 3.5) == [1.25, 1]
    assert delays(2.75) == [0.25]


def test_a_new_id_is_a_switch_also_after_a_gap():
    scores, truth = ImageScores(), [CarLabel(box=square(0), id=4)]
    for found in ([1], [1], [], [2], [2]):
        scores.add(truth, [car(number, square(2)) for number in found], "clip")

    assert scores.measures()["tracks.id_switches"].value == 1
    assert scores.measures()["cars.found"].value == 0.8


def test_a_status_counts_only_in_its_place():
    scores, label = ImageScores(), PartLabel(status=Status.OPEN, box=square(0))
    truth = [CarLabel(box=square(0), parts={Part.HOOD: label})]
    for status, x in ((Status.OPEN, 0), (Status.OPEN, 40), (Status.CLOSED, 0), (Status.OPEN, 5)):
        parts = {Part.HOOD: PartState(status, box=square(x))}
        scores.add(truth, [replace(car(1, square(0)), parts=parts)])

    assert [scores.measures()[f"{e}.hood"].value for e in ("localisation", "status")] == [0.75, 0.5]


@pytest.mark.parametrize(
    ("bound", "failure"),
    [
        ("0.8", None),
        ("0.81", "under"),
        ("events.delay=0.4", "over"),
        ("events.recall=0", "could not be measured"),
        ("event.f1=0.1", "no event.f1"),
    ],
)
def test_a_bound_is_a_floor_on_shares_and_a_ceiling_on_the_rest(bound, failure):
    figures = {"f1": Measure(0.8), "delay": Measure(0.5, unit="s"), "recall": Measure(None)}

    failures = Gate([bound], None, 0).failures({f"events.{n}": m for n, m in figures.items()})

    assert [failure in each for each in failures] == [True] * bool(failure)
