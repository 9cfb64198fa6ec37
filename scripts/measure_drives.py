"""The figures of docs/results.md that come from rendered drives: events, MP and calibration."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from measure_clips import show_events
from measure_photos import report, report_by
from measure_renders import OUT, render

from carfluent_ros.arrays import Indices
from carfluent_ros.classifier.describe import describe_cars
from carfluent_ros.classifier.features import Fusion
from carfluent_ros.classifier.model import Classifier
from carfluent_ros.evaluation.cases import FAMILIES, Verdict
from carfluent_ros.evaluation.clips import Clip, clips_in
from carfluent_ros.evaluation.confusion import confusion, mean_precision
from carfluent_ros.evaluation.events import track_of
from carfluent_ros.evaluation.measure import median
from carfluent_ros.evaluation.scores import Scores
from carfluent_ros.pipeline import Pipeline
from carfluent_ros.runtime.bundle import CLASSIFIER
from carfluent_ros.scene import Scene
from carfluent_ros.settings import Settings
from carfluent_ros.vocabulary import DOORS, PANEL_FLUENTS, PAPER_FLUENTS, Fluent

DOOR_OPENINGS = [Fluent(f"{door}_opening") for door in DOORS]
BANDS = (0.05, 0.3, 0.7, 0.95)


def drives(dev: Path, settings: Settings) -> None:
    render("drives", dev, OUT / "drives", "--streets", dev / "kitti-boxes", "--count", 10)
    pipeline, scores = Pipeline(settings), Scores(exact=True)
    pipeline.record_observations = True
    packed = pipeline.model.networks.get(CLASSIFIER)
    classifier = Classifier.from_bytes(packed) if packed else None
    answers, chances = defaultdict(list), []
    doors: list[float | None] = []
    for clip in clips_in(OUT / "drives"):
        steps, label = list(clip.play(pipeline)), clip.labels[0]
        scenes, size = [step.scene for step in steps], steps[0].size
        cases = scores.add(clip.take_of(scenes, size))
        chances += _chances(clip, scenes, size)
        if label.fluent in DOOR_OPENINGS and label.ajar_s is not None:
            found = [
                c.stamp for c in cases if c.verdict is Verdict.FOUND and c.fluent in PANEL_FLUENTS
            ]
            doors.append(found[0] - label.ajar_s if found else None)
        if label.fluent in PAPER_FLUENTS:
            truth = Fluent(label.fluent)
            cars = describe_cars(steps, pipeline.feature_extractor)
            for fusion in Fusion if classifier else ():
                predictions = classifier.predict_fluents(cars, fusion) if classifier else []
                answers[str(fusion)].append((truth, predictions[0].fluent if predictions else None))
    show_events(scores)
    report("doors opening", [delay is not None for delay in doors])
    print(f"  median delay after 15°: {median([d for d in doors if d is not None], 's')}")
    for family in FAMILIES:
        report_by(
            f"{family}: frames in which it holds, by its chance",
            sorted((band, held) for name, band, held in chances if name == family),
        )
    _report_confusion("streaming events", scores.confusion)
    for name, pairs in answers.items():
        _report_confusion(name, confusion(pairs))


def _chances(clip: Clip, scenes: list[Scene], size: tuple[int, int]) -> list[tuple[str, str, bool]]:
    """In each frame of the labelled car, each fluent's family, band of chance and truth."""
    spans, rows = clip.spans(size, list(Fluent)), []
    own = track_of(spans[0], scenes)
    for scene, car in ((s, c) for s in scenes for c in s.cars if c.id == own):
        held = {span.fluent for span in spans if span.start <= scene.stamp <= span.end}
        for family, fluents in FAMILIES.items():
            rows += [
                (
                    family,
                    f"from {(0, *BANDS)[np.searchsorted(BANDS, car.chances[each])]:.2f}",
                    each in held,
                )
                for each in fluents
                if each in car.chances
            ]
    return rows


def _report_confusion(name: str, counts: Indices) -> None:
    print(f"MP of {name}: {mean_precision(counts)}")
    for fluent, row in zip(PAPER_FLUENTS, counts.tolist(), strict=True):
        print(f"  {fluent:<25}", *(f"{count or '.':>2}" for count in row))
