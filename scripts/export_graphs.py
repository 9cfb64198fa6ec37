"""Export the shipped bundle's weight-free graphs, and store its reference outputs again.

Run it after any change to `carfluent_ros/learning/models` or to the shipped weights.
"""

from dataclasses import replace
from pathlib import Path

import cv2

from carfluent_ros.io.video import open_recording
from carfluent_ros.learning.models.stages import STAGES, export_stage_graphs
from carfluent_ros.pipeline.reference import FILE, write_reference
from carfluent_ros.runtime.bundle import Bundle
from carfluent_ros.scene import Frame

RESOURCE = Path(__file__).parents[1] / "resource"


def main() -> None:
    shipped = Bundle.load(RESOURCE / "model")
    shipped = replace(shipped, stages=STAGES, networks=shipped.networks | export_stage_graphs())
    shipped.save(RESOURCE / "model")
    frames = open_recording(RESOURCE / "sample.mp4").frames
    image = [frame for frame in frames if isinstance(frame, Frame)][-1].image
    _, png = cv2.imencode(".png", cv2.resize(image, (480, 270), interpolation=cv2.INTER_AREA))
    write_reference(shipped, png.tobytes(), RESOURCE / "model" / FILE)


if __name__ == "__main__":
    main()
