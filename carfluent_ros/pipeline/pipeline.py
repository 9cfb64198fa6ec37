"""From frames to scenes. The node, the command line and library users all call `Pipeline`."""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence

from carfluent_ros.aog.features import FeatureExtractor
from carfluent_ros.arrays import Image
from carfluent_ros.detection.detections import Detections
from carfluent_ros.detection.multiscale import detect_multiscale
from carfluent_ros.errors import InputError
from carfluent_ros.geometry.calibration import Calibration
from carfluent_ros.pipeline import photos
from carfluent_ros.pipeline.backend_selection import select_backend
from carfluent_ros.pipeline.camera import CameraState
from carfluent_ros.pipeline.frames import FrameContext
from carfluent_ros.pipeline.observations import TrackObservation
from carfluent_ros.pipeline.step import PipelineStep, reset_camera
from carfluent_ros.pipeline.table import TrackTable
from carfluent_ros.runtime.bundle import PARTS, Bundle, load_bundle
from carfluent_ros.scene import Box, Event, Frame, Scene
from carfluent_ros.settings import LIVE, Settings
from carfluent_ros.system.blas import BlasThreadLimit
from carfluent_ros.system.timer import StageTimer

_DEFAULT_CAMERA = ""


class Pipeline:
    """It is causal: a scene depends on no later frame. It is not thread-safe."""

    def __init__(
        self,
        settings: Settings | None = None,
        model: Bundle | None = None,
        *,
        fast_start: bool = False,
    ) -> None:
        """`model` replaces the bundle that `settings` names.

        `fast_start` compiles only batches of one row on a CPU, which suits photos.
        """
        self.settings = settings or Settings()
        self.model = model or load_bundle(self.settings)
        self.choice = select_backend(self.model, self.settings, fast_start=fast_start)
        """The back end, and why it was chosen."""
        self.timer = StageTimer()
        self.record_observations = False
        self.observations: dict[int, TrackObservation] = {}
        """By track id, the graphs' inputs in the last step, if `record_observations` is set."""
        self._models = models = self.choice.models
        state_allocators = {
            "parse": models.parse.allocate_state,
            "signals": models.signals.allocate_state,
            "manoeuvres": models.manoeuvres.allocate_state,
        }
        self._table = TrackTable(models.backend, state_allocators)
        self._cameras: dict[str, CameraState] = {}
        self._track_ids = itertools.count(1)
        self._blas_thread_limit = BlasThreadLimit()

    @functools.cached_property
    def feature_extractor(self) -> FeatureExtractor:
        """The bundle's part network on the CPU, for the clip classifier."""
        force_fp32 = self.settings.precision == "f32"
        network = self.model.networks[PARTS]
        return FeatureExtractor(network, self.settings.threads, force_fp32=force_fp32)

    def process(self, frame: Frame) -> Scene:
        """Raise `InputError`, and change nothing, for a frame that cannot be used."""
        return self.process_together({_DEFAULT_CAMERA: frame})[_DEFAULT_CAMERA]

    def process_together(
        self, frames: Mapping[str, Frame], on_error: Callable[[str, Exception], None] | None = None
    ) -> dict[str, Scene]:
        """Process one frame of each of several cameras, by name, in shared batches.

        Each camera has its own tracks and clock, and ids are unique across them. An unusable frame
        gives an `InputError` and changes nothing. Any other exception resets its camera alone.
        Both go to `on_error` with the camera's name, or without it are raised. No event is lost
        either way: those that were not returned come with the camera's next scene or `reset`.
        """
        self.timer.restart()
        contexts = {}
        for name, frame in frames.items():
            if name not in self._cameras:
                self._cameras[name] = CameraState(len(self._cameras))
            try:
                contexts[name] = FrameContext.from_frame(frame, self._cameras[name])
            except Exception as error:
                if on_error is None:
                    raise
                on_error(name, error)
        step = PipelineStep(
            self._table,
            self._models,
            self.settings,
            self.timer,
            self._track_ids,
            self.record_observations,
        )
        with self._blas_thread_limit:
            step.run(list(contexts.values()))
        self.observations = step.observations
        for context in step.errors:
            reset_camera(self._table, context.camera)
        scenes = {}
        for name, context in contexts.items():
            if context in step.errors:
                if on_error is None:
                    raise step.errors[context]
                on_error(name, step.errors[context])
            elif context.scene is not None:
                scenes[name] = context.scene
        for name in scenes:
            self._cameras[name].pending_events.clear()
        return scenes

    def retune(self, settings: Settings) -> None:
        """Continue with other `LIVE` settings, and keep all tracks."""
        for name in Settings.model_fields.keys() - LIVE:
            if getattr(settings, name) != getattr(self.settings, name):
                raise InputError(f"{name} can't change in a running pipeline; make a new one")
        self.settings = settings

    def reset(self, camera: str | None = None) -> tuple[Event, ...]:
        """Drop the tracks of one camera or of all, and return the ends of their active fluents."""
        self.observations = {}
        events: tuple[Event, ...] = ()
        for name, state in self._cameras.items():
            if camera in (None, name):
                reset_camera(self._table, state)
                events += state.take_events()
        return events

    def parse_photo(
        self,
        photo: Image,
        *,
        cars: Sequence[Box] | None = None,
        calibration: Calibration | None = None,
    ) -> Scene:
        """Parse a still photo's `cars`, or those that the detector finds. It keeps no state."""
        frame = Frame(photo, 0.0, calibration=calibration)
        context = FrameContext.from_frame(frame, CameraState(0))
        with self._blas_thread_limit:
            if cars is None:
                detector = self._models.detector
                detections = detect_multiscale(detector, context.image, self.settings.min_score)
            else:
                detections = Detections.from_boxes(cars)
            return photos.parse_photo(context, detections, self._models, self.settings)

    def detect(self, photo: Image, min_score: float, *, multiscale: bool = False) -> Detections:
        """Return the detector's boxes, which the And-Or graph has not yet filtered."""
        image = FrameContext.from_frame(Frame(photo, 0.0), CameraState(0)).image
        with self._blas_thread_limit:
            if multiscale:
                return detect_multiscale(self._models.detector, image, min_score)
            return self._models.detector.detect(image, min_score)
