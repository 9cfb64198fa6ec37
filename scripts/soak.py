"""Watch the launched node's memory over a long drive, and then over many lifecycle cycles.

The videos play one after another as a JPEG camera, so that cars keep coming and going. The status
is 1 if the memory grows by more than 5% after the warm-up, or a thread or a file is left open.
"""

import itertools
from pathlib import Path

import numpy as np
import psutil
import rclpy
import typer
from camera_bench import Cameras, launched, message_of, usable_frames
from demo import isolate
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState

from carfluent_ros.messages import topics
from carfluent_ros.ros.transport import use_image_profile

FPS, HEIGHT, WARM_UP_SHARE, MOST_GROWTH = 15, 720, 0.1, 0.05
CYCLE = ("DEACTIVATE", "CLEANUP", "CONFIGURE", "ACTIVATE")


def held(node: psutil.Process) -> tuple[float, int, int]:
    return node.memory_info().rss / 1e6, node.num_threads(), node.num_fds()


def judged(name: str, samples: list[tuple[float, int, int]]) -> bool:
    """By the tenth of the samples that follows the warm-up, against the last tenth."""
    skip = max(round(WARM_UP_SHARE * len(samples)), 1)
    first, last = np.median(samples[skip : 2 * skip], axis=0), np.median(samples[-skip:], axis=0)
    for what, before, after in zip(("MB", "threads", "open files"), first, last, strict=True):
        print(f"{name}: {before:.0f} {what}, then {after:.0f}")
    return bool(last[0] <= first[0] * (1 + MOST_GROWTH) and (last[1:] <= first[1:]).all())


def cycled(camera: Cameras, node: psutil.Process, cycles: int) -> list[tuple[float, int, int]]:
    client, samples = camera.create_client(ChangeState, f"{topics.NODE}/change_state"), []
    for _ in range(cycles):
        for name in CYCLE:
            list(camera.play(2))
            step = Transition(id=getattr(Transition, f"TRANSITION_{name}"))
            reply = client.call_async(ChangeState.Request(transition=step))
            if not (any(reply.done() for _ in camera.play(120 * FPS)) and reply.result().success):
                raise SystemExit(f"the node failed to {name.lower()}")
        list(camera.play(FPS))
        samples.append(held(node))
    return samples


def main(videos: list[Path], minutes: float = 30, cycles: int = 50) -> None:
    isolate()
    use_image_profile()
    rclpy.init(args=[])
    frames = itertools.chain.from_iterable(map(usable_frames, videos))
    camera = Cameras([message_of(frame, HEIGHT, jpeg=True) for frame in frames], FPS, ["front"], 5)
    with launched({"image_topic": "/front/image"}) as launch:
        camera.wait_for_an_answer()
        (node,) = psutil.Process(launch).children()
        sent, camera.latencies_ms = round(60 * minutes * FPS), []
        steady = judged("drive", [held(node) for _ in camera.play(sent)])
        median, worst = np.percentile(camera.latencies_ms, [50, 99])
        print(f"{len(camera.latencies_ms)} of {sent} frames; {median:.0f} ms, p99 {worst:.0f} ms")
        steady &= not cycles or judged("cycles", cycled(camera, node, cycles))
    raise typer.Exit(not steady)


if __name__ == "__main__":
    typer.run(main)
