"""The two ONNX graphs of the parse stage that evaluate the And-Or graph."""

from collections.abc import Mapping

import torch
from torch import Tensor

from carfluent_ros.aog.crop import GRID_SIZE
from carfluent_ros.learning.models.aog.hmm import (
    bound_evidence,
    center_boxes_on_body,
    compute_evidence_weight,
    compute_status_scores,
    compute_view_prior,
    run_viterbi_step,
    score_transitions,
)
from carfluent_ros.learning.models.aog.propagation import (
    Beliefs,
    ParseTree,
    Potentials,
    compute_temporal_potentials,
    normalize_scores,
    run_loopy_bp,
)
from carfluent_ros.learning.models.aog.proposals import compute_proposals
from carfluent_ros.learning.models.aog.scoring import compute_car_logits, select_rows
from carfluent_ros.learning.models.aog.structure import (
    BODY_PROPOSAL_COUNT,
    IMPOSSIBLE,
    PART_PROPOSAL_COUNT,
    STATUS_MASKS,
)
from carfluent_ros.learning.models.aog.weights import AogWeights, get_weight_shapes
from carfluent_ros.learning.models.tracing import GraphDefinition, TensorLayout
from carfluent_ros.runtime.backend import WEIGHTS_PREFIX
from carfluent_ros.vocabulary import ACTIVE, OCCLUDED, PANELS, PARSED_TYPES, PARTS, VIEWS

CLOSED_MARGIN = 2.5
"""If every panel is this far from open, the car moves with its crop and needs no optical flow."""
MIN_CAR_PROBABILITY = 0.25
VIEW_TIME_CONSTANT_S = 0.4
TYPE_TIME_CONSTANT_S = 3.0
CAR_TIME_CONSTANT_S = 0.3

_PART_STATES = (len(PARTS), PART_PROPOSAL_COUNT)
_TREE_LAYOUT = TensorLayout(
    {
        "views": (BODY_PROPOSAL_COUNT,),
        "body_cells": (BODY_PROPOSAL_COUNT, 2),
        "body_scores": (BODY_PROPOSAL_COUNT,),
        "cells": (*_PART_STATES, 2),
        "part_scores": (len(PARTS), BODY_PROPOSAL_COUNT, PART_PROPOSAL_COUNT),
    }
)
_EVIDENCE_LAYOUT = TensorLayout(
    {
        "view_scores": (len(VIEWS),),
        "type_scores": (BODY_PROPOSAL_COUNT, len(PARSED_TYPES)),
        "boxes": (*_PART_STATES, 4),
        "root_score": (1,),
        "panel_possibly_open": (1,),
    }
)
_AVERAGE_SIZES = [len(VIEWS), len(PARSED_TYPES), 1]
_TIME_CONSTANTS_S = torch.tensor(
    [VIEW_TIME_CONSTANT_S, TYPE_TIME_CONSTANT_S, CAR_TIME_CONSTANT_S]
).repeat_interleave(torch.tensor(_AVERAGE_SIZES))
_STATE_LAYOUT = TensorLayout(
    {
        "parse_count": (1,),
        "is_car": (1,),
        "panel_possibly_open": (1,),
        "view_prior": (len(VIEWS),),
        "averages": (sum(_AVERAGE_SIZES),),
        "path_scores": _PART_STATES,
        "path_boxes": (*_PART_STATES, 4),
    }
)
_CHANNEL_AXES = {"view_templates": 1, "type_templates": 1, "part_templates": 3, "box_weights": 3}
_EXAMPLE_ROW_COUNT = 2
_EXAMPLE_CHANNEL_COUNT = 80


def run_part_proposals(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Compute one frame's proposals from `features` (N, C, H, W), and whether flow is needed."""
    weights = AogWeights.from_tensors(tensors, WEIGHTS_PREFIX)
    state = _STATE_LAYOUT.unpack(tensors["previous.parse_state"])
    features = tensors["features"].permute(0, 2, 3, 1)
    proposals = compute_proposals(weights, features, state["view_prior"])
    tree = proposals.tree

    best_parse = tree.part_scores[:, :, 0]
    part_scores = best_parse.amax(2)
    open_margins = (best_parse + STATUS_MASKS[ACTIVE]).amax(2) - part_scores
    possibly_open = (open_margins[:, : len(PANELS)].amax(1, keepdim=True) >= -CLOSED_MARGIN).float()
    may_be_moving = torch.maximum(possibly_open, state["panel_possibly_open"])
    evidence = {
        "view_scores": proposals.view_scores,
        "type_scores": proposals.type_scores,
        "boxes": proposals.boxes,
        "root_score": tree.body_scores[:, :1] + part_scores.sum(1, keepdim=True),
        "panel_possibly_open": possibly_open,
    }
    return {
        "parse_tree": _TREE_LAYOUT.pack(vars(tree)),
        "parse_evidence": _EVIDENCE_LAYOUT.pack(evidence),
        "needs_flow": (may_be_moving * state["is_car"]).flatten() * tensors["has_parts"],
    }


def run_temporal_parse(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Combine one frame's proposals with the previous frame's, and update the row's state."""
    weights = AogWeights.from_tensors(tensors, WEIGHTS_PREFIX)
    state = _STATE_LAYOUT.unpack(tensors["previous.parse_state"])
    evidence = _EVIDENCE_LAYOUT.unpack(tensors["parse_evidence"])
    tree = _unpack_tree(tensors["parse_tree"])
    elapsed = tensors["elapsed"][:, None]
    parse_count = state["parse_count"] + 1
    has_previous = state["parse_count"].clamp(max=1.0)

    beliefs = _compute_beliefs(weights, tensors, tree, has_previous)
    best_body = beliefs.body.argmax(1, keepdim=True)
    body_cells = select_rows(tree.body_cells, best_body).flatten(1)
    path_boxes = center_boxes_on_body(evidence["boxes"], body_cells)
    evidence_weight = torch.maximum(compute_evidence_weight(elapsed), 1 - has_previous)
    path_scores = _extend_paths(weights, state, beliefs.parts, path_boxes, evidence_weight)
    view_evidence = evidence_weight * bound_evidence(normalize_scores(evidence["view_scores"]))

    observations = [
        _compute_view_probabilities(tree.views, beliefs.body),
        select_rows(evidence["type_scores"], best_body).flatten(1).softmax(1),
        compute_car_logits(weights, evidence["root_score"]).sigmoid(),
    ]
    ema_alpha = torch.maximum(1 - (-elapsed / _TIME_CONSTANTS_S).exp(), 1 / parse_count)
    averages = state["averages"] + ema_alpha * (torch.cat(observations, 1) - state["averages"])
    view_probabilities, type_probabilities, car_probability = averages.split(_AVERAGE_SIZES, 1)

    new_state = {
        "parse_count": parse_count,
        "is_car": (car_probability >= MIN_CAR_PROBABILITY).float(),
        "panel_possibly_open": evidence["panel_possibly_open"],
        "view_prior": compute_view_prior(state["view_prior"] + view_evidence),
        "averages": averages,
        "path_scores": path_scores,
        "path_boxes": path_boxes,
    }
    status_boxes, best_path_boxes = _select_boxes(evidence["boxes"], beliefs.parts, path_scores)
    return {
        "part_probabilities": compute_status_scores(path_scores).softmax(2),
        "status_scores": compute_status_scores(beliefs.parts),
        "status_boxes": status_boxes,
        "path_boxes": best_path_boxes,
        "view_probabilities": view_probabilities,
        "type_probabilities": type_probabilities,
        "car_probability": car_probability.flatten(),
        "is_car": new_state["is_car"].flatten(),
        "panel_possibly_open": new_state["panel_possibly_open"].flatten(),
        "parse_count": parse_count.flatten(),
        "parse_state": _STATE_LAYOUT.pack(new_state),
    }


def _unpack_tree(packed: Tensor) -> ParseTree:
    fields = _TREE_LAYOUT.unpack(packed)
    return ParseTree(**(fields | {"views": fields["views"].long()}))


def _compute_beliefs(
    weights: AogWeights, tensors: Mapping[str, Tensor], tree: ParseTree, has_previous: Tensor
) -> Beliefs:
    """On a row's first parse the temporal potentials are zero, which leaves the tree's beliefs."""
    previous_tree = _unpack_tree(tensors["previous.parse_tree"])
    flow = tensors["flow"] * tensors["needs_flow"][:, None, None, None]
    potentials = compute_temporal_potentials(weights, tree, previous_tree, flow)
    scale = has_previous[..., None]
    masked = Potentials(potentials.body * scale, potentials.parts * scale[..., None])
    return run_loopy_bp(tree, previous_tree, masked)


def _extend_paths(
    weights: AogWeights,
    state: Mapping[str, Tensor],
    part_beliefs: Tensor,
    path_boxes: Tensor,
    evidence_weight: Tensor,
) -> Tensor:
    """Return the part HMM's scores (N, P, M).

    After a row's first parse they are its beliefs, as a photo needs them. Those are bounded and
    weighted like any other evidence once a second parse follows.
    """
    previous_count = state["parse_count"][..., None]
    weight = evidence_weight[..., None]
    previous_scores = torch.where(
        previous_count == 1, weight * bound_evidence(state["path_scores"]), state["path_scores"]
    )
    transitions = score_transitions(weights, state["path_boxes"], path_boxes)
    scores = run_viterbi_step(previous_scores, transitions, weight * bound_evidence(part_beliefs))
    return torch.where(previous_count == 0, part_beliefs, scores)


def _compute_view_probabilities(views: Tensor, body_beliefs: Tensor) -> Tensor:
    """Return (N, V) from the best belief among each view's body proposals."""
    is_other_view = (views[..., None] != torch.arange(len(VIEWS))).float()
    return (body_beliefs[..., None] + is_other_view * IMPOSSIBLE).amax(1).softmax(1)


def _select_boxes(boxes: Tensor, beliefs: Tensor, path_scores: Tensor) -> tuple[Tensor, Tensor]:
    """Return each part's best inactive and active box (N, P, 2, 4), and its path's (N, P, 4)."""
    scores = torch.cat([beliefs[:, :, None] + STATUS_MASKS[:OCCLUDED], path_scores[:, :, None]], 2)
    indices = scores.argmax(3).flatten(0, 1)
    selected = select_rows(boxes.flatten(0, 1), indices).reshape(-1, len(PARTS), 3, 4)
    return selected[:, :, :2], selected[:, :, 2]


def _make_example_inputs(row_shapes: Mapping[str, tuple[int, ...]]) -> dict[str, Tensor]:
    weight_shapes = get_weight_shapes(_EXAMPLE_CHANNEL_COUNT)
    return {name: torch.zeros(_EXAMPLE_ROW_COUNT, *shape) for name, shape in row_shapes.items()} | {
        WEIGHTS_PREFIX + key: torch.zeros(shape) for key, shape in weight_shapes.items()
    }


def define_part_proposals_graph() -> GraphDefinition:
    """Define `part_proposals.onnx`."""
    row_shapes = {
        "features": (_EXAMPLE_CHANNEL_COUNT, *GRID_SIZE[::-1]),
        "has_parts": (),
        "previous.parse_state": (_STATE_LAYOUT.size,),
    }
    dynamic_axes = {WEIGHTS_PREFIX + key: [axis] for key, axis in _CHANNEL_AXES.items()}
    return GraphDefinition(
        run_part_proposals, _make_example_inputs(row_shapes), dynamic_axes | {"features": [1]}
    )


def define_temporal_parse_graph() -> GraphDefinition:
    """Define `temporal_parse.onnx`."""
    row_shapes = {
        "parse_tree": (_TREE_LAYOUT.size,),
        "parse_evidence": (_EVIDENCE_LAYOUT.size,),
        "needs_flow": (),
        "flow": (*GRID_SIZE[::-1], 2),
        "elapsed": (),
        "previous.parse_tree": (_TREE_LAYOUT.size,),
        "previous.parse_state": (_STATE_LAYOUT.size,),
    }
    return GraphDefinition(run_temporal_parse, _make_example_inputs(row_shapes))
