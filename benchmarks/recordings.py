"""The layout of a directory of recorded results, and the subprocess that fills it.

An input `<source>/labels.csv` or `<source>/<clip>` gives `<source>/<clip>.jsonl` and
`<source>/<clip>.mirrored.jsonl`. `<source>/labels.csv` is copied beside them.
"""

import csv
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

LABEL_FILE = "labels.csv"
_RECORDER = Path(__file__).with_name("record_clips.py")


def get_results_path(directory: Path, clip: str, *, mirrored: bool) -> Path:
    return directory / f"{clip}{'.mirrored' if mirrored else ''}.jsonl"


def prepare_jobs(
    inputs: Iterable[Path], output_directory: Path, *, mirror: bool
) -> list[dict[str, Any]]:
    """Copy the label files of `inputs`, and return a job for each result file that is missing."""
    jobs = []
    for path in (path.resolve() for path in inputs):
        label_path = path / LABEL_FILE
        source_directory = path if label_path.is_file() else path.parent
        results_directory = output_directory.resolve() / source_directory.name
        results_directory.mkdir(parents=True, exist_ok=True)
        frame_rates: dict[str, float | None] = {path.name: None}
        if label_path.is_file():
            frame_rates = _read_frame_rates(label_path)
            shutil.copyfile(label_path, results_directory / LABEL_FILE)
        for clip, fps in frame_rates.items():
            for mirrored in (False, True) if mirror else (False,):
                output_path = get_results_path(results_directory, clip, mirrored=mirrored)
                if not output_path.exists():
                    jobs.append(
                        {
                            "clip_path": str(source_directory / clip),
                            "output_path": str(output_path),
                            "fps": fps,
                            "mirrored": mirrored,
                        }
                    )
    return jobs


def run_jobs(checkout: Path, jobs: list[dict[str, Any]], precision: str) -> int:
    """Run `jobs` with the package in `checkout`, and return the subprocess's exit status."""
    checkout = checkout.resolve()
    request = {"checkout": str(checkout), "precision": precision, "jobs": jobs}
    return subprocess.run(
        [sys.executable, str(_RECORDER)],
        input=json.dumps(request),
        text=True,
        env=os.environ | {"PYTHONPATH": str(checkout), "OMP_NUM_THREADS": "1"},
        check=False,
    ).returncode


def _read_frame_rates(label_path: Path) -> dict[str, float | None]:
    """Map each labelled clip to its `fps` column, or to None where that is empty."""
    with label_path.open(encoding="utf-8-sig", newline="") as file:
        return {
            row["clip"]: float(row["fps"]) if row.get("fps") else None
            for row in csv.DictReader(file)
        }
