"""Batched inverse-compositional Lucas-Kanade on one pyramid level.

Coordinates span -1 to 1 across an image. Optical flow has no weights; it is a graph so that patches
and crops never leave the device.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

_BGR_TO_GREY = (0.114, 0.587, 0.299)
_MAX_STEP_PX = 2.0
"""The limit of one Gauss-Newton step."""


@dataclass(frozen=True)
class LucasKanade:
    window_px: int
    damping: float
    """Added to the mean squared gradient, in squared levels per pixel, so flat windows stay put."""

    def refine_displacement(
        self,
        images: tuple[Tensor, Tensor],
        size: tuple[int, int],
        points: Tensor,
        displacement: Tensor | None,
        iteration_count: int,
    ) -> tuple[Tensor, Tensor]:
        """Track `points` (K, 2) from the first of the grey `images` (N, 1, H, W) to the second.

        Returns the refined `displacement` (N, 1, K, 2), which starts at zero if it is None, and
        each point's texture (N, K): the structure tensor's smaller eigenvalue, to a factor of two.
        """
        source, target = images
        pixel = 2 / torch.tensor(size)
        offsets = torch.arange(self.window_px) - (self.window_px - 1) / 2
        grid = (points + make_grid(offsets, offsets)[:, None] * pixel)[None]
        template, jacobian, texture = _linearize(
            source, points, pixel, self.window_px, self.damping
        )
        if displacement is None:
            displacement = source[:, :, :1, :1] * torch.zeros(1, 1, len(points), 2)
        for _ in range(iteration_count):
            error = template - sample_images(target, grid + displacement)
            step = (jacobian * error).sum(2).clamp(-_MAX_STEP_PX, _MAX_STEP_PX)
            displacement = displacement + step.transpose(1, 2)[:, None] * pixel
        return displacement, texture


def _make_averaging_matrix(length: int, stride: int) -> Tensor:
    """Return (length, length / stride), which averages each `stride` consecutive values."""
    return torch.eye(length // stride).repeat_interleave(stride, 0) / stride


def convert_to_grey(images: Tensor, size: tuple[int, int], stride: int = 1) -> Tensor:
    """Return (N, 1, H / stride, W / stride) from BGR bytes (N, H, W, 3) of `size` (W, H).

    Here and in `halve_images`, a matrix product is several times faster on a CPU than a
    convolution or a pooling of one channel.
    """
    width, height = size
    run = _make_averaging_matrix(8 * stride, stride)
    weights = (run[:, None] * torch.tensor(_BGR_TO_GREY)[:, None]).flatten(0, 1)
    grey = images.float().reshape(-1, len(weights)) @ weights
    grey = grey.reshape(-1, 1, height, width // stride)
    return grey if stride == 1 else _make_averaging_matrix(height, stride).T @ grey


def halve_images(images: Tensor, size: tuple[int, int]) -> Tensor:
    return _make_averaging_matrix(size[1], 2).T @ images @ _make_averaging_matrix(size[0], 2)


def make_grid(xs: Tensor, ys: Tensor) -> Tensor:
    """Return every (x, y) as (len(ys) * len(xs), 2), row by row."""
    return torch.cartesian_prod(ys, xs).flip(1)


def sample_images(images: Tensor, grid: Tensor) -> Tensor:
    return functional.grid_sample(images, grid, padding_mode="border", align_corners=False)


def _linearize(
    image: Tensor, points: Tensor, pixel: Tensor, window_px: int, damping: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Return each point's window (N, 1, S, K), its Gauss-Newton operator (N, 2, S, K) and texture.

    The operator maps the S errors of a window to a step in pixels. It ignores their mean, so a
    change of exposure or a lamp that lights up causes no step.
    """
    side = window_px + 2
    offsets = torch.arange(side) - (side - 1) / 2
    grid = (points + make_grid(offsets, offsets)[:, None] * pixel)[None]
    padded = sample_images(image, grid + image[:, :, :1, :1] * 0)
    # One matrix crops the window and takes its two zero-mean central differences.
    basis = torch.eye(side * side).view(side, side, -1)
    inner = slice(1, -1)
    differences = torch.stack(
        [basis[inner, 2:] - basis[inner, :-2], basis[2:, inner] - basis[:-2, inner]]
    ).flatten(1, 2)
    differences = (differences - differences.mean(1, keepdim=True)) / 2
    operator = torch.cat([basis[inner, inner].flatten(0, 1)[None], differences]).flatten(0, 1)
    sample_count = window_px**2
    sampled = (operator @ padded).reshape(-1, 3, sample_count, len(points))
    template, dx, dy = sampled.split(1, 1)
    xx = (dx * dx).mean(2, keepdim=True)
    xy = (dx * dy).mean(2, keepdim=True)
    yy = (dy * dy).mean(2, keepdim=True)
    texture = (xx * yy - xy * xy) / (xx + yy + 1e-6)
    xx = xx + damping
    yy = yy + damping
    scale = 1 / ((xx * yy - xy * xy) * sample_count)
    jacobian = torch.cat([yy * dx - xy * dy, xx * dy - xy * dx], 1) * scale
    return template, jacobian, texture.reshape(-1, len(points))
