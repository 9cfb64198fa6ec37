"""Score recorded result lines against their labels with the project's evaluator."""

import bisect
from collections import Counter
from collections.abc import Iterable

from agreement import Line

from carfluent_ros.evaluation.cases import FAMILIES, Case, Verdict
from carfluent_ros.evaluation.clips import Clip
from carfluent_ros.evaluation.scores import Scores
from carfluent_ros.scene import Car, Event, Scene
from carfluent_ros.vocabulary import Blinker, CarType, Fluent, ImageState, Phase, View

_COLUMNS = {"TP": Verdict.FOUND, "FN": Verdict.MISSED, "FP": Verdict.FALSE}


def score_clip(clip: Clip, lines: list[Line], *, exact_labels: bool) -> list[Case]:
    """Match the events in `lines` to the labels of `clip`."""
    frames = [line["frame"] for line in lines]
    scenes = [_decode_scene(line, lines[0]["stamp"]) for line in lines]
    width, height = lines[0]["image_size"]
    take = clip.take_of(scenes, (width, height), lambda frame: bisect.bisect(frames, frame) - 1)
    return Scores(exact=exact_labels).add(take)


def print_event_counts(title: str, old_cases: list[Case], new_cases: list[Case]) -> None:
    """Print both sides' TP, FN and FP per family, then the clips in which they differ."""
    print(f"\n{title}")
    print(f"{'':<12}", *(f"{side} {column}" for side in ("old", "new") for column in _COLUMNS))
    for family, fluents in FAMILIES.items():
        counts = [
            sum(case.verdict is verdict and case.fluent in fluents for case in cases)
            for cases in (old_cases, new_cases)
            for verdict in _COLUMNS.values()
        ]
        print(f"{family:<12}", *(f"{count:6}" for count in counts))
    differences = _count_errors(new_cases)
    differences.subtract(_count_errors(old_cases))
    for (clip, column, fluent), difference in sorted(differences.items()):
        if difference:
            print(f"  {difference:+} {column}: {clip}: {fluent}")


def _count_errors(cases: Iterable[Case]) -> Counter[tuple[str, str, Fluent]]:
    return Counter(
        (case.clip, column, case.fluent)
        for case in cases
        for column in ("FN", "FP")
        if case.verdict is _COLUMNS[column]
    )


def _decode_scene(line: Line, first_stamp: float) -> Scene:
    """Decode what event matching reads of a result line, timed from `first_stamp`."""
    cars = tuple(
        Car(
            id=car["id"],
            box=tuple(car["box"]),
            score=car["score"],
            view=View(car["view"]),
            type=CarType(car["type"]),
            readable=car["readable"],
            parts={},
            blinker=Blinker(car["blinker"]),
            blinker_confidence=0.0,
            fluents={Fluent(name): confidence for name, confidence in car["fluents"].items()},
        )
        for car in line["cars"]
    )
    events = tuple(
        Event(
            car=event["car"],
            fluent=Fluent(event["fluent"]),
            phase=Phase(event["phase"]),
            onset=event["onset"] - first_stamp,
            confidence=event["confidence"],
        )
        for event in line["events"]
    )
    return Scene(line["stamp"] - first_stamp, ImageState(line["image_state"]), cars, events)
