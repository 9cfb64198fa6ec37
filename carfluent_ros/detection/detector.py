"""Faster R-CNN on a batch of images, as two fixed-shape graphs with suppression between them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from carfluent_ros.arrays import Floats
from carfluent_ros.detection.decoding import decode_detections, decode_proposals, tile_anchors
from carfluent_ros.detection.detections import Detections
from carfluent_ros.imaging.pyramid import Pyramid
from carfluent_ros.runtime import bundle
from carfluent_ros.runtime.backend import Backend, DeviceTensors, Graph, HostTensors, Size
from carfluent_ros.runtime.stage import Program, Stage

INPUT_SIZES = ((640, 384), (896, 288), (576, 448), (384, 640))
"""Input sizes of equal cost. An image is letterboxed into the one that shrinks it least."""
CANDIDATES_PER_PROPOSAL = 12

_MAX_UPSCALE = 2.0
_MIN_PROPOSALS_PER_VEHICLE = 3
"""With fewer, some vehicles get no proposal, and the image counts as crowded."""
_CROWDED_PROPOSAL_FACTOR = 4


@dataclass(frozen=True)
class _Networks:
    """Both graphs, compiled for one input size."""

    rpn: Stage
    roi_head: Program
    feature_names: list[str]
    anchors: list[Floats]
    """(H * W * A, 4) for each level."""


@dataclass(frozen=True)
class RpnOutput:
    """The first graph's results for the images of a batch that share an input size."""

    input_size: Size
    image_indices: list[int]
    image_sizes: list[Size]
    scaled_sizes: list[Size]
    """The images' sizes inside the letterbox."""
    features: DeviceTensors
    candidates: DeviceTensors
    """The `indices<level>`, `logits<level>` and `deltas<level>` of each level's best anchors."""


class Detector:
    def __init__(self, model: bundle.Bundle, backend: Backend, batch_sizes: Sequence[int]) -> None:
        self.spec = model.detector
        self.batch_sizes = batch_sizes
        self._model = model
        self._backend = backend
        zoom = self.spec.zoom
        self._input_sizes = [(width * zoom, height * zoom) for width, height in INPUT_SIZES]
        self._networks: dict[Size, _Networks] = {}
        for input_size in self._input_sizes if backend.is_gpu else self._input_sizes[:1]:
            self._get_networks(input_size)

    def detect(self, image: Pyramid, min_score: float, scale: float = 1) -> Detections:
        """Detect in one image, at `scale` times the size at which it fills the network's input."""
        outputs = self.run_rpn([image], any_crowded=True, scale=scale)
        candidates = self._backend.to_host([output.candidates for output in outputs])
        (detections,) = self.run_roi_head(outputs, candidates, [False], min_score)
        if self.is_crowded(detections):
            (detections,) = self.run_roi_head(outputs, candidates, [True], min_score)
        return detections

    def is_crowded(self, detections: Detections) -> bool:
        """Return whether an image with these detections needs more proposals."""
        vehicle_count = np.count_nonzero(detections.scores > 0.5)
        return bool(vehicle_count * _MIN_PROPOSALS_PER_VEHICLE > self.spec.proposals)

    def fit_input(self, image_size: Size) -> tuple[float, Size]:
        """Return the factor by which an image is resized, and the input size that it gets."""
        scale, input_size = max(
            (min(width / image_size[0], height / image_size[1]), (width, height))
            for width, height in self._input_sizes
        )
        return min(scale, _MAX_UPSCALE), input_size

    def run_rpn(
        self, images: Sequence[Pyramid], *, any_crowded: bool, scale: float = 1
    ) -> list[RpnOutput]:
        """Run the backbone and the region proposal network, without synchronising."""
        groups: dict[Size, dict[int, Size]] = {}
        for index, image in enumerate(images):
            factor, input_size = self.fit_input(image.size)
            width, height = (max(round(side * factor * scale), 1) for side in image.size)
            groups.setdefault(input_size, {})[index] = (width, height)
        count = CANDIDATES_PER_PROPOSAL * self._get_proposal_count(any_crowded)
        outputs = []
        for input_size, sizes in groups.items():
            networks = self._get_networks(input_size)
            group = [images[index] for index in sizes]
            scaled_sizes = list(sizes.values())
            pixels = self._backend.letterbox(group, scaled_sizes, input_size)
            maps = networks.rpn.run({"image": pixels}, networks.rpn.tensor_names).outputs
            candidates: DeviceTensors = {}
            for level, anchors in enumerate(networks.anchors):
                best = self._backend.select_top_k(
                    maps[f"objectness{level}"], maps[f"deltas{level}"], min(count, len(anchors))
                )
                candidates |= dict(zip(_get_candidate_names(level), best, strict=True))
            features = {name: maps[name] for name in networks.feature_names}
            image_sizes = [image.size for image in group]
            outputs.append(
                RpnOutput(input_size, list(sizes), image_sizes, scaled_sizes, features, candidates)
            )
        return outputs

    def run_roi_head(
        self,
        outputs: Sequence[RpnOutput],
        candidates: Sequence[HostTensors],
        crowded: Sequence[bool],
        min_score: float,
    ) -> list[Detections]:
        """Return the detections of each image given to `run_rpn`, with one synchronisation.

        `candidates` holds the downloaded `candidates` of each of `outputs`.
        """
        pending = []
        head_outputs = []
        for output, downloaded in zip(outputs, candidates, strict=True):
            for row, index in enumerate(output.image_indices):
                count = self._get_proposal_count(crowded[index])
                proposals = self._select_proposals(output, downloaded, row, count)
                pending.append(
                    (index, proposals, output.scaled_sizes[row], output.image_sizes[row])
                )
                head_outputs.append(self.classify_regions(output, row, proposals))
        detections = {}
        for (index, proposals, scaled_size, image_size), head in zip(
            pending, self._backend.to_host(head_outputs), strict=True
        ):
            deltas = head["deltas"] / self.spec.delta_weights
            scaled = decode_detections(
                proposals, head["probabilities"], deltas, scaled_size, min_score
            )
            corners = scaled.boxes * (image_size * 2) / (scaled_size * 2)
            detections[index] = Detections(corners, scaled.scores, scaled.class_probabilities)
        return [detections[index] for index in range(len(detections))]

    def classify_regions(self, output: RpnOutput, row: int, proposals: Floats) -> DeviceTensors:
        """Return the `probabilities` (n, 4) and `deltas` (n, 4, 4) of one image's `proposals`."""
        backend = self._backend
        head = self._networks[output.input_size].roi_head
        for name, features in output.features.items():
            head.tensors[name][0] = features[row]
        regions = backend.to_device(proposals / (output.input_size * 2))
        results = {
            name: backend.allocate_like(head.tensors[name], len(proposals))
            for name in ("probabilities", "deltas")
        }
        for start in range(0, len(proposals), self.spec.proposals):
            count = min(self.spec.proposals, len(proposals) - start)
            head.tensors["regions"][:count] = regions[start : start + count]
            head.launch()
            for name, values in results.items():
                values[start : start + count] = head.tensors[name][:count]
        return results

    def _get_proposal_count(self, is_crowded: bool) -> int:
        return self.spec.proposals * (_CROWDED_PROPOSAL_FACTOR if is_crowded else 1)

    def _select_proposals(
        self, output: RpnOutput, candidates: HostTensors, row: int, max_count: int
    ) -> Floats:
        by_level = []
        for level, anchors in enumerate(self._networks[output.input_size].anchors):
            indices, logits, deltas = (
                candidates[name][row] for name in _get_candidate_names(level)
            )
            # The anchor index breaks ties, so that the order in which they arrive has no effect.
            best = np.lexsort((indices, -logits))[: CANDIDATES_PER_PROPOSAL * max_count]
            size = output.scaled_sizes[row]
            by_level.append(
                decode_proposals(
                    anchors[indices[best]], logits[best], deltas[best], size, max_count
                )
            )
        proposals, logits = map(np.concatenate, zip(*by_level, strict=True))
        return np.asarray(proposals[(-logits).argsort(kind="stable")[:max_count]])

    def _get_networks(self, input_size: Size) -> _Networks:
        if input_size not in self._networks:
            self._networks[input_size] = self._compile_networks(input_size)
        return self._networks[input_size]

    def _compile_networks(self, input_size: Size) -> _Networks:
        backend = self._backend
        graph = Graph(self._model.networks[bundle.PROPOSALS], "proposals")
        rpn = Stage(backend, [graph], self.batch_sizes, {"image": (*input_size[::-1], 3)})
        feature_names = [name for name in rpn.tensor_names if name.startswith("features")]
        inputs = {name: rpn.allocate_tensor(name, 1) for name in feature_names}
        inputs["regions"] = backend.allocate((self.spec.proposals, 4), np.float32)
        # An 8-bit mantissa would misplace a region by whole pixels.
        graph = Graph(self._model.networks[bundle.REGIONS], "regions", force_fp32=True)
        anchors = []
        for level, cell_anchors in enumerate(self.spec.anchors):
            _, height, width = rpn.get_row_shape(f"objectness{level}")
            anchors.append(tile_anchors(np.array(cell_anchors), (width, height), input_size))
        return _Networks(rpn, Program(backend, [graph], 1, inputs), feature_names, anchors)


def _get_candidate_names(level: int) -> tuple[str, str, str]:
    return f"indices{level}", f"logits{level}", f"deltas{level}"
