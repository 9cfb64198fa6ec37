"""Which tracks of one camera are parsed in a frame. Every function here is pure."""

from dataclasses import dataclass

import numpy as np

from carfluent_ros.arrays import Floats, Indices, Mask

PARSE_DEADLINE_S = 0.5
GUARANTEED_TRACKS = 30
"""So many cars of `min_height`, by priority, are parsed at least every `PARSE_DEADLINE_S`."""

_JITTER_FACTOR = 1.05
"""The next frames may come this much later than the last frame period predicts."""
_MOVING_PANEL_INTERVAL_S = 0.095
_SECOND_TRACK_INTERVAL_S = 0.19
"""For the first track after the `near_cars`."""
_FAR_INTERVAL_S = 0.39
_SMALL_INTERVAL_S = 0.59
"""Under `min_height` a parse gives only the view and the lamps' boxes, which change slowly."""
_OVERFLOW_INTERVAL_S = 0.79
"""For the tracks beyond `GUARANTEED_TRACKS`."""
_MIN_PARSES = 2
"""A track reports no status until its second parse."""
_FAST_CAMERA_BUDGET = 8
"""So many parses take as long as the detector. It limits only those that can wait."""
_PATH_HALF_WIDTH = 1.5
"""In car heights. It takes in the doors of parked cars and the near side of the next lane."""
_NEAR_HYSTERESIS = 1.07
"""Without it, cars of equal priority would alternate as the near one."""


@dataclass(frozen=True)
class ParseCandidates:
    """N tracks of one camera."""

    priority: Floats
    age: Floats
    """Seconds since the last parse, or since the track began to wait for its first."""
    parse_count: Indices
    is_large: Mask
    """Whether the track has `min_height`."""
    has_parts: Mask
    is_detected: Mask
    panel_possibly_open: Mask


@dataclass(frozen=True)
class FrameTiming:
    period: float
    """Seconds since the camera's previous frame, or 0 for its first."""
    since_parse_frame: float | None
    """Seconds since the last frame that made routine parses due. None defers them."""
    is_fast: bool = False


@dataclass(frozen=True)
class ParseSchedule:
    selected: Indices
    """The tracks to parse in this frame."""
    is_near: Mask
    """The `near_count` tracks of highest priority, which are updated at full rate."""


def compute_priorities(boxes: Floats, path_x: Floats, was_near: Mask) -> Floats:
    """Return each car's height in pixels, discounted by its lateral distance from our path.

    `path_x` (N,) is the image column that we drive along, or NaN for a camera that faces sideways.
    """
    height = boxes[:, 3] - boxes[:, 1]
    gap = np.maximum(boxes[:, 0] - path_x, path_x - boxes[:, 2]) / height
    discount = 1 + np.fmax(gap - _PATH_HALF_WIDTH, 0) / 2
    return np.asarray(height / discount * (1 + (_NEAR_HYSTERESIS - 1) * was_near))


def rank_tracks(priority: Floats) -> Indices:
    """Return each track's rank, from 0 for the highest priority."""
    return (-priority).argsort(kind="stable").argsort()


def select_tracks_to_parse(
    tracks: ParseCandidates, timing: FrameTiming, *, max_count: int, near_count: int
) -> ParseSchedule:
    """Select up to `max_count` tracks to parse in this frame.

    Tracks that would otherwise miss their deadline come first, then new ones, then those that are
    due, both by priority times age. Every order favours a waiting track, so none starves. The
    deadline holds while `max_count` times the number of frames in it covers the tracks.
    """
    has_deadline = tracks.is_large & (
        rank_tracks(tracks.priority * tracks.is_large) < GUARANTEED_TRACKS
    )
    # An extrapolated box is good enough to revise a status, but not to give a first one.
    has_deadline &= tracks.is_detected | (tracks.parse_count >= _MIN_PARSES)
    is_required = _find_required(tracks.age, has_deadline, timing.period, max_count)
    rank = rank_tracks(tracks.priority * tracks.is_detected)
    is_new = tracks.parse_count == 0
    is_urgent = is_new | (tracks.panel_possibly_open & (tracks.age >= _MOVING_PANEL_INTERVAL_S))
    is_urgent &= tracks.is_detected
    is_selected = is_required | is_urgent
    count = np.count_nonzero(is_selected)
    if timing.since_parse_frame is not None:
        intervals = _get_intervals(tracks, rank, near_count)
        is_selected |= tracks.is_detected & (tracks.age - timing.since_parse_frame > intervals)
        count = max(count, _FAST_CAMERA_BUDGET) if timing.is_fast else max_count
    urgency = np.where(is_required, tracks.age, tracks.priority * (tracks.age + 1e-6))
    tier = np.where(is_required, 3, is_urgent * (1 + is_new))
    order = np.lexsort((-urgency, -tier))
    selected = order[is_selected[order]][: min(count, max_count)]
    return ParseSchedule(selected, tracks.is_detected & (rank < near_count))


def _find_required(age: Floats, has_deadline: Mask, period: float, max_count: int) -> Mask:
    """Return the fewest tracks to parse now for earliest-deadline-first to meet every deadline."""
    is_required = np.zeros(len(age), bool)
    indices = has_deadline.nonzero()[0]
    if period > 0 and len(indices):
        indices = indices[(-age[indices]).argsort(kind="stable")]
        later_frames = np.maximum((PARSE_DEADLINE_S - age[indices]) // (_JITTER_FACTOR * period), 0)
        excess = np.arange(1, len(indices) + 1) - max_count * later_frames
        is_required[indices[: max(int(excess.max()), 0)]] = True
    return is_required


def _get_intervals(tracks: ParseCandidates, rank: Indices, near_count: int) -> Floats:
    """Return the age from which a routine parse is due. Later lines take precedence."""
    intervals = np.where(tracks.is_large, _FAR_INTERVAL_S, _SMALL_INTERVAL_S)
    intervals[rank >= GUARANTEED_TRACKS] = _OVERFLOW_INTERVAL_S
    intervals[tracks.has_parts & (rank == near_count)] = _SECOND_TRACK_INTERVAL_S
    is_full_rate = tracks.has_parts & ((rank < near_count) | (tracks.parse_count < _MIN_PARSES))
    intervals[is_full_rate | tracks.panel_possibly_open] = 1e-6
    return intervals
