"""When a panel starts and stops opening or closing, given the GRU's output, and when it is open."""

from collections.abc import Mapping

import torch
from torch import Tensor

from carfluent_ros.learning.models.hysteresis import (
    TIME_EPSILON_S,
    clamp_onset_age,
    update_trigger,
)
from carfluent_ros.learning.models.panels.features import (
    APPEARANCE_FEATURES,
    CONFUSABLE_PANEL_INDICES,
    MAX_LOGIT,
    PANEL_COUNT,
    PanelMeasurement,
)
from carfluent_ros.learning.models.sequence import HeadOutput
from carfluent_ros.learning.models.tracing import TensorLayout
from carfluent_ros.vocabulary import VIEWS, Motion

START_THRESHOLD = 0.85
STOP_THRESHOLD = 0.2
MOVING_THRESHOLD = 0.5
OPEN_MARGIN_THRESHOLD = 2.2
"""The part HMM accumulates a small margin until it is confident, but a shadow or a neighbouring car
that resembles a door does so in every frame. An open panel also needs this margin in one parse."""
MARGIN_TIME_CONSTANT_S = 0.6
MAX_UNOBSERVED_OPENING_S = 0.3
"""How long before it last appeared closed a panel may have begun to open."""
MAX_CLOSING_DELAY_S = 1.5
"""Closing can start only this long after the panel was last confirmed open."""
MAX_VIEW_CHANGE = 0.1
"""A new view scores the panels with other templates, which can resemble motion."""
MIN_OBSERVED_DURATION_S = 0.3
"""An earlier change of status is a correction of the first parse, not an event."""
STATE_TIMEOUT_S = 1.0
"""After this long without a readable parse, the state is reset: no motion was observed."""

PANEL_STATE = TensorLayout(
    {
        "interval": (1, 1),  # Seconds since the last readable parse; the other times end there.
        "parse_count": (1, 1),
        "observed_duration": (1, 1),
        "aspect_ratio": (1,),
        "view_probabilities": (1, len(VIEWS)),
        "appearance": (PANEL_COUNT, len(APPEARANCE_FEATURES)),
        "mean_margin": (PANEL_COUNT, 1),
        "confirmed_open": (PANEL_COUNT, 1),
        "closing_time_left": (PANEL_COUNT, 1),
        "time_since_closed": (PANEL_COUNT, 1),
        "trigger_duration": (1, 1),
        "probabilities": (PANEL_COUNT, 2),
        "active": (PANEL_COUNT, 2),
    }
)

_INTERVAL_COLUMN = torch.eye(PANEL_STATE.size)[0]
_MOTIONS = tuple(Motion)
_ACTIVE_MOTION_INDICES = torch.tensor(
    [_MOTIONS.index(Motion.OPENING), _MOTIONS.index(Motion.CLOSING)]
).float()
_STILL_INDEX = float(_MOTIONS.index(Motion.STILL))


def advance_panel_state(state: Tensor, elapsed: Tensor) -> tuple[Tensor, Tensor]:
    """Add `elapsed` (N, 1) seconds to the packed `state`, and reset the rows that time out.

    Returns the state and the mask (N, 1) of the rows that were not reset.
    """
    is_current = (state[:, :1] + elapsed <= STATE_TIMEOUT_S + TIME_EPSILON_S).float()
    return (state + elapsed * _INTERVAL_COLUMN) * is_current, is_current


def update_panel_state(
    previous: Mapping[str, Tensor],
    measurement: PanelMeasurement,
    view_probabilities: Tensor,
    output: HeadOutput,
) -> tuple[dict[str, Tensor], Tensor]:
    """Return the fields of `PANEL_STATE` after a readable parse, and the onset ages (N, 6, 1).

    Args:
        previous: The unpacked result of `advance_panel_state`.
        measurement: Of this parse.
        view_probabilities: (N, V).
        output: Of the GRU, for N * 6 panels. It is ignored in a row's first parse.
    """
    interval = previous["interval"]
    has_previous = previous["parse_count"].clamp(max=1)
    has_triggered = (previous["parse_count"] - 1).clamp(0, 1)
    parse_count = previous["parse_count"] + 1
    observed_duration = (previous["observed_duration"] + interval) * has_previous
    trigger_duration = (previous["trigger_duration"] + interval) * has_triggered
    closing_time_left = (previous["closing_time_left"] - interval).relu()
    ema_alpha = torch.maximum(1 - (-interval / MARGIN_TIME_CONSTANT_S).exp(), 1 / parse_count)
    margin = measurement.open_margin.clamp(-MAX_LOGIT / 4, MAX_LOGIT)
    mean_margin = previous["mean_margin"] + ema_alpha * (margin - previous["mean_margin"])

    class_probabilities = output.logits.softmax(dim=1).reshape(-1, PANEL_COUNT, 3)
    still, opening, closing = class_probabilities.split([1] * 3, dim=2)
    probabilities = torch.cat([opening, closing], dim=2)
    is_probably_open = (measurement.open_probability > 0.5).float()
    may_open = is_probably_open * (measurement.open_margin > OPEN_MARGIN_THRESHOLD).float()
    may_close = (closing_time_left > TIME_EPSILON_S).float()
    views = view_probabilities[:, None]
    is_ready = _get_ready_mask(previous, still, views, observed_duration)
    active = update_trigger(
        previous["active"],
        probabilities,
        start_threshold=START_THRESHOLD,
        stop_threshold=STOP_THRESHOLD,
        may_start=torch.cat([may_open, may_close], dim=2) * is_ready,
    )

    appears_closed = (opening < STOP_THRESHOLD).float() * (1 - is_probably_open)
    time_since_closed = previous["time_since_closed"] + interval
    time_since_closed = time_since_closed * has_triggered * (1 - appears_closed)
    max_opening_age = torch.minimum(time_since_closed + MAX_UNOBSERVED_OPENING_S, trigger_duration)
    max_age = torch.where(opening > closing, max_opening_age, trigger_duration)
    ages = clamp_onset_age(output.age.reshape(-1, PANEL_COUNT, 1), max_age)

    has_open_margin = (mean_margin > OPEN_MARGIN_THRESHOLD).float()
    open_evidence = previous["confirmed_open"] + active[:, :, :1] + has_open_margin
    confirmed_open = is_probably_open * has_previous * open_evidence.clamp(max=1)
    state = {
        "interval": 0 * interval,
        "parse_count": parse_count,
        "observed_duration": observed_duration,
        "aspect_ratio": measurement.aspect_ratio,
        "view_probabilities": views,
        "appearance": measurement.appearance,
        "mean_margin": mean_margin,
        "confirmed_open": confirmed_open,
        "closing_time_left": torch.maximum(closing_time_left, confirmed_open * MAX_CLOSING_DELAY_S),
        "time_since_closed": time_since_closed,
        "trigger_duration": trigger_duration,
        "probabilities": probabilities * has_previous,
        "active": active,
    }
    return state, ages


def _get_ready_mask(
    previous: Mapping[str, Tensor], still: Tensor, views: Tensor, observed_duration: Tensor
) -> Tensor:
    """Return the panels (N, 6, 1) that may start to move, given their `still` probabilities."""
    was_moving = (previous["probabilities"].sum(dim=2, keepdim=True) > MOVING_THRESHOLD).float()
    # One motion often shows in the scores of two panels. It belongs to the one that is already
    # active and still moving, or else to the more probable one.
    was_active = previous["active"].sum(dim=2, keepdim=True)
    rank = still - was_active * (still < 1 - MOVING_THRESHOLD).float()
    owns_motion = (still <= rank.index_select(1, CONFUSABLE_PANEL_INDICES)).float()
    view_change = (views - previous["view_probabilities"]).abs().amax(dim=2, keepdim=True)
    has_same_view = (view_change < MAX_VIEW_CHANGE).float()
    was_observed = (observed_duration >= MIN_OBSERVED_DURATION_S - TIME_EPSILON_S).float()
    return was_moving * owns_motion * has_same_view * was_observed


def classify_panel_motions(state: Mapping[str, Tensor]) -> Tensor:
    """Return each panel's index (N, 6, 1) in `Motion`, from the fields of `PANEL_STATE`."""
    moving_probability = state["probabilities"].sum(dim=2, keepdim=True)
    is_still = (moving_probability < MOVING_THRESHOLD).float() * (
        state["parse_count"] > 1.5
    ).float()
    active_motion = (state["active"] * _ACTIVE_MOTION_INDICES).sum(dim=2, keepdim=True)
    return torch.maximum(active_motion, is_still * _STILL_INDEX)
