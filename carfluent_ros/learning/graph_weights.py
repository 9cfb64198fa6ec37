"""The And-Or graph as torch parameters, so that features can be trained through its scores."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from carfluent_ros.learning.models.aog.structure import TERMINAL_COUNT, TERMINAL_STATUS
from carfluent_ros.learning.models.aog.weights import AogWeights
from carfluent_ros.learning.targets import Targets, get_aspect_thresholds
from carfluent_ros.learning.temporal_weights import make_temporal_weights
from carfluent_ros.vocabulary import ACTIVE, INACTIVE, OCCLUDED, PARSED_TYPES, PARTS, VIEWS

_ROOT_SLOPE = 0.2
_SLOPE_SCALE = 0.1
_TEMPLATE_INIT_STD = 0.02


class AogParameters(nn.Module):
    """An unconstrained parametrisation of `AogWeights`, in which all views share part templates.

    The attribute names are the keys of training checkpoints.
    """

    def __init__(self, channel_count: int) -> None:
        super().__init__()

        def make_parameter(*shape: int, std: float = 0.0) -> nn.Parameter:
            return nn.Parameter(std * torch.randn(*shape))

        terminals = (len(PARTS), TERMINAL_COUNT)
        self.view_templates = make_parameter(len(VIEWS), channel_count, std=_TEMPLATE_INIT_STD)
        self.type_templates = make_parameter(
            len(PARSED_TYPES), channel_count, std=_TEMPLATE_INIT_STD
        )
        self.part_templates = make_parameter(*terminals, channel_count, std=_TEMPLATE_INIT_STD)
        self.box_weights = make_parameter(*terminals, 4, channel_count)
        self.box_bias = make_parameter(*terminals, 4)
        self.body_bias = make_parameter(len(VIEWS), len(PARSED_TYPES))
        self.part_bias = make_parameter(len(VIEWS), *terminals)
        self.occluded_bias = make_parameter(len(VIEWS), len(PARTS))
        self.slope = make_parameter(len(VIEWS), *terminals, 2)
        self.log_stiffness = make_parameter(len(VIEWS), *terminals, 2)
        self.body_log_stiffness = nn.Parameter(torch.full((2,), -2.0))
        self.root_offset = nn.Parameter(torch.tensor([-3.0]))
        self.anchors: Tensor
        self.aspect_split: Tensor
        self.register_buffer("anchors", torch.zeros(len(VIEWS), *terminals, 2))
        self.register_buffer("aspect_split", torch.ones(len(PARTS)))

    def build_weights(self) -> AogWeights:
        """Return differentiable weights. The temporal ones have their initial values."""
        deformation = torch.stack([_SLOPE_SCALE * self.slope, self.log_stiffness.exp()], dim=-1)
        body_deformation = functional.pad(self.body_log_stiffness.exp()[:, None], (1, 0))
        return AogWeights(
            view_templates=self.view_templates,
            type_templates=self.type_templates,
            body_bias=self.body_bias,
            body_deformation=body_deformation.flatten(),
            part_templates=self.part_templates.expand(len(VIEWS), -1, -1, -1),
            anchors=self.anchors,
            deformation=deformation.flatten(-2),
            part_bias=self.part_bias,
            occluded_bias=self.occluded_bias,
            box_weights=self.box_weights,
            box_bias=self.box_bias,
            root_calibration=functional.pad(self.root_offset, (1, 0), value=_ROOT_SLOPE),
            **make_temporal_weights(),
        )

    def export_weights(self) -> AogWeights:
        """Return a detached copy of `build_weights` on the CPU."""
        return AogWeights.from_bytes(self.build_weights().to_bytes())

    def import_weights(self, weights: AogWeights) -> None:
        """Load a bundle's `weights`, with each part template averaged over the views."""
        values = vars(weights) | {
            "part_templates": weights.part_templates.mean(0),
            "slope": weights.deformation[..., 0::2] / _SLOPE_SCALE,
            "log_stiffness": weights.deformation[..., 1::2].log(),
            "body_log_stiffness": weights.body_deformation[1::2].log(),
            "root_offset": weights.root_calibration[1:],
            "aspect_split": get_aspect_thresholds(weights),
        }
        self.load_state_dict({name: values[name] for name in self.state_dict()})

    def match_terminals(self, targets: Targets) -> Tensor:
        """Return (N, P, K): the terminals that agree with each part's label and box shape."""
        has_shape = targets.match_terminal_shapes(self.aspect_split)
        return targets.allowed[..., TERMINAL_STATUS] & has_shape & targets.located[..., None]

    @torch.no_grad()
    def initialise(self, targets: Targets) -> None:
        """Set anchors, stiffness, box sizes and biases from the statistics of labelled crops."""
        aspects = (targets.sizes[..., 0] / targets.sizes[..., 1]).where(
            targets.located & targets.allowed[..., ACTIVE], torch.nan
        )
        self.aspect_split.copy_(aspects.nanmedian(dim=0).values.nan_to_num(1))
        matches = self.match_terminals(targets).float()
        counts = torch.einsum("nv,npk->vpk", targets.views, matches)

        def compute_mean(values: Tensor, prior: float) -> Tensor:
            sums = torch.einsum("nv,npk,npd->vpkd", targets.views, matches, values)
            return (sums + 0.5 * prior) / (counts[..., None] + 0.5)

        offsets = targets.centres - targets.body[:, None]
        self.anchors.copy_(compute_mean(offsets, 0))
        variances = (compute_mean(offsets**2, 100) - self.anchors**2).clamp(min=2)
        self.log_stiffness.copy_((0.35 / variances).log())
        log_sizes = torch.einsum("npk,npd->pkd", matches, targets.sizes.log())
        self.box_bias[..., 2:] = log_sizes / matches.sum(0)[..., None].clamp(min=1)
        is_occluded = targets.allowed[..., OCCLUDED] & ~targets.allowed[..., INACTIVE]
        occluded_counts = targets.views.T @ is_occluded.float()
        total_counts = counts.sum(-1) + occluded_counts + 2
        self.part_bias.copy_(((counts + 0.5) / total_counts[..., None]).log())
        self.occluded_bias.copy_(((occluded_counts + 0.5) / total_counts).log() + 2)
