"""Decoding and encoding video files with PyAV. `io.video` imports this module on first use."""

import contextlib
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np

from carfluent_ros.arrays import Image
from carfluent_ros.errors import InputError
from carfluent_ros.io.recording import INPUT_KINDS, Elapsed, Recording
from carfluent_ros.limits import MAX_PIXELS, check_image_size
from carfluent_ros.scene import Frame
from carfluent_ros.system.atomic import atomic_write

_TICKS_PER_S = 90_000
_VP9 = {"crf": "24", "b": "0", "deadline": "realtime", "cpu-used": "7"}
"""Browsers play it, and unlike x264 its encoder is not under the GPL."""
_CAPPED = {"max_pixels": str(MAX_PIXELS)}
"""FFmpeg then refuses a larger frame before it allocates one, also in mid-stream."""
_LENIENT: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__[:2]) < 19 else {}
"""Until PyAV 19, a title that isn't UTF-8 would refuse the file."""
_TEXT_ART = ("ansi", "bintext", "xbin", "idf")
"""FFmpeg would play a text file as a film of a terminal."""


def open_video(path: Path, fps: float) -> Recording:
    """Open a video file. `fps` stamps the frames only if it has no timestamps and no rate."""
    try:
        # A playlist must not make us open anything but local files.
        options = {"protocol_whitelist": "file", **_CAPPED}
        container = av.open(str(path.absolute()), options=options, **_LENIENT)
    except av.FFmpegError as error:
        raise InputError(
            f"can't read {path} as a video ({error.strerror}); give {INPUT_KINDS}"
        ) from error
    stream = container.streams.best("video")
    if (
        not isinstance(stream, av.VideoStream)
        or stream.codec_context is None
        or stream.name in _TEXT_ART
    ):
        container.close()
        raise InputError(f"{path} holds no video; give {INPUT_KINDS}")
    try:
        check_image_size(stream.codec_context.width, stream.codec_context.height)
    except InputError as error:
        container.close()
        raise InputError(f"can't use {path}: {error}") from error
    seconds = (container.duration or 0) / av.time_base
    return Recording(path, _video_frames(container, stream, fps), stream.frames or None, seconds)


def _video_frames(
    container: av.container.InputContainer, stream: av.VideoStream, fps: float
) -> Iterator[Frame | InputError]:
    stream.codec_context.thread_count = 1
    stream.codec_context.options = dict(_CAPPED)
    converter = av.video.reformatter.VideoReformatter()
    first = None
    with container:
        for index, frame in enumerate(_decode(container, stream)):
            if isinstance(frame, InputError):
                yield frame
                continue
            time = index / float(stream.guessed_rate or fps) if frame.pts is None else frame.time
            first = time if first is None else first
            image = converter.reformat(frame, format="bgr24", threads=1).to_ndarray()
            yield Frame(
                np.ascontiguousarray(np.rot90(image, round(frame.rotation / 90))), time - first
            )


def _decode(
    container: av.container.InputContainer, stream: av.VideoStream
) -> Iterator[av.VideoFrame | InputError]:
    try:
        for packet in container.demux(stream):
            try:
                yield from packet.decode()
            except av.FFmpegError as error:
                yield InputError(f"a frame is damaged ({error.strerror}); copy the file again")
    except av.FFmpegError as error:
        yield InputError(f"the video breaks off ({error.strerror}); copy the file again")


@contextlib.contextmanager
def open_video_writer(path: Path) -> Iterator[Callable[[Frame], None]]:
    """Yields a function that appends a frame. The video begins with the first, at its size."""
    if path.suffix.lower() not in (".mp4", ".mkv", ".webm"):
        raise InputError(f"can't write a video as {path.name}; end its name in .mp4, .mkv or .webm")
    with atomic_write(path) as temporary, av.open(str(temporary), "w") as container:
        stream = container.add_stream("libvpx-vp9", options=_VP9)
        encoder = stream.codec_context
        stream.time_base = encoder.time_base = Fraction(1, _TICKS_PER_S)
        encoder.pix_fmt = "yuv420p"
        last_tick, elapsed = -1, Elapsed()

        def write(frame: Frame) -> None:
            nonlocal last_tick
            if last_tick < 0:
                encoder.width, encoder.height = _even_size(frame.image)
            picture = av.VideoFrame.from_ndarray(frame.image, format="bgr24")
            picture.pts = last_tick = max(round(elapsed(frame.stamp) * _TICKS_PER_S), last_tick + 1)
            picture.time_base = Fraction(1, _TICKS_PER_S)
            container.mux(stream.encode(picture))

        yield write
        if last_tick < 0:
            raise InputError(f"there was no frame to write to {path}; check the input")
        container.mux(stream.encode())


def _even_size(image: Image) -> tuple[int, int]:
    """The video keeps colour at half resolution."""
    height, width = image.shape[:2]
    return width + width % 2, height + height % 2
