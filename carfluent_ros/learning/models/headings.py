"""The heading of a vehicle relative to the camera, from its view probabilities."""

import math

import torch
from torch import Tensor

from carfluent_ros.vocabulary import VIEWS

VIEW_AZIMUTHS = [index * 2 * math.pi / len(VIEWS) for index in range(len(VIEWS))]
_HEADINGS = torch.tensor([[math.sin(azimuth), math.cos(azimuth)] for azimuth in VIEW_AZIMUTHS])


def compute_heading(view_probabilities: Tensor) -> Tensor:
    """Return the expected sine and cosine (N, 2) of the azimuth, given `view_probabilities` (N, V).

    The sine is 1 for a view of the left side and the cosine is 1 for a view of the front.
    """
    return view_probabilities @ _HEADINGS
