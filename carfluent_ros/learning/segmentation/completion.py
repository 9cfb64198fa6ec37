"""Completing partial outline masks with the network's best guess, so that they give landmarks."""

from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from carfluent_ros.arrays import Floats
from carfluent_ros.imaging.pyramid import Pyramid
from carfluent_ros.io.outlines import Allowed, certain, write_outlines
from carfluent_ros.learning.backbone import DEVICE, to_batch
from carfluent_ros.learning.segmentation.network import OutlineNetwork, unpacked
from carfluent_ros.learning.segmentation.samples import is_certain, read_photo
from carfluent_ros.ops import boxes
from carfluent_ros.segmentation.landmarks import CROP_SIZE, crop_window
from carfluent_ros.synth.compose import Example
from carfluent_ros.vocabulary import OUTLINES, mirror_enum

_MIRRORED_CODES = [0, *(OUTLINES.index(mirror_enum(each)) + 1 for each in OUTLINES)]


def complete(network: OutlineNetwork, car: Example, guess: Path) -> None:
    """Write the mask of the image `guess`, unless the car's own leaves nothing to guess."""
    image, allowed = read_photo(car)
    if not is_certain(allowed):
        write_outlines(guess, _likeliest(network, image, np.array(car.car.box), allowed))


@torch.no_grad()
def _likeliest(network: OutlineNetwork, image: Pyramid, box: Floats, allowed: Allowed) -> Allowed:
    window = crop_window(box)
    crop = image.crop_and_resize(window, CROP_SIZE)
    plain, flipped = network(to_batch([crop, crop[:, ::-1]]).to(DEVICE))[1]
    logits = (plain + flipped.flip(-1)[_MIRRORED_CODES])[None]
    corners = boxes.normalize(np.array([0, 0, *image.size]), window)
    (width, height), (x, y) = boxes.get_sizes(corners), 2 * boxes.get_centres(corners) - 1
    to_crop = logits.new_tensor([[[width, 0, x], [0, height, y]]])
    grid = functional.affine_grid(to_crop, [1, 1, *allowed.shape], align_corners=False)
    # Beyond the window all are zero, and the first wins: the background.
    scores = functional.grid_sample(logits, grid, align_corners=False)
    known = unpacked(torch.from_numpy(allowed.astype(np.int16))[None].to(DEVICE))
    return certain(scores.masked_fill(~known, -1e4).max(1).indices[0].byte().cpu().numpy())
