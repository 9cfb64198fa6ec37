"""The figures of docs/results.md that come from real clips."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from measure_photos import show

from carfluent_ros.evaluation.cases import FAMILIES, Verdict
from carfluent_ros.evaluation.clips import clips_in
from carfluent_ros.evaluation.scores import Scores
from carfluent_ros.pipeline import Pipeline
from carfluent_ros.settings import Settings

CROPPED_CLIPS = ("rear-signal-snippets", "lexus_crop")


def show_events(scores: Scores) -> None:
    for case in scores.cases:
        feared = case.fluent in FAMILIES["blinkers"] + FAMILIES["panels"]
        if case.verdict is not Verdict.FOUND and (feared or case.verdict is not Verdict.UNJUDGED):
            print(
                f"  {case.clip}: {case.verdict} {case.fluent}, car {case.car}, {case.stamp:.2f} s"
            )
    show(scores.measures(), *FAMILIES, "tracks")
    for family, fluents in FAMILIES.items():
        count = sum(c.verdict is Verdict.UNJUDGED and c.fluent in fluents for c in scores.cases)
        print(f"{family} on unlabelled cars: {count}")


def _real(dev: Path, settings: Settings, *, cropped: bool = False, **altered: Any) -> None:
    pipeline, scores = Pipeline(settings), Scores()
    for plain in clips_in(dev / "clips"):
        if any(name in str(plain.path.relative_to(dev)) for name in CROPPED_CLIPS) == cropped:
            for mirror in (False, True):
                scores.add(replace(plain, mirror=mirror, **altered).take(lambda: pipeline))
    show_events(scores)
    print(
        f"open panels, all taken as false: {scores.open_seconds:.1f} s "
        f"of {scores.car_seconds / 60:.1f} car-minutes"
    )


def clips(dev: Path, settings: Settings) -> None:
    _real(dev, settings)


def half_rate(dev: Path, settings: Settings) -> None:
    _real(dev, settings, every=2)


def half_size(dev: Path, settings: Settings) -> None:
    _real(dev, settings, shrink=2)


def cropped_clips(dev: Path, settings: Settings) -> None:
    _real(dev, settings, cropped=True)
