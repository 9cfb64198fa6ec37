"""Views and part boxes for unlabelled real cars, from the And-Or graph on frozen DINOv2.

DINOv2's features carry over from renders to photos far better than the part network's own.
"""

import itertools
import math
from collections.abc import Iterable, Iterator

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import Dinov2Model

from carfluent_ros.aog.crop import CROP_SIZE, GRID_SIZE, get_crop_window
from carfluent_ros.arrays import Image
from carfluent_ros.imaging.images import read_image
from carfluent_ros.imaging.pyramid import Pyramid
from carfluent_ros.io.labels import CarLabel, PartLabel
from carfluent_ros.learning.backbone import (
    DEVICE,
    Context,
    autocast,
    normalise,
    separable,
    to_batch,
)
from carfluent_ros.learning.car_samples import Sample
from carfluent_ros.learning.models.aog.hmm import compute_status_scores
from carfluent_ros.learning.models.aog.propagation import compute_tree_beliefs
from carfluent_ros.learning.models.aog.proposals import compute_proposals
from carfluent_ros.learning.part_model import CHANNELS, PartModel
from carfluent_ros.learning.targets import build_targets
from carfluent_ros.learning.watch import Watch
from carfluent_ros.ops import boxes
from carfluent_ros.synth.compose import Example
from carfluent_ros.vocabulary import (
    ACTIVE,
    OCCLUDED,
    PANELS,
    PARTS,
    VIEWS,
    CarType,
    Status,
    get_view,
)

_MODEL = "facebook/dinov2-small"
_PATCHES, _PATCH_PX, _WIDTH = (16, 12), 14, 384
_INPUT_SIZE = (_PATCHES[0] * _PATCH_PX, _PATCHES[1] * _PATCH_PX)
_BATCH_SIZE = 16
_EPOCH_COUNT = 8
_MIN_VIEW_AGREEMENT = 0.85
"""The length of the mean direction over the views; two neighbours alike give 0.92."""
_OPEN_THRESHOLD = 0.6
_VISIBLE_THRESHOLD = 0.8
_OCCLUDED_THRESHOLD = 0.97
_MIN_HEIGHT_FOR_PART_BOXES_PX = 56
"""On a smaller car, the teacher's boxes are no better than the student's."""
SHUT = dict.fromkeys(PANELS, PartLabel(status=Status.CLOSED))


class _Neck(nn.Module):
    """DINOv2's patches say what is there, and the pixels just where its edges are."""

    def __init__(self) -> None:
        super().__init__()
        self.drop, self.context = nn.Dropout2d(0.1), Context(_WIDTH, CHANNELS, hidden=192)
        self.coarse = nn.Sequential(nn.Conv2d(_WIDTH, CHANNELS, 1), separable(CHANNELS))
        self.fine = nn.Sequential(nn.Conv2d(3, CHANNELS, 4, stride=4), nn.ReLU())
        self.merge = nn.Sequential(separable(CHANNELS), separable(CHANNELS))

    def forward(self, inputs: tuple[Tensor, Tensor]) -> Tensor:
        patches, crops = self.drop(inputs[0].float()), inputs[1]
        coarse = self.coarse(patches) + self.context(patches)
        spread = functional.interpolate(coarse, GRID_SIZE[::-1], mode="bilinear")
        merged: Tensor = self.merge(spread + self.fine(normalise(crops)))
        return merged


class PartTeacher:
    def __init__(self, samples: list[Sample], watch: Watch) -> None:
        torch.manual_seed(0)
        self._dino = Dinov2Model.from_pretrained(_MODEL).eval().to(DEVICE)
        self._model = PartModel(_Neck()).to(DEVICE, memory_format=torch.channels_last)  # type: ignore[call-overload]
        crops, targets = [sample.image for sample in samples], build_targets(samples, DEVICE)
        starts = watch(range(0, len(crops), _BATCH_SIZE), "features")
        patches = torch.cat(
            [self._extract_patches(crops[start : start + _BATCH_SIZE]) for start in starts]
        )
        self._model.graph.initialise(targets)
        batches = [
            b for _ in range(_EPOCH_COUNT) for b in torch.randperm(len(crops)).split(_BATCH_SIZE)
        ]
        optimiser = torch.optim.AdamW(self._model.parameters(), weight_decay=0.05)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, total_steps=len(batches))
        for batch in watch(batches, "teacher"):
            inputs = patches[batch], to_batch([crops[index] for index in batch]).to(DEVICE)
            losses = self._model(inputs, targets[batch])
            optimiser.zero_grad()
            torch.stack(list(losses.values())).sum().backward()
            optimiser.step()
            schedule.step()
        self._weights = self._model.eval().graph.export_weights()

    @torch.no_grad()
    def _extract_patches(self, crops: list[Image]) -> Tensor:
        images = to_batch([cv2.resize(crop, _INPUT_SIZE) for crop in crops]).to(DEVICE)
        with autocast(DEVICE):
            tokens: Tensor = self._dino(normalise(images)).last_hidden_state[:, 1:]
        return tokens.half().reshape(-1, *_PATCHES[::-1], _WIDTH).permute(0, 3, 1, 2)

    def label(self, photos: Iterable[Example]) -> Iterator[CarLabel]:
        """Each photo's label, with what it lacked filled in wherever the teacher is confident."""
        remaining = iter(photos)
        while batch := list(itertools.islice(remaining, _BATCH_SIZE)):
            images = {path: Pyramid(read_image(path)) for path in {photo.path for photo in batch}}
            crops = [
                images[p.path].crop_and_resize(get_crop_window(np.array(p.car.box)), CROP_SIZE)
                for p in batch
            ]
            with torch.no_grad(), autocast(DEVICE):
                features = self._model.backbone(
                    (self._extract_patches(crops), to_batch(crops).to(DEVICE))
                )
            proposals = compute_proposals(self._weights, features.float().permute(0, 2, 3, 1).cpu())
            beliefs = compute_tree_beliefs(proposals.tree).parts
            for row, photo in enumerate(batch):
                car = photo.car.model_copy(deep=True)
                _complete_view(car, proposals.view_scores[row])
                _complete_parts(car, beliefs[row], proposals.boxes[row])
                yield car


def _complete_view(car: CarLabel, view_scores: Tensor) -> None:
    """Set an unknown view of `car` to the mean direction of `view_scores` (V,), if they agree."""
    angles = np.linspace(0, math.tau, len(VIEWS), endpoint=False)
    direction = view_scores.softmax(0).numpy() @ np.exp(1j * angles)
    if car.view not in VIEWS and abs(direction) > _MIN_VIEW_AGREEMENT:
        car.azimuth = round(math.degrees(np.angle(direction)) % 360, 1)
        car.view = get_view(car.azimuth)


def _complete_parts(car: CarLabel, beliefs: Tensor, proposal_boxes: Tensor) -> None:
    """Label the parts of a `car` that appears closed, from `beliefs` (P, M) and their boxes."""
    probabilities = compute_status_scores(beliefs).softmax(1)
    may_be_open = probabilities[: len(PANELS), ACTIVE].max() > _OPEN_THRESHOLD
    if car.type in (CarType.TRUCK, CarType.BUS) or may_be_open:
        return
    has_boxes = any(label.box for label in car.parts.values())
    car.parts = SHUT | car.parts
    height = car.box[3] - car.box[1]
    if has_boxes or car.view not in VIEWS or height < _MIN_HEIGHT_FOR_PART_BOXES_PX:
        return
    cell_boxes = proposal_boxes[torch.arange(len(PARTS)), beliefs.argmax(1)].numpy()
    window = get_crop_window(np.array(car.box))
    image_boxes = boxes.denormalize(cell_boxes / (GRID_SIZE * 2), window).round(1)
    for part, box, occlusion in zip(PARTS, image_boxes, probabilities[:, OCCLUDED], strict=True):
        status = car.parts.get(part, PartLabel()).status
        if occlusion < 1 - _VISIBLE_THRESHOLD and status is not Status.OCCLUDED:
            car.parts[part] = PartLabel(status=status, box=box.tolist())
        elif occlusion > _OCCLUDED_THRESHOLD and status in (Status.CLOSED, Status.UNKNOWN):
            car.parts[part] = PartLabel(status=Status.OCCLUDED)
