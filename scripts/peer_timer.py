"""Usage: peer_timer.py PEER VIDEO FRAMES

Prints a peer's milliseconds a frame on one thread, decoding included. `compare_peers.py` runs it in
the peers' own environment. The weights are untrained, which changes no convolution's time.
"""

import itertools
import os
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

os.environ["YOLO_OFFLINE"] = "true"
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import av
import cv2
import numpy as np
import openvino
import torch
import torchvision

WIDTH, HEIGHT = 640, 384
Detect = Callable[[Any], object]


def yolo() -> torch.nn.Module:
    from ultralytics.nn.tasks import DetectionModel

    model = DetectionModel("yolo11n.yaml", verbose=False).eval().fuse(verbose=False)
    model.model[-1].export, model.model[-1].format = True, "openvino"
    model(torch.zeros(1, 3, HEIGHT, WIDTH))  # It lays out its anchors on the first call.
    return model  # type: ignore[no-any-return]


def letterbox(image: Any, canvas: Any) -> None:
    zoom = min(WIDTH / image.shape[1], HEIGHT / image.shape[0])
    small = cv2.resize(image, None, fx=zoom, fy=zoom)
    canvas[0, : len(small), : small.shape[1]] = small


def yolo11n_openvino() -> Detect:
    """Its network alone, without suppression, and with the image's scaling in the graph."""
    example = torch.zeros(1, 3, HEIGHT, WIDTH)
    model = openvino.convert_model(yolo(), example_input=example, input=list(example.shape))
    steps = openvino.preprocess.PrePostProcessor(model)
    steps.input().tensor().set_element_type(openvino.Type.u8).set_layout(openvino.Layout("NHWC"))
    steps.input().model().set_layout(openvino.Layout("NCHW"))
    steps.input().preprocess().convert_element_type(openvino.Type.f32).scale(255)
    config = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": 1}
    request = openvino.Core().compile_model(steps.build(), "CPU", config).create_infer_request()
    canvas = request.input_tensors[0].data

    def detect(image: Any) -> object:
        letterbox(image, canvas)
        return request.infer(share_outputs=True)

    return detect


def yolo11n_torch() -> Detect:
    model, canvas = yolo(), np.zeros((1, HEIGHT, WIDTH, 3), np.uint8)

    def detect(image: Any) -> object:
        letterbox(image, canvas)
        return model(torch.from_numpy(canvas).permute(0, 3, 1, 2) / 255)

    return detect


def faster_rcnn_r50_torch() -> Detect:
    model = torchvision.models.detection.fasterrcnn_resnet50_fpn(weights_backbone=None).eval()
    return lambda image: model([torch.from_numpy(image).permute(2, 0, 1) / 255])


def main(peer: str, video: str, frames: str) -> None:
    warnings.simplefilter("ignore", FutureWarning)
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    peers = yolo11n_openvino, yolo11n_torch, faster_rcnn_r50_torch
    detect, ends = {each.__name__: each for each in peers}[peer](), []
    with av.open(video) as container:
        container.streams.video[0].codec_context.thread_count = 1
        converter = av.video.reformatter.VideoReformatter()
        for frame in itertools.islice(container.decode(video=0), int(frames)):
            detect(converter.reformat(frame, format="bgr24", threads=1).to_ndarray())
            ends.append(time.perf_counter())
    print(1000 * (ends[-1] - ends[0]) / (len(ends) - 1))  # The first frame only warms it up.


if __name__ == "__main__":
    main(*sys.argv[1:])
