"""From a car's box in an image to its landmarks and the labels of its pixels."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from carfluent_ros.arrays import Floats, Image
from carfluent_ros.imaging.pyramid import Pyramid
from carfluent_ros.ops import boxes
from carfluent_ros.runtime import bundle
from carfluent_ros.runtime.openvino_backend import compile_graph
from carfluent_ros.scene import Box
from carfluent_ros.segmentation import evidence
from carfluent_ros.segmentation.landmarks import (
    CROP_SIZE,
    OWNERS,
    SPANS,
    crop_window,
    to_fractions,
)
from carfluent_ros.segmentation.painting import Canvas
from carfluent_ros.segmentation.programme import ABSENT, best_choice
from carfluent_ros.segmentation.trees import Trees, decode_trees
from carfluent_ros.vocabulary import VIEWS, Outline, View

LEAST_HEIGHT_PX = 32
"""A lamp of a smaller car is a pixel or two, and its plate can't be read."""


class OutlineFeatures:
    """The bundle's outline network, or HOG. It runs on the CPU, whatever the back end."""

    def __init__(self, onnx: bytes, threads: int, *, exact: bool = False) -> None:
        self._run = compile_graph(onnx, [(1, *CROP_SIZE[::-1], 3)], threads, force_fp32=exact)

    def __call__(self, crop: Image) -> tuple[Floats, Floats | None]:
        """Its cells (C, h, w), which last until the next call, and any logits (h, w, labels)."""
        cells, *logits = self._run(crop[None])
        return cells[0], logits[0][0].transpose(1, 2, 0).copy() if logits else None


@dataclass(frozen=True)
class Parse:
    """The best of a view's tree in one crop."""

    view: View
    score: float
    cells: Floats
    """(landmarks, 2), NaN where absent."""
    levels: dict[Outline, int]
    """Of the outlines that are present."""


@dataclass(frozen=True)
class SegmentedCar:
    box: Box
    view: View = View.UNKNOWN
    landmarks: dict[Outline, Floats] = field(default_factory=dict)
    """(n, 2) in the photo's pixels, clockwise, for each outline that is present."""
    levels: dict[Outline, int] = field(default_factory=dict)
    canvas: Canvas | None = None
    """None for a car that is too small."""
    score: float = 0.0
    """The tree's. Below 0 it looks more like no car, as a much hidden one may."""


def parse_crop(trees: Trees, crop: Image, features: Floats, views: Sequence[View]) -> Parse:
    """The best of `views` wins."""
    segments, parses = evidence.Segments(crop), []
    for view in map(VIEWS.index, views):
        maps = evidence.appearance_maps(trees, view, features)
        cells = evidence.candidates(trees, view, maps)
        found = evidence.Evidence.gather(trees, view, maps, cells, segments)
        choice = best_choice(found.scores(trees))
        chosen = evidence.refined(maps, cells[np.arange(len(cells)), choice.candidates])
        present = choice.candidates != ABSENT
        places, levels = np.full((len(OWNERS), 2), np.nan), np.full(len(OWNERS), ABSENT)
        places[found.nodes[present]], levels[found.nodes] = chosen[present], choice.levels
        own = {name: int(levels[span.start]) for name, span in SPANS.items()}
        shown = {name: level for name, level in own.items() if level != ABSENT}
        parses.append(Parse(VIEWS[view], choice.score, places, shown))
    return max(parses, key=lambda parse: parse.score)


class Segmenter:
    """Not thread-safe."""

    def __init__(self, model: bundle.Bundle, threads: int = 1, *, exact: bool = False) -> None:
        self.trees = decode_trees(model.networks[bundle.TREES])
        self.features = OutlineFeatures(model.networks[bundle.OUTLINES], threads, exact=exact)

    def segment(self, image: Pyramid, box: Box, view: View = View.UNKNOWN) -> SegmentedCar:
        """Without the And-Or graph's `view`, the best tree wins."""
        if box[3] - box[1] < LEAST_HEIGHT_PX or box[2] - box[0] < LEAST_HEIGHT_PX / 2:
            return SegmentedCar(box, view)
        loose = crop_window(np.array(box, float))
        window = np.concatenate([np.floor(loose[:2]), np.ceil(loose[2:])])
        crop = image.crop_and_resize(window, CROP_SIZE)
        features, logits = self.features(crop)
        parse = parse_crop(self.trees, crop, features, [view] if view in VIEWS else VIEWS)
        outlines = {name: to_fractions(parse.cells[SPANS[name]]) for name in parse.levels}
        points = {
            name: window[:2] + each * boxes.get_sizes(window) for name, each in outlines.items()
        }
        canvas = Canvas(window, outlines, logits)
        return SegmentedCar(box, parse.view, points, parse.levels, canvas, parse.score)


def label_map(cars: Sequence[SegmentedCar], size: tuple[int, int]) -> Image:
    """(height, width) of `PixelLabel`. A car that stands lower in the image is in front."""
    labels = np.zeros(size[::-1], np.uint8)
    for car in sorted(cars, key=lambda car: car.box[3]):
        if car.canvas:
            car.canvas.paint(labels)
    return labels
