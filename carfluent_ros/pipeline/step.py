"""The stages of one step, in order.

A phase runs once on all frames. If it raises, it has changed nothing that it cannot repeat, so it
runs again on each frame alone, and only the frames on which it still raises drop out of the step.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from carfluent_ros.arrays import Floats
from carfluent_ros.pipeline import fluents, parsing, queries, tracks
from carfluent_ros.pipeline.batch import Batch, Occluders
from carfluent_ros.pipeline.camera import CameraState
from carfluent_ros.pipeline.cars import build_cars
from carfluent_ros.pipeline.events import end_fluents, release_tracks, update_events
from carfluent_ros.pipeline.frames import FrameContext
from carfluent_ros.pipeline.models import LoadedModels
from carfluent_ros.pipeline.observations import (
    RECORDED_PARSE_TENSORS,
    TrackObservation,
    build_observations,
)
from carfluent_ros.pipeline.table import TrackTable
from carfluent_ros.scene import Scene
from carfluent_ros.settings import Settings
from carfluent_ros.system.timer import StageName, StageTimer
from carfluent_ros.vocabulary import EndReason, ImageState

Contexts = Sequence[FrameContext]


def reset_camera(table: TrackTable, camera: CameraState) -> None:
    """Release the camera's tracks, and queue the ends of their fluents."""
    release_tracks(table, camera, table.get_rows(camera.index), EndReason.RESET)
    camera.reset_recording()


@dataclass
class PipelineStep:
    table: TrackTable
    models: LoadedModels
    settings: Settings
    timer: StageTimer
    track_ids: Iterator[int]
    record_observations: bool
    observations: dict[int, TrackObservation] = field(default_factory=dict)
    errors: dict[FrameContext, Exception] = field(default_factory=dict)
    _parses: dict[int, Mapping[str, Floats]] = field(default_factory=dict)
    _batch: Batch | None = None

    def run(self, contexts: Contexts) -> None:
        """Give each of `contexts` its `scene`, or an entry in `errors`."""
        self._run_per_frame(self._begin_frame, contexts)
        self._run_batched(
            self._measure_tracks, [context for context in contexts if not context.is_blind]
        )
        self._run_per_frame(self._associate_detections, contexts)
        self._batch = None  # From here on, no track starts or ends.
        moving = [context for context in contexts if context.image_state is ImageState.OK]
        self._run_batched(tracks.crop_patches, contexts)
        self.timer.record_stage(StageName.TRACK)
        self._run_batched(self._parse_tracks, moving)
        self._run_per_frame(self._estimate_ego_motion, moving)
        self.timer.record_stage(StageName.EGO_MOTION)
        self._run_batched(self._select_reported, moving)
        self._run_batched(self._read_fluents, moving)
        self._run_batched(self._build_scenes, contexts)
        self._run_per_frame(self._estimate_poses, contexts)
        self.timer.record_stage(StageName.SCENE)

    def _run_per_frame(self, phase: Callable[[FrameContext], None], contexts: Contexts) -> None:
        for context in contexts:
            try:
                if context not in self.errors:
                    phase(context)
            except Exception as error:  # noqa: BLE001 (the caller receives it)
                self.errors[context] = error

    def _run_batched(self, phase: Callable[[Batch], None], contexts: Contexts) -> None:
        remaining = [context for context in contexts if context not in self.errors]
        try:
            if remaining:
                phase(self._get_batch(remaining))
        except Exception as error:  # noqa: BLE001 (the caller receives it)
            if len(remaining) == 1:
                self.errors[remaining[0]] = error
            else:
                self._run_per_frame(lambda alone: phase(self._get_batch([alone])), remaining)

    def _get_batch(self, contexts: Contexts) -> Batch:
        if self._batch is None or self._batch.contexts != contexts:
            self._batch = Batch(self.table, contexts)
        return self._batch

    def _begin_frame(self, context: FrameContext) -> None:
        table = self.table
        camera = context.camera
        if context.elapsed is None:
            reset_camera(table, camera)
        camera.last_stamp = context.stamp
        camera.image_size = context.image.size
        context.image_state = camera.image_monitor.update(context.frame.image, context.stamp)
        if context.is_blind:
            release_tracks(table, camera, table.get_rows(camera.index), EndReason.RESET)
            camera.reset_tracking()
            return
        if context.image_state is ImageState.FROZEN:
            # The image may move again, so its tracks stay, but it is no evidence about them.
            rows = table.get_rows(camera.index)
            end_fluents(table, camera, rows, EndReason.RESET)
            table.reset_model_state(rows)
        period = context.elapsed or 0
        context.is_keyframe = camera.advance_schedule(context.stamp, period, self.settings.stride)
        camera.patch_rate.advance(context.stamp, self.models.specs.signals.min_interval_s)
        camera.manoeuvre_rate.advance(context.stamp, self.models.specs.manoeuvres.min_interval_s)

    def _measure_tracks(self, batch: Batch) -> None:
        """Run optical flow and the detector, with two synchronisations."""
        detector = self.models.detector
        self.table.backend.upload_images(batch.images)
        prediction = tracks.predict_tracks(batch, self.models.flow)
        self.timer.record_stage(StageName.TRACK)
        keyframes = [
            context
            for context in batch.contexts
            if context.is_keyframe and context.frame.detect and context.detections is None
        ]
        crowded = [context.camera.is_crowded for context in keyframes]
        images = [context.image for context in keyframes]
        rpn_outputs = detector.run_rpn(images, any_crowded=any(crowded))
        flow, *candidates = self.table.backend.to_host(
            [prediction.flow_outputs, *(output.candidates for output in rpn_outputs)]
        )
        if keyframes:
            min_score = min(tracks.MIN_MATCH_SCORE, self.settings.min_score)
            results = detector.run_roi_head(rpn_outputs, candidates, crowded, min_score)
            for context, detections in zip(keyframes, results, strict=True):
                context.detections = detections
                context.camera.is_crowded = detector.is_crowded(detections)
            self.timer.record_stage(StageName.DETECT)
        tracks.correct_with_flow(batch, prediction, flow)
        tracks.release_departed_tracks(batch)

    def _associate_detections(self, context: FrameContext) -> None:
        if context.detections is not None and not context.is_blind:
            tracks.correct_with_detections(
                self.table, context, context.detections, self.settings, self.track_ids
            )
            tracks.limit_track_count(self.table, context)

    def _parse_tracks(self, batch: Batch) -> None:
        parsing.expire_model_state(batch)
        indices = parsing.schedule_parses(batch, self.settings)
        if not len(indices):
            self.timer.record_stage(StageName.TRACK)
            return
        min_height = self.settings.min_height
        recorded = RECORDED_PARSE_TENSORS if self.record_observations else ()
        outputs = parsing.parse_tracks(
            batch, indices, self.models, min_height, extra_outputs=recorded
        )
        if recorded:
            rows = batch.rows[indices]
            for index in np.flatnonzero(queries.find_readable(self.table, rows, min_height)):
                track_id = int(self.table.track_id[rows[index]])
                self._parses[track_id] = {name: outputs[name][index].copy() for name in recorded}
        self.timer.record_stage(StageName.PARSE)

    def _estimate_ego_motion(self, context: FrameContext) -> None:
        camera = context.camera
        track_boxes = self.table.box[self.table.camera_index == camera.index]
        foreground = np.concatenate([track_boxes, context.ego_boxes])
        camera.ego_estimator.update(
            context.image, context.stamp, foreground, context.frame.odometry
        )

    def _select_reported(self, batch: Batch) -> None:
        self.table.is_reported[batch.rows] = queries.filter_false_positives(
            self.table, batch.rows, batch.is_active, self.settings.min_height
        )

    def _read_fluents(self, batch: Batch) -> None:
        cameras = [context.camera for context in batch.contexts]
        if any(camera.patch_rate.is_due or camera.manoeuvre_rate.is_due for camera in cameras):
            self._run_fluent_stages(batch)
        if self.record_observations:
            self.observations |= build_observations(batch, self._parses)

    def _run_fluent_stages(self, batch: Batch) -> None:
        """Run the `signals` and `manoeuvres` stages, with one synchronisation."""
        occluders = Occluders(batch)
        signal_indices, signals = fluents.launch_signals(batch, self.models.signals, occluders)
        self.timer.record_stage(StageName.LAMPS)
        manoeuvre_indices, manoeuvres = fluents.launch_manoeuvres(
            batch, self.models.manoeuvres, occluders
        )
        outputs = self.table.backend.to_host([signals.outputs, manoeuvres.outputs])
        if len(signal_indices):
            fluents.store_signals(batch, signal_indices, signals.state, outputs[0])
        if len(manoeuvre_indices):
            fluents.store_manoeuvres(batch, manoeuvre_indices, manoeuvres.state, outputs[1])
        self.timer.record_stage(StageName.FLUENTS)

    def _build_scenes(self, batch: Batch) -> None:
        self.table.is_reported[batch.rows] &= batch.is_active  # A frozen frame selects none anew.
        cars_by_frame = build_cars(batch, self.settings.min_height)
        update_events(batch)
        for context, cars in zip(batch.contexts, cars_by_frame, strict=True):
            events = tuple(context.camera.pending_events)
            context.scene = Scene(context.stamp, context.image_state, cars, events)

    def _estimate_poses(self, context: FrameContext) -> None:
        assert context.scene is not None
        estimator = context.camera.pose_estimator
        context.scene = estimator.locate(context.scene, context.frame, self.settings)
