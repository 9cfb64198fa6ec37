"""The graph as a linear model: a parse's score is a weight vector times a feature vector.

The score is linear in the weights, so the feature vector is the gradient of the scoring functions
that inference uses.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from carfluent_ros.arrays import Floats
from carfluent_ros.learning.models.aog.scoring import sample_cells, score_bodies, score_terminals
from carfluent_ros.learning.models.aog.structure import VIEW_DISTANCES
from carfluent_ros.learning.models.aog.weights import AogWeights
from carfluent_ros.learning.svm.weights import Block, Layout

_VIEW_TEMPLATE_SCALE = 0.5
"""A part template is a shared one plus the view's own, which is regularised more strongly."""
_BIAS_SCALE = 3.0
_DEFORMATION_SCALE = np.array([0.05, 0.02] * 2)
_MIN_DEFORMATION = np.array([-np.inf, 1e-3] * 2)


@dataclass(frozen=True)
class Assignment:
    """One parse: the state of every node."""

    view: int
    type: int
    body_cell: Tensor
    """(2,)"""
    terminals: Tensor
    """(P,) indices; `TERMINAL_COUNT` for an occluded part."""
    cells: Tensor
    """(P, 2)"""


def score_assignments(
    weights: AogWeights, features: Tensor, assignments: Sequence[Assignment]
) -> Tensor:
    """Return the score of each of `assignments` in one crop with `features` (H, W, C)."""
    views = torch.tensor([assignment.view for assignment in assignments])
    types = torch.tensor([assignment.type for assignment in assignments])
    body_cells = torch.stack([assignment.body_cell for assignment in assignments])[None]
    terminals = torch.stack([assignment.terminals for assignment in assignments])
    cells = torch.stack([assignment.cells for assignment in assignments])[None, :, :, None, None]
    body_scores = score_bodies(weights, sample_cells(features[None], body_cells), body_cells[0])
    terminal_scores = score_terminals(
        weights, views[None], body_cells, cells, sample_cells(features[None], cells)
    )
    children = torch.cat([terminal_scores[0, ..., 0], weights.occluded_bias[views, :, None]], 2)
    part_scores = children.gather(2, terminals[..., None]).sum((1, 2))
    return body_scores[0, views, types, torch.arange(len(assignments))] + part_scores


def get_background_score(weights: AogWeights) -> Tensor:
    """Return the root score at which a crop is as likely to show a car as not."""
    return -weights.root_calibration[1] / weights.root_calibration[0]


class LinearGraphModel:
    """Maps the SVM's weight vector to `AogWeights`.

    Anchors, box regressors, the part HMM and `fixed_fields` keep their `initial` values.
    """

    def __init__(self, initial: AogWeights, fixed_fields: frozenset[str] = frozenset()) -> None:
        self._initial = initial
        values = {name: tensor.numpy() for name, tensor in vars(initial).items()}
        turn_costs = values["view_change"][0, : int(VIEW_DISTANCES.max()) + 1]
        blocks = {
            "view_templates": Block(values["view_templates"]),
            "type_templates": Block(values["type_templates"]),
            "shared_templates": Block(np.zeros_like(values["part_templates"][0])),
            "part_templates": Block(values["part_templates"], _VIEW_TEMPLATE_SCALE),
            **{
                name: Block(values[name], _BIAS_SCALE)
                for name in ("body_bias", "part_bias", "occluded_bias")
            },
            **{
                name: Block(values[name], _DEFORMATION_SCALE, _MIN_DEFORMATION)
                for name in ("body_deformation", "deformation")
            },
            "background": Block(get_background_score(initial)[None].numpy(), _BIAS_SCALE),
            "motion": Block(values["motion"], (0.05, 1), 0),
            "turn_costs": Block(turn_costs, (0, 1, 1, 1, 1), 0),
        }
        self.layout = Layout(blocks | {name: Block(values[name], 0) for name in fixed_fields})

    def build_weights(self, vector: Floats | Tensor) -> AogWeights:
        fields = self.layout.named(torch.as_tensor(vector, dtype=torch.float32))
        fields["part_templates"] = fields["part_templates"] + fields.pop("shared_templates")
        fields["view_change"] = fields.pop("turn_costs")[VIEW_DISTANCES]
        root_calibration = torch.cat([torch.ones(1), -fields.pop("background")])
        fields["root_calibration"] = self._initial.root_calibration[0] * root_calibration
        return replace(self._initial, **fields)

    def compute_feature_vectors(
        self, vector: Floats, score_parses: Callable[[AogWeights], Tensor]
    ) -> Floats:
        """Return the feature vectors (n, weights) of the n parses that `score_parses` scores.

        `vector` only decides which motion costs are at their cap, which is a latent choice.
        """
        variable = torch.tensor(vector, dtype=torch.float32, requires_grad=True)
        scores = score_parses(self.build_weights(variable))
        (jacobian,) = torch.autograd.grad(
            scores, variable, torch.eye(len(scores)), is_grads_batched=True
        )
        return jacobian.numpy()
