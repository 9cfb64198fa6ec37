"""ONNX operators of opset 17 as torch functions. Keyword parameters are ONNX's attributes."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor
from torch.nn import functional

from carfluent_ros.runtime.backend import BackendError

Ints = list[int]
_RESIZE_MODES = {("nearest", "asymmetric"): "nearest", ("linear", "half_pixel"): "bilinear"}


def _cast(x: Tensor, *, to: int) -> Tensor:
    return x.to(torch.from_numpy(np.empty(0, onnx.helper.tensor_dtype_to_np_dtype(to))).dtype)


def _get_symmetric_padding(pads: Ints) -> Ints:
    if pads[: len(pads) // 2] != pads[len(pads) // 2 :]:
        raise BackendError(f"the cuda back end has no asymmetric padding {pads}; use another")
    return pads[: len(pads) // 2]


def _convolve(
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    *,
    strides: Ints,
    pads: Ints,
    dilations: Ints,
    group: int,
    **_: Any,
) -> Tensor:
    padding = _get_symmetric_padding(pads)
    return functional.conv2d(x, weights, bias, strides, padding, dilations, group)


def _normalize_batch(x: Tensor, *weights: Tensor, epsilon: float, **_: Any) -> Tensor:
    scale, bias, mean, variance = weights
    return functional.batch_norm(x, mean, variance, scale, bias, eps=epsilon)


def _pool_average(
    x: Tensor, *, kernel_shape: Ints, strides: Ints, pads: Ints, **flags: int
) -> Tensor:
    ceil, include = (bool(flags.get(name)) for name in ("ceil_mode", "count_include_pad"))
    padding = _get_symmetric_padding(pads)
    return functional.avg_pool2d(x, kernel_shape, strides, padding, ceil, include)


def _pool_max(
    x: Tensor, *, kernel_shape: Ints, strides: Ints, pads: Ints, dilations: Ints, ceil_mode: int
) -> Tensor:
    padding = _get_symmetric_padding(pads)
    return functional.max_pool2d(x, kernel_shape, strides, padding, dilations, bool(ceil_mode))


def _resize(
    x: Tensor,
    region: None,
    scales: Sequence[float] | None,
    sizes: Ints | None = None,
    *,
    mode: str,
    coordinate_transformation_mode: str,
    **_: Any,
) -> Tensor:
    torch_mode = _RESIZE_MODES[mode, coordinate_transformation_mode]
    return functional.interpolate(x, sizes and sizes[2:], scales and scales[2:], torch_mode)


def _slice(x: Tensor, starts: Ints, ends: Ints, axes: Ints, steps: Ints | None = None) -> Tensor:
    index = [slice(None)] * x.ndim
    for axis, start, end, step in zip(axes, starts, ends, steps or [1] * len(axes), strict=True):
        index[axis] = slice(start, min(end, x.shape[axis]), step)
    return x[tuple(index)]


def _gather(
    x: Tensor, indices: Tensor | int, *, axis: int = 0, has_negative_indices: bool = False
) -> Tensor:
    """`has_negative_indices` is no ONNX attribute: wrapping them costs a kernel launch."""
    if isinstance(indices, int):
        return x.select(axis, indices)
    axis %= x.ndim
    if has_negative_indices:
        indices = indices % x.shape[axis]
    shape = *x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]
    return x.index_select(axis, indices.reshape(-1)).reshape(shape)


def _reshape(x: Tensor, shape: Ints, *, allowzero: int = 0) -> Tensor:
    return x.reshape([length or x.shape[axis] for axis, length in enumerate(shape)])


def _unsqueeze(x: Tensor, axes: Ints) -> Tensor:
    """`axes` refer to the result."""
    rank = x.ndim + len(axes)
    return functools.reduce(torch.unsqueeze, sorted(axis % rank for axis in axes), x)


def _pad(x: Tensor, pads: Ints, value: float | None = None, *, mode: str) -> Tensor:
    sides = [pads[axis + end] for axis in reversed(range(x.ndim)) for end in (0, x.ndim)]
    if mode == "constant":
        return functional.pad(x, sides, value=value)
    return functional.pad(x, sides[:4], "replicate" if mode == "edge" else mode)


def _multiply_add(
    x: Tensor,
    weights: Tensor,
    bias: Tensor,
    *,
    alpha: float = 1,
    beta: float = 1,
    **flags: int,
) -> Tensor:
    matrix = weights.T if flags.get("transB") else weights
    return torch.addmm(bias, x, matrix, beta=beta, alpha=alpha)


def _sample_grid(
    x: Tensor, grid: Tensor, *, mode: str, padding_mode: str, align_corners: int
) -> Tensor:
    return functional.grid_sample(x, grid, mode, padding_mode, bool(align_corners))


def _select_top_k(x: Tensor, count: Ints, *, axis: int = -1, largest: int = 1, **_: Any) -> Any:
    """ONNX breaks ties by index, which `torch.topk` does not."""
    ordered = x.sort(dim=axis, descending=bool(largest), stable=True)
    return tuple(tensor.narrow(axis, 0, count[0]) for tensor in ordered)


def _divide(x: Tensor, y: Tensor) -> Tensor:
    return x.div(y, rounding_mode=None if x.is_floating_point() else "trunc")


def _apply_hard_sigmoid(x: Tensor, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    if abs(alpha - 1 / 6) < 1e-6 and beta == 0.5:
        return functional.hardsigmoid(x)
    return (alpha * x + beta).clamp(0, 1)


def _make_reduction(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda x, axes, keepdims=1: function(x, axes, bool(keepdims))


OPERATORS: dict[str, Callable[..., Any]] = {
    "Abs": torch.abs,
    "Add": torch.add,
    "And": torch.logical_and,
    "ArgMax": lambda x, axis=0, keepdims=1, **_: x.argmax(axis, bool(keepdims)),
    "Asinh": torch.asinh,
    "AveragePool": _pool_average,
    "BatchNormalization": _normalize_batch,
    "Cast": _cast,
    "Clip": torch.clamp,
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Conv": _convolve,
    "Cos": torch.cos,
    "Div": _divide,
    "Equal": torch.eq,
    "Exp": torch.exp,
    "Expand": lambda x, shape: x.expand(torch.broadcast_shapes(x.shape, shape)),
    "Flatten": lambda x, axis=1: x.reshape(x.shape[:axis].numel(), -1),
    "Floor": torch.floor,
    "Gather": _gather,
    "GatherElements": lambda x, indices, axis=0: x.gather(axis, indices),
    "Gemm": _multiply_add,
    "GlobalAveragePool": lambda x: x.mean((2, 3), keepdim=True),
    "Greater": torch.gt,
    "GreaterOrEqual": torch.ge,
    "GridSample": _sample_grid,
    "HardSigmoid": _apply_hard_sigmoid,
    "HardSwish": functional.hardswish,
    "Identity": lambda x: x,
    "Less": torch.lt,
    "LessOrEqual": torch.le,
    "Log": torch.log,
    "MatMul": torch.matmul,
    "Max": torch.maximum,
    "MaxPool": _pool_max,
    "Min": torch.minimum,
    "Mul": torch.mul,
    "Neg": torch.neg,
    "Not": torch.logical_not,
    "Or": torch.logical_or,
    "Pad": _pad,
    "Reciprocal": torch.reciprocal,
    "ReduceMax": _make_reduction(torch.amax),
    "ReduceMean": _make_reduction(torch.mean),
    "ReduceMin": _make_reduction(torch.amin),
    "ReduceProd": _make_reduction(lambda x, axes, keep: x.prod(*axes, keep)),
    "ReduceSum": _make_reduction(torch.sum),
    "Relu": torch.relu,
    "Reshape": _reshape,
    "Resize": _resize,
    "Round": torch.round,
    "Sigmoid": torch.sigmoid,
    "Sin": torch.sin,
    "Slice": _slice,
    "Softmax": lambda x, axis=-1: x.softmax(axis),
    "Split": lambda x, lengths, axis=0: x.split(lengths, axis),
    "Sqrt": torch.sqrt,
    "Squeeze": lambda x, axes: x.squeeze(axes),
    "Sub": torch.sub,
    "Tanh": torch.tanh,
    "TopK": _select_top_k,
    "Transpose": lambda x, perm: x.permute(perm),
    "Unsqueeze": _unsqueeze,
    "Where": torch.where,
}
"""Those that specialised graphs hold: the shipped ones, HOG and converted detectors."""
HOST_ARGUMENT_OPERATORS = {
    *("Expand", "Pad", "ReduceSum", "Reshape", "Resize"),
    *("Slice", "Split", "Squeeze", "TopK", "Unsqueeze"),
}
"""Their inputs after the first are Python values: a CUDA graph cannot wait for a tensor's."""
