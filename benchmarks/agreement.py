"""Per-frame and per-event agreement between two result files of the same clip."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from carfluent_ros.ops.boxes import compute_iou

Line = dict[str, Any]
MIN_MATCH_IOU = 0.5
CAR_KEYS = ("view", "type", "readable", "blinker", "brake", "manoeuvre")


@dataclass(frozen=True)
class StartEvent:
    stamp: float
    car: int
    fluent: str


@dataclass
class Agreement:
    """Counts over any number of clips."""

    frame_count: int = 0
    unpaired_frame_count: int = 0
    """Frames that only one side has."""
    old_car_count: int = 0
    new_car_count: int = 0
    box_ious: list[float] = field(default_factory=list)
    """One per matched pair of cars in a frame."""
    value_pairs: dict[str, Counter[tuple[str, str]]] = field(
        default_factory=lambda: defaultdict(Counter)
    )
    """By result key, how often each (old value, new value) occurs among matched cars."""
    event_delays_s: list[float] = field(default_factory=list)
    """New stamp minus old stamp, one per matched start event."""
    only_old: list[tuple[str, StartEvent]] = field(default_factory=list)
    only_new: list[tuple[str, StartEvent]] = field(default_factory=list)

    def add_clip(
        self, name: str, old_lines: list[Line], new_lines: list[Line], tolerance_s: float
    ) -> None:
        """Start events match if they are within `tolerance_s` and their tracks ever matched."""
        old_frames = {line["frame"]: line["cars"] for line in old_lines}
        new_frames = {line["frame"]: line["cars"] for line in new_lines}
        self.unpaired_frame_count += len(old_frames.keys() ^ new_frames.keys())
        track_pairs = set()
        for frame in old_frames.keys() & new_frames.keys():
            self.frame_count += 1
            self.old_car_count += len(old_frames[frame])
            self.new_car_count += len(new_frames[frame])
            for old_car, new_car, iou in match_cars(old_frames[frame], new_frames[frame]):
                track_pairs.add((old_car["id"], new_car["id"]))
                self.box_ious.append(iou)
                self._count_values(old_car, new_car)

        unmatched_new = _list_start_events(new_lines)
        for old in _list_start_events(old_lines):
            candidates = [
                new
                for new in unmatched_new
                if new.fluent == old.fluent
                and (old.car, new.car) in track_pairs
                and abs(new.stamp - old.stamp) <= tolerance_s
            ]
            if candidates:
                unmatched_new.remove(candidates[0])
                self.event_delays_s.append(candidates[0].stamp - old.stamp)
            else:
                self.only_old.append((name, old))
        self.only_new += [(name, event) for event in unmatched_new]

    def _count_values(self, old_car: Line, new_car: Line) -> None:
        for key in CAR_KEYS:
            self.value_pairs[key][str(old_car[key]), str(new_car[key])] += 1
        for part, old_state in old_car["parts"].items():
            statuses = old_state["status"], new_car["parts"][part]["status"]
            self.value_pairs["part status"][statuses] += 1


def match_cars(old_cars: list[Line], new_cars: list[Line]) -> Iterator[tuple[Line, Line, float]]:
    """Yield (old car, new car, IoU) of the one-to-one matching with the highest total IoU."""
    old_boxes = np.array([car["box"] for car in old_cars], float).reshape(-1, 1, 4)
    new_boxes = np.array([car["box"] for car in new_cars], float).reshape(1, -1, 4)
    ious = compute_iou(old_boxes, new_boxes)
    ious[ious < MIN_MATCH_IOU] = 0
    for row, column in zip(*linear_sum_assignment(ious, maximize=True), strict=True):
        if ious[row, column]:
            yield old_cars[row], new_cars[column], float(ious[row, column])


def print_agreement(agreement: Agreement) -> None:
    ious = agreement.box_ious
    print(f"frames: {agreement.frame_count}; on one side only: {agreement.unpaired_frame_count}")
    print(
        f"cars in frames: {agreement.old_car_count} old, {agreement.new_car_count} new, "
        f"{len(ious)} matched at IoU >= {MIN_MATCH_IOU}"
    )
    if ious:
        print(f"box IoU: mean {np.mean(ious):.4f}, 1st percentile {np.percentile(ious, 1):.3f}")
    for key, counts in agreement.value_pairs.items():
        changes = Counter({pair: count for pair, count in counts.items() if pair[0] != pair[1]})
        commonest = ", ".join(f"{old}>{new} {n}" for (old, new), n in changes.most_common(4))
        print(f"{key:<12}{1 - changes.total() / counts.total():8.2%} equal  {commonest}".rstrip())
    delays = agreement.event_delays_s
    print(
        f"start events: {len(delays)} matched, {len(agreement.only_old)} only old, "
        f"{len(agreement.only_new)} only new"
    )
    if delays:
        print(
            f"matched events in the same frame: {delays.count(0)}; "
            f"mean delay of the new side: {np.mean(delays):+.3f} s"
        )
    for side, events in (("old", agreement.only_old), ("new", agreement.only_new)):
        for clip, event in events:
            print(f"  only {side}: {clip}: {event.fluent}, car {event.car}, {event.stamp:.2f} s")


def _list_start_events(lines: list[Line]) -> list[StartEvent]:
    return [
        StartEvent(line["stamp"], event["car"], event["fluent"])
        for line in lines
        for event in line["events"]
        if event["phase"] == "start"
    ]
