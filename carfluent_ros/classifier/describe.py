"""The descriptors of each car in a clip, from the pipeline's observations."""

import math
from collections.abc import Iterable

import numpy as np

from carfluent_ros.aog.crop import CROP_SIZE, get_crop_window
from carfluent_ros.aog.features import FeatureExtractor
from carfluent_ros.arrays import Floats, Image
from carfluent_ros.classifier.features import Feature
from carfluent_ros.classifier.flow import DenseFlow
from carfluent_ros.classifier.tps import TPS_LENGTH, PartSample, compute_tps
from carfluent_ros.classifier.trajectories import TrajectoryExtractor
from carfluent_ros.errors import InputError
from carfluent_ros.imaging.pyramid import Pyramid
from carfluent_ros.ops import boxes
from carfluent_ros.pipeline import TrackObservation
from carfluent_ros.playback import Step
from carfluent_ros.scene import Car
from carfluent_ros.vocabulary import PAPER_FLUENTS, VIEWS

MAX_CLIP_DURATION_S = 30
_MIN_FLOW_INTERVAL_S = 0.06
_MIN_CNN_INTERVAL_S = 0.25
_MIN_CNN_SAMPLES = 3
_POOLED_ROWS = 4
_POOLED_COLUMNS = 5
_VIEW_AZIMUTHS = np.arange(len(VIEWS)) * 2 * np.pi / len(VIEWS)
_VIEW_HEADINGS = np.column_stack([np.sin(_VIEW_AZIMUTHS), np.cos(_VIEW_AZIMUTHS)])

Description = dict[Feature, Floats]
"""A set of rows for the features that VLAD encodes, and one vector for the others."""


class _DescriptionBuilder:
    """Accumulates the descriptors of one car."""

    def __init__(self, feature_extractor: FeatureExtractor, dense_flow: DenseFlow) -> None:
        self._feature_extractor = feature_extractor
        self._trajectories = TrajectoryExtractor(dense_flow)
        self._part_sample: PartSample | None = None
        self._last_cropped: TrackObservation | None = None
        self._tps_rows = [np.empty((0, TPS_LENGTH))]
        self._cnn_stamp = -math.inf
        self.cnn_samples: list[Floats] = []
        self._probabilities: list[list[float]] = []

    def add_frame(self, image: Pyramid, observation: TrackObservation, car: Car) -> None:
        self._probabilities.append([car.chances.get(fluent, 0) for fluent in PAPER_FLUENTS])
        if observation.parse is not None:
            sample = PartSample.from_parse(observation, observation.parse)
            if self._part_sample is not None:
                self._tps_rows.append(compute_tps(self._part_sample, sample)[None])
            self._part_sample = sample
        previous = self._last_cropped or observation
        elapsed = observation.stamp - previous.stamp
        if self._last_cropped is not None and elapsed < _MIN_FLOW_INTERVAL_S:
            return
        self._last_cropped = observation
        crop = image.crop_and_resize(get_crop_window(observation.patch_box), CROP_SIZE)
        self._trajectories.add_crop(crop, elapsed, _compute_car_features(previous, observation))
        if observation.stamp - self._cnn_stamp >= _MIN_CNN_INTERVAL_S:
            self._cnn_stamp = observation.stamp
            self.cnn_samples.append(self._pool_features(crop))

    def _pool_features(self, crop: Image) -> Floats:
        features = self._feature_extractor(crop)
        channel_count, _, width = features.shape
        blocks = features.reshape(
            channel_count, _POOLED_ROWS, -1, _POOLED_COLUMNS, width // _POOLED_COLUMNS
        )
        return np.asarray(blocks.mean(axis=(2, 4)).ravel())

    def build_description(self) -> Description:
        """The CNN descriptor, which replaces C3D, is the features' mean and their net change."""
        samples = np.array(self.cnn_samples)
        third = len(samples) // 3
        change = samples[-third:].mean(axis=0) - samples[:third].mean(axis=0)
        probabilities = np.array(self._probabilities)
        streaming = [probabilities.max(axis=0), np.sqrt(probabilities.mean(axis=0))]
        return {
            Feature.TPS: np.concatenate(self._tps_rows).astype(np.float32),
            Feature.TRAJECTORIES: np.concatenate(self._trajectories.descriptors),
            Feature.CNN: np.concatenate([0.3 * samples.mean(axis=0), change]),
            Feature.STREAMING: np.concatenate(streaming),
        }


def _compute_car_features(previous: TrackObservation, current: TrackObservation) -> Floats:
    """Return the car's lateral velocity, rate of growth, log aspect ratio and heading (5,)."""
    elapsed = max(current.stamp - previous.stamp, 1e-3)
    width, height = boxes.get_sizes(current.patch_box)
    shift = boxes.get_centres(current.patch_box)[0] - boxes.get_centres(previous.patch_box)[0]
    yaw_flow = current.ego_motion[0] * current.image_size[0]
    velocity = (shift / elapsed - yaw_flow) / height
    growth = np.log(height / boxes.get_sizes(previous.patch_box)[1]) / elapsed
    heading = current.view_probabilities @ _VIEW_HEADINGS
    return np.array(
        [np.arcsinh(velocity), np.arcsinh(2 * growth), np.log(width / height), *heading]
    )


def check_clip_duration(duration_s: float) -> None:
    if duration_s > MAX_CLIP_DURATION_S:
        raise InputError(
            f"the clip is longer than {MAX_CLIP_DURATION_S} s; cut it, or use `carfluent run`"
        )


def describe_cars(
    steps: Iterable[Step], feature_extractor: FeatureExtractor
) -> dict[int, Description]:
    """Return, by track id, the description of each car that is observed for 0.5 s or more.

    `steps` must come from a pipeline with `record_observations` set.
    """
    builders: dict[int, _DescriptionBuilder] = {}
    dense_flow = DenseFlow()
    for step in steps:
        check_clip_duration(step.scene.stamp)
        image = Pyramid(step.frame.image)
        for car in step.scene.cars:
            if car.id in step.observations:
                if car.id not in builders:
                    builders[car.id] = _DescriptionBuilder(feature_extractor, dense_flow)
                builders[car.id].add_frame(image, step.observations[car.id], car)
    return {
        track_id: builder.build_description()
        for track_id, builder in builders.items()
        if len(builder.cnn_samples) >= _MIN_CNN_SAMPLES
    }
