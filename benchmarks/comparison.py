"""Compare the result files that two recorded directories share."""

import json
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from agreement import Agreement, Line, print_agreement
from event_counts import print_event_counts, score_clip
from recordings import LABEL_FILE, get_results_path

from carfluent_ros.evaluation.cases import Case
from carfluent_ros.evaluation.clips import Clip, clips_in

CROPPED_CLIPS = ("rear-signal-snippets", "lexus_crop")
"""Clips that are cropped to one car. They are scored apart."""


def compare_directories(
    old_directory: Path,
    new_directory: Path,
    name_filter: str,
    tolerance_s: float,
    exact_sources: Collection[str],
) -> int:
    """Print the comparison, and return the number of result files compared."""
    old_names = _list_results(old_directory, name_filter)
    new_names = _list_results(new_directory, name_filter)
    names = sorted(old_names & new_names)
    if not names:
        return 0
    print(
        f"result files: {len(names)} compared, {len(old_names - new_names)} only old, "
        f"{len(new_names - old_names)} only new"
    )
    clips = _load_labelled_clips(old_directory)
    agreement = Agreement()
    old_cases: dict[str, list[Case]] = defaultdict(list)
    new_cases: dict[str, list[Case]] = defaultdict(list)
    for name in names:
        old_lines = _read_lines(old_directory / name)
        new_lines = _read_lines(new_directory / name)
        agreement.add_clip(str(name.with_suffix("")), old_lines, new_lines, tolerance_s)
        if clip := clips.get(name):
            source = name.parts[0]
            is_exact = source in exact_sources
            is_cropped = any(pattern in str(name) for pattern in CROPPED_CLIPS)
            title = source + ", cropped" * is_cropped + ", exact labels" * is_exact
            old_cases[title] += score_clip(clip, old_lines, exact_labels=is_exact)
            new_cases[title] += score_clip(clip, new_lines, exact_labels=is_exact)
    print_agreement(agreement)
    for title in old_cases:
        print_event_counts(title, old_cases[title], new_cases[title])
    return len(names)


def _list_results(directory: Path, name_filter: str) -> set[Path]:
    names = (path.relative_to(directory) for path in directory.rglob("*.jsonl"))
    return {name for name in names if name_filter in str(name)}


def _load_labelled_clips(directory: Path) -> dict[Path, Clip]:
    """Map each result file's path within `directory` to its labelled clip."""
    clips = {}
    for label_path in directory.glob(f"*/{LABEL_FILE}"):
        source = Path(label_path.parent.name)
        for clip in clips_in(label_path, present=False):
            for mirrored in (False, True):
                name = get_results_path(source, clip.labels[0].clip, mirrored=mirrored)
                clips[name] = replace(clip, mirror=mirrored)
    return clips


def _read_lines(path: Path) -> list[Line]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
