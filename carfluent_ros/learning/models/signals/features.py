"""The input features of the signal classifier: what the lamps do, pooled over each side.

An indicator is a small part of its lamp, and a mean over the lamp loses it by day, so a side takes
the maximum over its cells. The lamp network tells which cells are lamps, and the cells' colours
tell how much they changed.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from carfluent_ros.learning.models.signals.cells import (
    CELL_COUNT,
    GRID_CELLS,
    INNER_CELL_COUNT,
    INNER_COLUMNS,
    INNER_INDICES,
    INNER_MASK,
    INNER_ROWS,
    assign_sides,
    compute_facing,
    select_inner_cells,
)
from carfluent_ros.learning.models.signals.colours import (
    ColourHistory,
    compute_cell_colours,
    initialize_colour_history,
    update_colour_history,
)
from carfluent_ros.learning.models.signals.feature_spec import CELL_LOGITS, MAX_LOGIT
from carfluent_ros.learning.models.signals.flashes import (
    FallHistory,
    detect_flashes,
    update_fall_history,
)
from carfluent_ros.learning.models.signals.pooling import WindowPool
from carfluent_ros.learning.models.signals.resonators import Phasors, update_resonators

_MIN_TRANSITION_LOGIT = -4.5
_MAX_TRANSITION_WEIGHT_S = 0.13
_TRANSITION_POOL = WindowPool(
    GRID_CELLS,
    torch.arange(GRID_CELLS)[INNER_ROWS] - 1,
    torch.arange(GRID_CELLS)[INNER_COLUMNS] - 1,
    (3, 3),
)
_OUTER_MASK = 1 - INNER_MASK
_SURROUND_OFFSETS = torch.arange(-2, 3)
_SURROUND_INDICES = (_SURROUND_OFFSETS[:, None] + INNER_INDICES).flatten()


class SignalInputs(NamedTuple):
    """The stage's inputs and the networks' outputs, for N rows."""

    patch: Tensor
    """(N, PATCH_PX, PATCH_PX, 3) uint8 BGR."""
    elapsed: Tensor
    """(N,) seconds since the previous run; 0 on the first."""
    box: Tensor
    """(N, 4) in pixels."""
    view_probabilities: Tensor
    lamp_boxes: Tensor
    """(N, 4, 4) as fractions of the patch's box."""
    lamp_visible: Tensor
    patch_occlusion: Tensor
    """(N, GRID_CELLS, GRID_CELLS): the fraction of each cell that something nearer covers."""
    patch_background: Tensor
    """The same for farther vehicles."""
    cell_logits: Tensor
    """(N, CELL_LOGITS, GRID_CELLS, GRID_CELLS) from the lamp network."""
    vehicle_logits: Tensor
    """(N, VEHICLE_LOGITS) from the lamp network."""
    brake_logit: Tensor
    """(N,) from the latest run of the brake network."""


class FeatureState(NamedTuple):
    colours: ColourHistory
    falls: FallHistory
    phasors: Phasors


class SignalEvidence(NamedTuple):
    features: Tensor
    """(N, C) in the order of `SIGNAL_SPEC.features`."""
    flashes: Tensor
    """(N, 4) from `detect_flashes`."""
    visible_fractions: Tensor
    """(N, 2): the fraction of the left and of the right side's cells that is not occluded."""
    has_colour: Tensor
    rear_probability: Tensor
    height: Tensor
    """These three are (N, 1). The height is in pixels."""


def extract_evidence(
    inputs: SignalInputs, state: FeatureState
) -> tuple[SignalEvidence, FeatureState]:
    """Return a frame's evidence and the next state. `state` is all zeros on a row's first run."""
    elapsed = inputs.elapsed
    colours = compute_cell_colours(inputs.patch)
    history = initialize_colour_history(state.colours, colours, elapsed)
    chroma_rise = colours.chroma - history.recent_chroma
    facing = compute_facing(inputs.view_probabilities)
    sides = assign_sides(inputs.lamp_boxes, inputs.lamp_visible, facing)
    is_hidden = (inputs.patch_occlusion > 0.5).float().view(-1, 1, CELL_COUNT)
    visible_sides = sides * (1 - select_inner_cells(is_hidden))

    falls = update_fall_history(state.falls, chroma_rise, elapsed)
    flashes = detect_flashes(
        chroma_rise=chroma_rise,
        peak_fall=falls.peak_fall,
        brightness_rise=colours.brightness - history.recent_brightness,
        blue_rise=colours.blue - history.recent_blue,
        sides=sides,
        lamp_boxes=inputs.lamp_boxes,
        lamp_visible=inputs.lamp_visible,
        patch_background=inputs.patch_background,
    )

    cell_logits = inputs.cell_logits.reshape(-1, len(CELL_LOGITS), CELL_COUNT).clamp(max=MAX_LOGIT)
    changes = _compute_changes(cell_logits, colours.chroma - history.last_chroma, elapsed)
    phasors, power = update_resonators(state.phasors, changes, elapsed)
    activations = cell_logits * (1 / MAX_LOGIT) + 1
    surround = _pool_surround(activations[:, 1:3], is_hidden)
    cell_values = [select_inner_cells(activations), chroma_rise, -chroma_rise, power, surround]
    maxima = (torch.cat(cell_values, dim=1)[:, None] * visible_sides[:, :, None]).amax(3).relu()
    lamp_maxima, chroma_maxima, power_maxima, surround_maxima = maxima.split([5, 4, 8, 2], dim=2)

    glows = torch.cat([colours.glow, history.baseline_glow, history.recent_glow], dim=1)
    log_glows = ((glows[:, None] * visible_sides[:, :, None]).sum(3) + 40).log()
    log_glow, log_baseline_glow, log_recent_glow = log_glows.split(1, dim=2)
    visible_fractions = visible_sides.sum(2) / sides.sum(2).clamp(min=1)
    side_features = [
        lamp_maxima,
        (1 + chroma_maxima * (1 / 20)).log(),
        (1 + 2 * power_maxima.sqrt()).log(),
        surround_maxima,
        visible_fractions[:, :, None],
        3 * (log_glow - log_baseline_glow),
        4 * (log_glow - log_recent_glow),
    ]

    _, top, _, bottom = inputs.box.split(1, dim=1)
    height = bottom - top
    logits = torch.cat([inputs.vehicle_logits, inputs.brake_logit.view(-1, 1)], dim=1)
    features = [
        10 * elapsed.view(-1, 1) - 1,
        facing,
        (height.clamp(min=1e-3) * (1 / 64)).log(),
        colours.log_exposure - 4.3,
        (8 * (colours.log_exposure - history.last_log_exposure)).tanh(),
        2 * (logits * (1 / MAX_LOGIT)).tanh(),
        torch.cat(side_features, dim=2).flatten(1),
    ]
    evidence = SignalEvidence(
        features=torch.cat(features, dim=1),
        flashes=flashes,
        visible_fractions=visible_fractions,
        has_colour=colours.has_colour,
        rear_probability=facing[:, :1],
        height=height,
    )
    return evidence, FeatureState(update_colour_history(history, colours, elapsed), falls, phasors)


def _compute_changes(cell_logits: Tensor, chroma_change: Tensor, elapsed: Tensor) -> Tensor:
    """Return the resonators' input (N, 4, INNER_CELL_COUNT): amber, red, yellowness and redness.

    A lamp that only moves causes a rise and a fall in adjacent cells, which cancel.
    """
    transitions = cell_logits[:, 1:].reshape(-1, GRID_CELLS, GRID_CELLS)
    pooled = _TRANSITION_POOL.reduce_windows(transitions, torch.amax)
    pooled = pooled.clamp(min=_MIN_TRANSITION_LOGIT).view(-1, 2, 2 * INNER_CELL_COUNT)
    rise, fall = pooled.split(INNER_CELL_COUNT, dim=2)
    weight = elapsed.view(-1, 1, 1).clamp(max=_MAX_TRANSITION_WEIGHT_S)
    return torch.cat([(rise - fall) * weight, chroma_change * (1 / 50)], dim=1)


def _pool_surround(amber_transitions: Tensor, is_hidden: Tensor) -> Tensor:
    """Return the maxima (N, 2, INNER_CELL_COUNT) of the foreign cells beside each inner cell.

    They tell another vehicle's flash from the vehicle's own. A cell is foreign if it is occluded
    or outside the box.
    """
    foreign = amber_transitions * torch.maximum(is_hidden, _OUTER_MASK)
    windows = foreign.index_select(2, _SURROUND_INDICES)
    return windows.view(-1, 2, len(_SURROUND_OFFSETS), INNER_CELL_COUNT).amax(2)
