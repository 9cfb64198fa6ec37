"""The state of every track of every camera, as columns."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from carfluent_ros.arrays import Floats, Indices, Mask
from carfluent_ros.fluents.events import FLUENTS
from carfluent_ros.imaging.patches import PATCH_PX
from carfluent_ros.runtime.backend import Backend, DeviceTensor, DeviceTensors
from carfluent_ros.vocabulary import LAMPS, PANELS, PARSED_TYPES, PARTS, VIEWS

MAX_TRACKS = 100
"""For each camera. Beyond it, the tallest are kept."""
MIN_TRACK_HEIGHT_PX = 24
"""The height from which a vehicle's view and lamps are read. Its parts need `min_height`."""
FREE = -1
"""The `camera_index` of an unused row."""
_MIN_CAPACITY = 16

AllocateState = Callable[[int], DeviceTensors]


def _declare_column(
    *shape: int, dtype: DTypeLike = float, default: object = 0, model: bool = False
) -> Any:
    """Declare a column of rows of `shape`. `model` marks those that `reset_model_state` resets."""
    return field(
        default_factory=lambda: np.empty((0, *shape), dtype),
        metadata={"default": default, "model": model},
    )


@dataclass(eq=False)
class TrackTable:
    """One row a track. Stamps are in seconds on its camera's clock, and boxes in its pixels."""

    backend: Backend
    state_allocators: Mapping[str, AllocateState]
    """By stage name, the function that returns so many rows of its initial state."""

    camera_index: Indices = _declare_column(dtype=int, default=FREE)
    track_id: Indices = _declare_column(dtype=int)
    score: Floats = _declare_column()
    class_probabilities: Floats = _declare_column(3)
    is_confirmed: Mask = _declare_column(dtype=bool)
    is_external: Mask = _declare_column(dtype=bool)
    source_id: NDArray[np.object_] = _declare_column(dtype=object, default="")

    # The box filter, and the boxes that it implies.
    box_mean: Floats = _declare_column(3, 4)
    box_covariance: Floats = _declare_column(3, 3)
    box: Floats = _declare_column(4)
    patch_box: Floats = _declare_column(4)
    patch_stamp: Floats = _declare_column()
    is_steady: Mask = _declare_column(dtype=bool)
    """Whether flow last found the patch near its prediction. If not, it runs in every frame."""
    is_low_rate: Mask = _declare_column(dtype=bool)
    """Whether a steady track gets fewer patches than the `signals` stage could read."""

    # The last matched detection.
    detection_stamp: Floats = _declare_column()
    detection_box: Floats = _declare_column(4)
    detection_velocity: Floats = _declare_column(2)
    """The centre's velocity between detections. Unlike flow, it cannot follow an occluder."""
    is_detected: Mask = _declare_column(dtype=bool)
    """Whether the camera's latest detections included the track."""

    # The results of the `parse` stage.
    parse_stamp: Floats = _declare_column()
    """Before the first parse, the stamp at which the track began to wait for it."""
    parse_count: Indices = _declare_column(dtype=int, model=True)
    is_near: Mask = _declare_column(dtype=bool)
    view_probabilities: Floats = _declare_column(len(VIEWS), model=True)
    type_probabilities: Floats = _declare_column(len(PARSED_TYPES), model=True)
    is_car: Mask = _declare_column(dtype=bool, default=True, model=True)
    part_probabilities: Floats = _declare_column(len(PARTS), 3, model=True)
    part_boxes: Floats = _declare_column(len(PARTS), 4, model=True)
    """As fractions of `patch_box`, so that they move with it between parses."""
    part_statuses: Indices = _declare_column(len(PARTS), dtype=int, model=True)
    panel_motions: Indices = _declare_column(len(PANELS), dtype=int, model=True)
    panel_possibly_open: Mask = _declare_column(dtype=bool, model=True)
    lamp_visible: Mask = _declare_column(len(LAMPS), dtype=bool, model=True)

    # The results of the `signals` and `manoeuvres` stages. States index their enumerations.
    signals_stamp: Floats = _declare_column(default=-math.inf, model=True)
    blinker_state: Indices = _declare_column(dtype=int, model=True)
    blinker_confidence: Floats = _declare_column(model=True)
    brake_state: Indices = _declare_column(dtype=int, model=True)
    brake_confidence: Floats = _declare_column(model=True)
    is_settled: Mask = _declare_column(dtype=bool, model=True)
    manoeuvres_stamp: Floats = _declare_column(default=-math.inf, model=True)
    manoeuvre_state: Indices = _declare_column(dtype=int, model=True)
    manoeuvre_confidence: Floats = _declare_column(model=True)

    # All stages' fluents. A probability of -1 means that the fluent is not being read.
    fluent_probabilities: Floats = _declare_column(len(FLUENTS), default=-1, model=True)
    fluent_active: Mask = _declare_column(len(FLUENTS), dtype=bool, model=True)
    fluent_observable: Mask = _declare_column(len(FLUENTS), dtype=bool, model=True)
    fluent_onsets: Floats = _declare_column(len(FLUENTS))

    # What the caller was last told.
    is_reported: Mask = _declare_column(dtype=bool)
    event_active: Mask = _declare_column(len(FLUENTS), dtype=bool)
    event_onsets: Floats = _declare_column(len(FLUENTS))
    event_confidences: Floats = _declare_column(len(FLUENTS))

    def __post_init__(self) -> None:
        self.stage_states = {name: allocate(0) for name, allocate in self.state_allocators.items()}
        """By stage name, its columns on the device. Only the stage's graphs interpret them."""
        self.patch = self.backend.allocate((0, PATCH_PX, PATCH_PX, 3), np.uint8)
        """On the device: the pixels at `patch_box`, as of `patch_stamp`."""

    def get_patches(self, rows: Indices) -> DeviceTensor:
        return self.patch[self.backend.to_device(rows)]

    def get_rows(self, camera_index: int) -> Indices:
        """Return the rows of one camera's tracks, oldest first."""
        rows = (self.camera_index == camera_index).nonzero()[0]
        return np.asarray(rows[self.track_id[rows].argsort()])

    def allocate_rows(self, camera_index: int, track_ids: Indices) -> Indices:
        """Return a row of default values for each of `track_ids`."""
        shortage = len(track_ids) - np.count_nonzero(self.camera_index == FREE)
        if shortage > 0:
            self._grow(max(shortage, len(self.camera_index), _MIN_CAPACITY))
        rows = (self.camera_index == FREE).nonzero()[0][: len(track_ids)]
        self.reset_model_state(rows)
        for column in _COLUMNS:
            if not column.metadata["model"]:
                self.__dict__[column.name][rows] = column.metadata["default"]
        self.camera_index[rows] = camera_index
        self.track_id[rows] = track_ids
        return np.asarray(rows)

    def release_rows(self, rows: Indices) -> None:
        self.camera_index[rows] = FREE

    def reset_model_state(self, rows: Indices) -> None:
        """Make all that the graphs have read of `rows` unknown. The tracks themselves stay."""
        for column in _COLUMNS:
            if column.metadata["model"]:
                self.__dict__[column.name][rows] = column.metadata["default"]
        device_rows = self.backend.to_device(rows)
        for state in self.stage_states.values():
            for values in state.values():
                self.backend.zero_rows(values, device_rows)

    def store_state(self, stage_name: str, rows: Indices, state: DeviceTensors) -> None:
        device_rows = self.backend.to_device(rows)
        for name, column in self.stage_states[stage_name].items():
            column[device_rows] = state[name]

    def _grow(self, row_count: int) -> None:
        capacity = len(self.camera_index)
        # The device may run out of memory, so nothing is changed until its columns exist.
        states = {
            name: allocate(capacity + row_count) for name, allocate in self.state_allocators.items()
        }
        for stage_name, state in self.stage_states.items():
            for name, values in state.items():
                states[stage_name][name][:capacity] = values
        patch = self.backend.allocate_like(self.patch, capacity + row_count)
        patch[:capacity] = self.patch
        self.stage_states = states
        self.patch = patch
        for column in _COLUMNS:
            values = self.__dict__[column.name]
            added = np.full(
                (row_count, *values.shape[1:]), column.metadata["default"], values.dtype
            )
            self.__dict__[column.name] = np.concatenate([values, added])


_COLUMNS = [column for column in fields(TrackTable) if column.metadata]
