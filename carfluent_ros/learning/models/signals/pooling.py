"""Pooling and arg-max as gathers and reductions.

On maps with few channels, OpenVINO's own pooling layers spend most of their time on changes of
the memory layout, and its arg-max is several times slower than a reduction.
"""

from collections.abc import Callable

import torch
from torch import Tensor

Reduction = Callable[[Tensor, int], Tensor]


class WindowPool:
    """Reduces rectangular windows of a stack of planes, first along y and then along x."""

    def __init__(self, width: int, tops: Tensor, lefts: Tensor, size: tuple[int, int]) -> None:
        """Each pair of `tops` and `lefts` starts a window of `size` (height, width) elements."""
        self._width = width
        self._size = size
        self._row_count = len(tops)
        self._window_count = len(tops) * len(lefts)
        self._rows = (torch.arange(size[0])[:, None] + tops).flatten().int()
        starts = (torch.arange(len(tops))[:, None] * width + lefts).flatten()
        self._elements = (torch.arange(size[1])[:, None] + starts).flatten().int()

    def reduce_windows(self, planes: Tensor, reduction: Reduction) -> Tensor:
        """Reduce `planes` (M, height, width) to (M, windows), in row-major order."""
        rows = planes.index_select(1, self._rows)
        rows = reduction(rows.view(-1, self._size[0], self._row_count * self._width), 1)
        elements = rows.index_select(1, self._elements)
        return reduction(elements.view(-1, self._size[1], self._window_count), 1)


def find_maximum(values: Tensor) -> tuple[Tensor, Tensor]:
    """Return the maximum (..., 1) of `values` (..., K), and the index (...) of its first copy."""
    count = int(values.shape[-1])
    maximum = values.amax(-1, keepdim=True)
    ranks = (values >= maximum).float() * torch.arange(count - 1.0, -1, -1)
    return maximum, (count - 1 - ranks.amax(-1)).long()
