"""Image pyramids on the device, and bilinear crops from any number of them in one batch."""

from collections.abc import Callable, Sequence
from weakref import WeakKeyDictionary

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from carfluent_ros.arrays import Floats, Indices
from carfluent_ros.imaging.pyramid import PAD_VALUE, Pyramid, select_levels
from carfluent_ros.runtime.backend import Size

_PAD = PAD_VALUE[0]
Upload = Callable[[NDArray[np.generic]], Tensor]


class DeviceImages:
    """All levels of all frames of a step lie in one array of pixels, which one gather reads.

    It holds, for each image size, level 0 of every image of that size, then level 1, and so on.
    """

    def __init__(self, device: torch.device, upload: Upload) -> None:
        self._device = device
        self._upload = upload
        self._pixels = torch.empty((0, 3), dtype=torch.uint8, device=device)
        self._offsets: WeakKeyDictionary[Pyramid, list[int]] = WeakKeyDictionary()
        """By image, the index in `_pixels` of each level's first pixel."""
        self._groups: list[list[Tensor]] = []
        """For each image size, each level as a view (images, height, width, 3) of `_pixels`."""
        self._level_count = 0
        """The number of levels that have been computed."""

    def upload_images(self, images: Sequence[Pyramid]) -> None:
        """Replace the images on the device with `images`, unless they are all there."""
        if all(image in self._offsets for image in images):
            return
        by_size: dict[Size, list[Pyramid]] = {}
        for image in dict.fromkeys(images):
            by_size.setdefault(image.size, []).append(image)
        pixel_count = sum(len(group) * size[0] * size[1] for size, group in by_size.items())
        self._pixels = self._pixels.new_empty((pixel_count * 4 // 3, 3))
        self._offsets.clear()
        self._groups = []
        self._level_count = 1
        start = 0
        for (width, height), group in by_size.items():
            levels = []
            offsets: list[list[int]] = [[] for _ in group]
            for level in range(min(width, height).bit_length()):
                shape = (len(group), height >> level, width >> level, 3)
                area = shape[1] * shape[2]
                levels.append(self._pixels[start : start + len(group) * area].view(shape))
                for index, image_offsets in enumerate(offsets):
                    image_offsets.append(start + index * area)
                start += len(group) * area
            for image, pixels in zip(group, levels[0], strict=True):
                pixels.copy_(self._upload(image.get_level(0)))
            self._offsets.update(zip(group, offsets, strict=True))
            self._groups.append(levels)

    def crop_and_resize(
        self, images: Sequence[Pyramid], image_indices: Indices, windows: Floats, size: Size
    ) -> Tensor:
        sources = [images[index] for index in image_indices.tolist()]
        source_sizes = np.array([image.size for image in sources]).reshape(-1, 2)
        steps = (windows[:, 2:] - windows[:, :2]) / size
        levels = select_levels(steps, source_sizes)
        level_sizes = source_sizes >> levels[:, None]
        scales = 0.5 ** levels[:, None]
        taps = []
        for axis, count in enumerate(size):
            centres = windows[:, axis, None] + steps[:, axis, None] * (np.arange(count) + 0.5)
            taps.append(_compute_taps(centres * scales - 0.5, level_sizes[:, axis]))
        return self._sample(sources, levels, *taps)

    def letterbox(
        self, images: Sequence[Pyramid], sizes: Sequence[Size], input_size: Size
    ) -> Tensor:
        source_sizes = np.array([image.size for image in images])
        levels = select_levels(source_sizes / sizes, source_sizes)
        level_sizes = source_sizes >> levels[:, None]
        taps = []
        for axis, count in enumerate(input_size):
            lengths = np.array(sizes)[:, axis, None]
            limits = level_sizes[:, axis, None]
            positions = (np.arange(count) + 0.5) * limits / lengths - 0.5
            # As in OpenCV's `resize`, the edge is replicated. Past the image nothing is sampled.
            positions = np.where(np.arange(count) < lengths, positions.clip(0, limits - 1), -2)
            taps.append(_compute_taps(positions, level_sizes[:, axis]))
        return self._sample(images, levels, *taps)

    def _sample(
        self,
        images: Sequence[Pyramid],
        levels: Indices,
        x_taps: tuple[Indices, Floats],
        y_taps: tuple[Indices, Floats],
    ) -> Tensor:
        """Return (N, height, width, 3). The weight that the taps lack goes to `PAD_VALUE`."""
        self.upload_images(images)
        self._compute_levels(int(levels.max(initial=0)) + 1)
        pairs = list(zip(images, levels.tolist(), strict=True))
        offsets = np.array([self._offsets[image][level] for image, level in pairs], int)
        widths = np.array([image.size[0] >> level for image, level in pairs], int)
        row_starts = offsets[:, None, None] + y_taps[0] * widths[:, None, None]
        lengths = [x_taps[0].shape[2], y_taps[0].shape[2]]
        columns, rows = self._upload(np.concatenate([x_taps[0], row_starts], 2)).split(lengths, 2)
        weights = self._upload(np.concatenate([x_taps[1], y_taps[1]], 2)).split(lengths, 2)
        # The axes are image, y tap, y, x tap, x and channel.
        pixels = self._pixels[rows[:, :, :, None, None] + columns[:, None, None]]
        tap_weights = weights[1][:, :, :, None, None] * weights[0][:, None, None]
        values: Tensor = ((pixels - float(_PAD)) * tap_weights[..., None]).sum((1, 3))
        return values.add_(_PAD + 0.5).to(torch.uint8)

    def _compute_levels(self, count: int) -> None:
        for levels in self._groups:
            for index in range(self._level_count, min(count, len(levels))):
                halved = functional.avg_pool2d(levels[index - 1].permute(0, 3, 1, 2).float(), 2)
                levels[index].copy_(halved.round_().permute(0, 2, 3, 1))
        self._level_count = max(self._level_count, count)


def _compute_taps(positions: Floats, lengths: Indices) -> tuple[Indices, Floats]:
    """Return the indices and weights (N, 2, samples) that interpolate at `positions` (N, samples).

    A tap outside an axis of `lengths` (N,) pixels has no weight.
    """
    indices = np.floor(positions).astype(int)[:, None] + np.arange(2)[:, None]
    clipped = np.minimum(np.maximum(indices, 0), lengths[:, None, None] - 1)
    return clipped, (1 - np.abs(positions[:, None] - indices)) * (clipped == indices)
