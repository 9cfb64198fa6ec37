"""The inverse hyperbolic sine, which ONNX has and torch's TorchScript exporter does not map."""

from typing import Any

from torch import Tensor
from torch.autograd import Function


class _Asinh(Function):
    @staticmethod
    def forward(context: Any, values: Tensor) -> Tensor:
        return values.asinh()

    @staticmethod
    def symbolic(graph: Any, values: Any) -> Any:
        return graph.op("Asinh", values).setType(values.type())


def compute_asinh(values: Tensor) -> Tensor:
    """Return asinh of `values`, as one ONNX node. It compresses features and has no gradient."""
    result: Tensor = _Asinh.apply(values)
    return result
