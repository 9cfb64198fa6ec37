"""Vehicle boxes for unlabelled street images, from DETR."""

from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
import torch
from torchvision.ops import box_convert, nms
from transformers import DetrForObjectDetection

from carfluent_ros.imaging.images import read_image
from carfluent_ros.io.coco import CROWD, VEHICLE_CLASSES, Street
from carfluent_ros.learning.backbone import autocast, normalise, to_batch

_MODEL = "facebook/detr-resnet-50"
_PIXELS = 560_000
_SURE, _DOUBTFUL = 0.88, 0.4
"""Boxes between these scores become crowd regions: the student learns nothing from them."""
_OUR_BONNET_WIDTH, _OUR_BONNET_BOTTOM = 0.75, 0.85
"""DETR calls the camera's own car a car: a box across the bottom of the image."""


@torch.inference_mode()
def label_boxes(paths: Iterable[Path]) -> list[Street]:
    model = DetrForObjectDetection.from_pretrained(_MODEL).eval()
    columns = [model.config.label2id[name] for name in VEHICLE_CLASSES]
    streets = []
    for path in paths:
        image = read_image(path)
        height, width = image.shape[:2]
        zoom = (_PIXELS / (height * width)) ** 0.5
        image = cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        with autocast():
            output = model(pixel_values=normalise(to_batch([image])))
        by_class = output.logits[0].float().softmax(-1)[:, columns]
        scores = by_class.sum(-1)
        boxes = box_convert(output.pred_boxes[0].float(), "cxcywh", "xyxy").clamp(0, 1)
        ours = (boxes[:, 2] - boxes[:, 0] > _OUR_BONNET_WIDTH) & (boxes[:, 3] > _OUR_BONNET_BOTTOM)
        scores[ours] = 0
        boxes *= torch.tensor([width, height] * 2)
        keep = nms(boxes, scores, 0.6)
        keep = keep[(scores[keep] > _DOUBTFUL) & ((boxes[keep, 2:] - boxes[keep, :2]).amin(1) > 1)]
        classes = torch.where(scores > _SURE, by_class.argmax(-1), CROWD)
        streets.append(Street(path, boxes[keep].numpy(), classes[keep].numpy().astype(np.int64)))
    return streets
