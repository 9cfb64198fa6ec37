"""Extract a video's frames with OpenCV, for a machine without PyAV, and print its frame rate."""

import sys
from pathlib import Path
from typing import Annotated

import cv2
import typer

JPEG_QUALITY = 98


def extract_frames(
    video: Path,
    output_directory: Path,
    max_frames: Annotated[int, typer.Option(min=1, help="`bench` reads 1,001 by default.")] = 1001,
) -> None:
    """Write the first frames of VIDEO to OUTPUT_DIRECTORY as JPEG files; print the frame rate."""
    capture = cv2.VideoCapture(str(video.absolute()))
    output_directory.mkdir(parents=True, exist_ok=True)
    frame_count = 0
    while frame_count < max_frames:
        has_frame, image = capture.read()
        if not has_frame:
            break
        jpeg = cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY))[1]
        (output_directory / f"{frame_count:06d}.jpg").write_bytes(jpeg.data)
        frame_count += 1
    if not frame_count:
        sys.stderr.write(f"carfluent: OpenCV reads no frame from {video}; give a video file\n")
        raise typer.Exit(2)
    print(capture.get(cv2.CAP_PROP_FPS))


if __name__ == "__main__":
    typer.run(extract_frames)
