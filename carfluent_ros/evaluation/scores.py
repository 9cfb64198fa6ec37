"""All the figures of an evaluation, added up over its takes and images."""

from collections import Counter
from collections.abc import Iterable

from carfluent_ros.arrays import Indices
from carfluent_ros.evaluation import measure
from carfluent_ros.evaluation.cases import FAMILIES, Case, Judge, Verdict, steps
from carfluent_ros.evaluation.confusion import confusion, mean_precision
from carfluent_ros.evaluation.images import ImageScores
from carfluent_ros.evaluation.measure import Measure
from carfluent_ros.evaluation.take import RANGES, Take
from carfluent_ros.evaluation.tracks import keeps_its_id
from carfluent_ros.vocabulary import SIGNALS, Fluent, Status, mirror_enum


class Scores:
    def __init__(self, *, exact: bool = False, families: Iterable[str] = FAMILIES) -> None:
        """Unless the labels are `exact`, an event may precede its label by that label's error."""
        self._exact, self._families = exact, {name: FAMILIES[name] for name in families}
        self.images = ImageScores()
        self.cases: list[Case] = []
        self.car_seconds = self.open_seconds = 0.0
        """Of all cars, labelled or not; and of those with a panel that is said to be open."""
        self._takes = self._wrong_sides = 0
        self._judged = Counter[str]()
        self._answers: list[tuple[Fluent, Fluent | None]] = []
        self._kept_ids: list[bool] = []

    def add(self, take: Take) -> list[Case]:
        judge = Judge(take)
        cases = list(judge.cases(self._families, exact=self._exact))
        self.cases += cases
        self._takes += 1
        self._judged.update(judge.judged_seconds())
        self._answers += judge.answers()
        for step, scene in steps(take.scenes):
            self.car_seconds += step * len(scene.cars)
            statuses = ({each.status for each in car.parts.values()} for car in scene.cars)
            self.open_seconds += step * sum(Status.OPEN in each for each in statuses)
        kept: dict[object, bool] = {}
        for span in (each for each in take.spans if each.box):
            car = span.car or (span.frame, span.box)
            kept[car] = kept.get(car, True) and keeps_its_id(span, take.scenes)
        self._kept_ids += kept.values()
        signalled = {(case.car, case.fluent) for case in cases if case.label}
        self._wrong_sides += sum(
            case.fluent in SIGNALS[:2] and (case.car, mirror_enum(case.fluent)) in signalled
            for case in cases
            if case.verdict is Verdict.FALSE
        )
        return cases

    @property
    def confusion(self) -> Indices:
        return confusion(self._answers)

    def measures(self) -> dict[str, Measure]:
        """By name. Only those that the labels allow."""
        return (self._of_takes() if self._takes else {}) | self.images.measures()

    def _of_takes(self) -> dict[str, Measure]:
        cases, judged = self.cases, sum(self._judged.values())
        measures = _of_events("events", cases, judged)
        for family, fluents in self._families.items():
            measures |= _of_events(
                family, (each for each in cases if each.fluent in fluents), judged
            )
        for band in (*RANGES, "unknown"):
            within = [each for each in cases if each.band == band]
            if within or self._judged[band]:
                measures |= _of_events(f"range.{band}", within, self._judged[band])
        for fluent in Fluent:
            if own := [
                c for c in cases if c.fluent is fluent and c.verdict is not Verdict.UNJUDGED
            ]:
                measures |= _of_events(f"fluent.{fluent}", own, judged)
        if "blinkers" in self._families:
            measures["blinkers.wrong_side"] = Measure(self._wrong_sides, unit=measure.TIMES)
        if self._answers:
            measures["clips.mp"] = mean_precision(self.confusion)
        if self._kept_ids:
            measures["tracks.one_id"] = measure.share_of(self._kept_ids)
        return measures


def _of_events(name: str, cases: Iterable[Case], seconds: float) -> dict[str, Measure]:
    cases = list(cases)
    counts = Counter(case.verdict for case in cases)
    found, missed, false = (counts[each] for each in tuple(Verdict)[:3])
    timed = [
        (case.stamp, case.event[0], case.label[0]) for case in cases if case.event and case.label
    ]
    return {
        f"{name}.precision": measure.share(found, found + false),
        f"{name}.recall": measure.share(found, found + missed),
        f"{name}.f1": measure.f1(found, missed, false),
        f"{name}.delay": measure.median([stamp - start for stamp, _, start in timed], "s"),
        f"{name}.onset_error": measure.median([abs(on - start) for _, on, start in timed], "s"),
        f"{name}.false_per_car_hour": measure.hourly(false, seconds),
    }
