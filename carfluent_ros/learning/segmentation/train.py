"""The stages of `carfluent train-segmenter`: the outline network, then the trees."""

import hashlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from carfluent_ros.arrays import Floats
from carfluent_ros.errors import InputError
from carfluent_ros.io.outlines import outlines_path
from carfluent_ros.learning import export
from carfluent_ros.learning.backbone import DEVICE
from carfluent_ros.learning.fit import load_weights
from carfluent_ros.learning.hog import Hog
from carfluent_ros.learning.networks import on_device
from carfluent_ros.learning.part_model import part_network
from carfluent_ros.learning.segmentation.batches import train_on
from carfluent_ros.learning.segmentation.cccp import TreeTerms, learn_trees
from carfluent_ros.learning.segmentation.completion import complete
from carfluent_ros.learning.segmentation.network import ByLabel, OutlineModel
from carfluent_ros.learning.segmentation.samples import Crop, OutlineSampler
from carfluent_ros.learning.segmentation.shapes import Labelled, discriminants, first_trees
from carfluent_ros.learning.train import Follow
from carfluent_ros.learning.watch import Watch
from carfluent_ros.ops import boxes
from carfluent_ros.pipeline import Pipeline
from carfluent_ros.runtime import bundle
from carfluent_ros.scene import to_box
from carfluent_ros.segmentation.landmarks import CROP_SIZE, OWNERS, SPANS, to_fractions
from carfluent_ros.segmentation.segmenter import OutlineFeatures
from carfluent_ros.segmentation.trees import decode_trees, encode_trees
from carfluent_ros.settings import Settings
from carfluent_ros.vocabulary import VIEWS, Outline

_RATES = {
    "network.backbone.frozen": 3e-4,
    "network.backbone.stages": 1e-3,
    "templates": 1e-2,
    "": 4e-3,
}
_FIRST_STAGE = 0.3
_NO_LANDMARKS = np.full((len(OWNERS), 2), np.nan, np.float32)
_NEGATIVE_EVERY, _EVEN_FROM, _MOST_MISSES = 10, 10, 500
_FREEDOM_OF_LEARNED, _FREEDOM_OF_HOG = 0.02, 0.3
"""Templates that were trained with their features need only to be nudged."""


@dataclass(frozen=True)
class Plan:
    out: Path
    base: bundle.Bundle
    steps: int
    batch: int
    tree_crops: int
    hog: bool
    sac: bool


class SegmenterTraining:
    def __init__(self, sampler: OutlineSampler, plan: Plan, watch: Watch, follow: Follow) -> None:
        self._sampler, self._plan, self._watch, self._follow = sampler, plan, watch, follow
        for folder in sampler.folders:
            if bare := next((c for c in folder if not outlines_path(c.path).exists()), None):
                raise InputError(f"{outlines_path(bare.path)} is missing; see docs/labels.md")

    def network(self) -> tuple[bytes, Floats, Floats]:
        """With its templates and their biases.

        A new one learns in two stages. Between them it completes the partial masks, which then
        give landmarks too. Its pixels always answer to the labels alone.
        """
        torch.manual_seed(0)
        backbone, files = part_network(pretrained=False), self._plan.base.networks
        model = OutlineModel(backbone.thaw() if DEVICE.type == "cuda" else backbone)
        steps = self._plan.steps
        if not _resumed(model, files):
            if steps < 2:
                raise InputError("--from has no outline network to keep; give --steps")
            export.restore(backbone, files[bundle.PARTS])
            self._train(model, "first", first := math.ceil(_FIRST_STAGE * steps))
            steps -= first
        self._complete(on_device(model).eval())
        if steps:
            self._train(model, "second", steps)
        network = ByLabel(model.cpu().network)
        templates, biases = (each.detach().numpy() for each in model.templates.parameters())
        return export.export_features(network, CROP_SIZE, ["features", "logits"]), templates, biases

    def _train(self, model: OutlineModel, name: str, steps: int) -> None:
        path, batch = self._plan.out / f"{name}.safetensors", self._plan.batch
        progress = train_on(model, self._draw, _RATES, path, steps=steps, batch=batch)
        self._follow(progress, f"{name} stage", steps)
        load_weights(model, path)

    def _complete(self, model: OutlineModel) -> None:
        cars = {car.path: car for folder in self._sampler.folders for car in folder}
        for car in self._watch(list(cars.values()), "masks"):
            name = hashlib.sha256(bytes(car.path.absolute())).hexdigest()[:16]
            guess = self._plan.out / "guesses" / name
            if not outlines_path(guess).exists():
                complete(model.network, car, guess)
            if outlines_path(guess).exists():
                self._sampler.guesses[car.path] = guess

    def bundle(self) -> bundle.Bundle:
        plan, watch = self._plan, self._watch
        onnx, *start = self.network()
        if plan.hog:  # It has the network's masks to learn from, and nothing else of it.
            onnx, start = export.export_features(Hog(), CROP_SIZE), []
        features, drawn = OutlineFeatures(onnx, torch.get_num_threads()), self._windows()
        windows = [next(drawn) for _ in watch(range(plan.tree_crops), "crops")]
        seen = ((each, features(each.crop)[0]) for each in watch(windows, "templates"))
        trees = first_trees(windows, *(start or discriminants(seen)))
        freedom = _FREEDOM_OF_HOG if plan.hog else _FREEDOM_OF_LEARNED
        terms = TreeTerms(trees, sac=plan.sac, template_freedom=freedom)
        weights = encode_trees(learn_trees(terms, windows, features, watch))
        own = {bundle.OUTLINES: onnx, bundle.TREES: weights}
        return replace(plan.base, networks=plan.base.networks | own)

    def _draw(self, rng: np.random.Generator) -> tuple[NDArray[Any], ...]:
        crop = self._sampler.any(rng)
        cells = crop.landmarks()
        # A logit covers four pixels. Any one of them gives it their mean, in the long run.
        row, column = rng.integers(2, size=2)
        allowed = crop.masks[row::2, column::2, 0].astype(np.int16)
        return (
            crop.image,
            allowed,
            _NO_LANDMARKS if cells is None else cells,
            np.array(cells is not None),
        )

    def _windows(self) -> Iterator[Labelled]:
        """Cars of every view about as often, by the view that the And-Or graph gives them."""
        rng, counts = np.random.default_rng(0), np.zeros(len(VIEWS))
        pipeline = Pipeline(Settings(backend="openvino", threads=1), self._plan.base)
        misses = 0
        while misses < _MOST_MISSES:
            car = _labelled(pipeline, self._sampler.car(rng))
            misses = misses + 1 if car is None else 0
            if car and rng.random() < (counts.min() + _EVEN_FROM) / (counts[car.view] + _EVEN_FROM):
                counts[car.view] += 1
                yield car
                if counts.sum() % _NEGATIVE_EVERY == 1:
                    yield Labelled(self._sampler.no_car(rng).image, car.view, None)
        raise InputError("the masks show no car's body, or no car has a view; check the labels")


def _resumed(model: OutlineModel, files: dict[str, bytes]) -> bool:
    """Whether a bundle has an outline network, whose weights `model` then takes."""
    if bundle.TREES not in files:
        return False
    trees = decode_trees(files[bundle.TREES])
    if trees.templates.shape[-1] != model.templates.in_features:
        return False
    export.restore(ByLabel(model.network), files[bundle.OUTLINES])
    model.templates.weight.data.copy_(torch.from_numpy(trees.templates.mean(axis=0)))
    model.templates.bias.data.copy_(torch.from_numpy(trees.biases.mean(axis=0)))
    return True


def _labelled(pipeline: Pipeline, crop: Crop) -> Labelled | None:
    cells = crop.landmarks()
    if cells is None or not np.isfinite(cells[SPANS[Outline.BODY]]).all():
        return None
    points = to_fractions(cells) * CROP_SIZE
    box = boxes.clip_to_image(
        np.concatenate([np.nanmin(points, 0), np.nanmax(points, 0)]), CROP_SIZE
    )
    views = [car.view for car in pipeline.parse_photo(crop.image, cars=[to_box(box)]).cars]
    if not views or views[0] not in VIEWS:
        return None
    return Labelled(crop.image, VIEWS.index(views[0]), cells)
