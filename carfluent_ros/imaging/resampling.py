"""Bilinear sampling of one pyramid level, computed from the full image only where it is read."""

import math

import numpy as np

from carfluent_ros.arrays import Floats, Image, Indices
from carfluent_ros.ops.jit import njit_cached

PAD_VALUE = (114, 114, 114, 0)
"""The colour and alpha of everything beyond an image's edge."""
_PAD = np.array(PAD_VALUE, np.float32)


@njit_cached(inline="always")
def _sum_block_rows(source: Image, first_row: int, block: int, start: int, out: Indices) -> None:
    """Add up `block` rows of `source`, from the byte `start` of each."""
    values = source[first_row, start:]
    for index in range(len(out)):
        out[index] = values[index]
    for row in range(first_row + 1, first_row + block):
        values = source[row, start:]
        for index in range(len(out)):
            out[index] += values[index]


@njit_cached(
    "void(Array(u1, 3, 'C', readonly=True), f8[::1], i8, u1[:, :, ::1])",
    fastmath=True,
)
def resample_window(image: Image, window: Floats, level: int, out: Image) -> None:
    """Stretch `window` (4,) of `image`, which has 3 or 4 channels, over `out`.

    A pixel of the `level` is the mean of a block of 2 ** `level` pixels a side.
    """
    height, width, channels = out.shape
    block = 1 << level
    source = image.reshape(len(image), -1)
    last_column = image.shape[1] // block - 1
    x_step = (window[2] - window[0]) / width
    y_step = (window[3] - window[1]) / height
    columns = np.empty((width, 2), np.int64)
    weights = np.empty((width, 2), np.float32)
    for x in range(width):
        position = (window[0] + (x + 0.5) * x_step) / block - 0.5
        for tap in range(2):
            column = math.floor(position) + tap
            columns[x, tap] = min(max(column, 0), last_column)
            weights[x, tap] = (1 - abs(position - column)) * (columns[x, tap] == column)
    start = columns.min() * block * channels
    # Unsigned indices need no check for wrapping around.
    offsets = (columns * (block * channels) - start).astype(np.uint32)
    row = np.empty((columns.max() + 1) * block * channels - start, np.float32)
    spare = np.empty_like(row)
    last_row = len(image) // block - 1
    # Consecutive output rows often share a row of the level, so its sums are kept by parity.
    row_sums = np.zeros((2, len(row)), np.int32)
    summed_rows = np.full(2, -1)
    row_weights = np.empty(2, np.float32)
    for y in range(height):
        position = (window[1] + (y + 0.5) * y_step) / block - 0.5
        row_weights[:] = 0
        for level_row in range(
            max(math.floor(position), 0), min(math.floor(position) + 1, last_row) + 1
        ):
            parity = level_row % 2
            row_weights[parity] = 1 - abs(position - level_row)
            if summed_rows[parity] != level_row:
                summed_rows[parity] = level_row
                _sum_block_rows(source, level_row * block, block, start, row_sums[parity])
        inside = row_weights[0] + row_weights[1]
        even_factor = row_weights[0] / np.float32(block * block)
        odd_factor = row_weights[1] / np.float32(block * block)
        even, odd = row_sums[0], row_sums[1]
        for index in range(len(row)):
            row[index] = even_factor * np.float32(even[index]) + odd_factor * np.float32(odd[index])
        for doubling in range(level):  # Each pixel becomes the sum of the block that it begins.
            shifted = row[channels << doubling :]
            for index in range(len(shifted)):
                spare[index] = row[index] + shifted[index]
            row, spare = spare, row
        for x in range(width):
            left, right = offsets[x, 0], offsets[x, 1]
            left_weight, right_weight = weights[x, 0], weights[x, 1]
            outside = np.float32(1) - inside * (left_weight + right_weight)
            for channel in range(4):  # A constant count lets the compiler unroll the loop.
                if channel < 3 or channels == 4:
                    shift = np.uint32(channel)
                    value = left_weight * row[left + shift] + right_weight * row[right + shift]
                    out[y, x, channel] = np.int32(value + outside * _PAD[channel] + np.float32(0.5))
