"""The fixed-size patch of a vehicle that optical flow and the lamp networks read."""

import numpy as np

from carfluent_ros.arrays import Floats, Image
from carfluent_ros.imaging.pyramid import Pyramid
from carfluent_ros.ops import boxes

PATCH_PX = 64
PATCH_SIZE = (PATCH_PX, PATCH_PX)
PATCH_MARGIN = 1 / 6
"""The margin on each side, as a fraction of the box, which fills the middle 48 pixels."""
_NORMALIZED_WINDOW = np.array([-PATCH_MARGIN] * 2 + [1 + PATCH_MARGIN] * 2)


def get_patch_window(patch_boxes: Floats) -> Floats:
    """Return the image region (..., 4) of the patch of each of `patch_boxes` (..., 4)."""
    return boxes.denormalize(_NORMALIZED_WINDOW, patch_boxes)


def crop_patch(image: Pyramid, patch_box: Floats) -> Image:
    return image.crop_and_resize(get_patch_window(patch_box), PATCH_SIZE)
