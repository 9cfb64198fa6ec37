"""An image at halving resolutions, from which any region is cropped without aliasing."""

from collections.abc import Sequence

import cv2
import numpy as np

from carfluent_ros.arrays import Floats, Image, Indices
from carfluent_ros.imaging.resampling import PAD_VALUE, resample_window

__all__ = ["PAD_VALUE", "Pyramid", "crop_and_resize_all", "select_levels"]


def select_levels(steps: Floats, image_sizes: Indices | tuple[int, int]) -> Indices:
    """Return the level for samples that are `steps` (..., 2) pixels apart in x and y.

    Bilinear sampling reads every pixel while its samples are under two pixels apart.
    """
    levels = np.log2(np.maximum(steps[..., 0] * steps[..., 1], 1)) / 2 + 0.15
    coarsest = np.log2(np.minimum.reduce(image_sizes, axis=-1))
    return np.asarray(np.minimum(levels, coarsest), int)


class Pyramid:
    """An image of 3 or 4 channels of bytes. A crop computes only the pixels that it reads."""

    def __init__(self, image: Image) -> None:
        self.size = image.shape[1], image.shape[0]
        self._levels = [image]

    def get_level(self, index: int) -> Image:
        while len(self._levels) <= index:
            finer = self._levels[-1]
            height, width = finer.shape[0] // 2, finer.shape[1] // 2
            even = finer[: 2 * height, : 2 * width]
            self._levels.append(cv2.resize(even, (width, height), interpolation=cv2.INTER_AREA))
        return self._levels[index]

    def crop_and_resize(self, window: Floats, size: tuple[int, int]) -> Image:
        """Return the box `window`, which may pass the edge, stretched to `size` (width, height)."""
        return crop_and_resize_all([self], np.zeros(1, int), window[None], size)[0]  # type: ignore[no-any-return]

    def resize(self, size: tuple[int, int]) -> Image:
        """Return the whole image at `size` (width, height)."""
        source = self.get_level(int(select_levels(np.divide(self.size, size), self.size)))
        return source if source.shape[1::-1] == size else cv2.resize(source, size)


def crop_and_resize_all(
    images: Sequence[Pyramid], image_indices: Indices, windows: Floats, size: tuple[int, int]
) -> Image:
    """Return (N, height, width, ...): each of `windows` (N, 4), from its image, at `size`."""
    steps = (windows[:, 2:] - windows[:, :2]) / size
    levels = select_levels(steps, np.array([image.size for image in images])[image_indices])
    sources = [np.ascontiguousarray(image.get_level(0)) for image in images]
    crops = np.empty((len(windows), *size[::-1], sources[0].shape[2]), np.uint8)
    windows = np.ascontiguousarray(windows, float)
    for crop, index, level, window in zip(
        crops, image_indices.tolist(), levels.tolist(), windows, strict=True
    ):
        resample_window(sources[index], window, level, crop)
    return crops
