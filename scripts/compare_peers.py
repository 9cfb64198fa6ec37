"""Time `carfluent run --threads 1` and its peers by turns, on the same videos and the same core.

The peers get an environment of their own, of several GB, since Ultralytics is under the AGPL.
"""

import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Annotated

import typer

ROOT = Path(__file__).parents[1]
OURS, FASTEST = "carfluent", "yolo11n_openvino"
SLOW_PEERS = {"yolo11n_torch": 60, "faster_rcnn_r50_torch": 3}
"""Each runs once, on so many frames."""


def install(venv: Path) -> None:
    """With the versions of OpenVINO, PyAV and torch that carfluent is pinned to."""
    if (venv / "bin/yolo").exists():
        return
    pins = (ROOT / "requirements/lock.txt").read_text().splitlines()
    shared = [pin for pin in pins if re.match(r"(av|openvino|torch|torchvision)==", pin)]
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    subprocess.run([venv / "bin/pip", "install", "-q", *shared, "ultralytics"], check=True)


def ours(video: Path, scratch: str) -> float:
    command = [sys.executable, "-m", "carfluent_ros.cli", "run", str(video), "--threads", "1"]
    command += ["--backend", "openvino", "--jsonl", f"{scratch}/out.jsonl"]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return 1000 / float(re.findall(r"at ([\d.]+) a second", report)[0])


def theirs(peer: str, video: Path, frames: int, venv: Path, scratch: str) -> float:
    command = [venv / "bin/python", ROOT / "scripts/peer_timer.py", peer, video, str(frames)]
    own = {"PATH": os.environ["PATH"], "YOLO_CONFIG_DIR": scratch, "OMP_NUM_THREADS": "1"}
    return float(subprocess.check_output(command, env=own, text=True).split()[-1])  # type: ignore[arg-type]


def main(
    videos: list[Path],
    rounds: Annotated[int, typer.Option(min=1, help="Turns against the fastest peer.")] = 3,
    slow_peers: Annotated[bool, typer.Option(help="Time those on torch as well.")] = True,
    venv: Annotated[Path, typer.Option(help="The peers' environment.")] = ROOT / "out/peers",
) -> None:
    install(venv)
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    for video in videos:
        times = defaultdict(list)
        with tempfile.TemporaryDirectory() as scratch:
            for _ in range(rounds):
                times[OURS].append(ours(video, scratch))
                times[FASTEST].append(theirs(FASTEST, video, 10**9, venv, scratch))
            for peer, frames in SLOW_PEERS.items() if slow_peers else ():
                times[peer].append(theirs(peer, video, frames, venv, scratch))
        print(video)
        for name, each in times.items():
            median = statistics.median(each)
            ratio = median / statistics.median(times[OURS])
            print(f"  {name:<22}{median:8.1f} ms ({min(each):.1f} to {max(each):.1f}){ratio:8.2f}x")


if __name__ == "__main__":
    typer.run(main)
