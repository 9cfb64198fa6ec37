"""The interface of an inference back end."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from numpy.typing import DTypeLike, NDArray

from carfluent_ros.arrays import Floats, Indices
from carfluent_ros.imaging.pyramid import Pyramid

Shape = tuple[int, ...]
Size = tuple[int, int]
"""Width and height in pixels."""
DeviceTensor = Any
"""An array in the back end's memory. Code outside the back end only indexes and reshapes it."""
DeviceTensors = dict[str, DeviceTensor]
HostTensors = dict[str, NDArray[Any]]
Launch = Callable[[], object]
"""Runs compiled graphs on the tensors that they are bound to. A GPU only queues the work."""

WEIGHTS_PREFIX = "weights."
"""The input `weights.<key>` is a constant: the tensor `<key>` of the graph's weights file."""
STATE_PREFIX = "previous."
"""The input `previous.<name>` is the value of the tensor `<name>` in the row's previous run."""


class BackendError(Exception):
    """A back end cannot run. The message is one line with the cause, and a remedy if any."""


@dataclass(frozen=True)
class Graph:
    """An ONNX graph, and how it is connected to the other graphs of its stage."""

    onnx: bytes
    name: str = ""
    weights: Mapping[str, Floats] = field(default_factory=dict)
    input_names: Mapping[str, str] = field(default_factory=dict)
    """The stage's name of each input that the graph names differently."""
    force_fp32: bool = False
    gate: str | None = None
    """The tensor (N,) that is nonzero in the rows whose outputs are used."""


@dataclass(frozen=True)
class BoundGraph:
    launch: Launch
    outputs: DeviceTensors
    """The tensors that every launch writes, by name."""


class Backend(Protocol):
    name: str
    precision: str
    device: str
    is_gpu: bool
    """A GPU pads a batch instead of splitting it, and loads too slowly to do so on first use."""
    compile_threads: int
    """The number of threads that may call `bind_graph` and `capture` at once."""

    def bind_graph(self, graph: Graph, tensors: DeviceTensors, batch_size: int) -> BoundGraph:
        """Compile `graph` to read its inputs from `tensors`, by name.

        An input that `tensors` lacks is added, as zeros with `batch_size` rows.
        """

    def capture(self, launches: Sequence[Launch]) -> Launch:
        """Return one launch that runs `launches` in order."""

    def allocate(self, shape: Shape, dtype: DTypeLike) -> DeviceTensor:
        """Return a tensor of zeros."""

    def allocate_like(self, tensor: DeviceTensor, row_count: int) -> DeviceTensor:
        """Return an uninitialised tensor with the type, layout and row shape of `tensor`."""

    def to_device(self, values: DeviceTensor) -> DeviceTensor:
        """Upload a host array without synchronising. A device tensor is returned as it is."""

    def to_host(self, groups: Sequence[DeviceTensors]) -> list[HostTensors]:
        """Download all tensors of `groups` with one synchronisation, or none if all are empty."""

    def gather_rows(self, source: DeviceTensor, rows: DeviceTensor, out: DeviceTensor) -> None:
        """Set `out` to `source[rows]`."""

    def zero_rows(self, tensor: DeviceTensor, rows: DeviceTensor) -> None: ...

    def select_top_k(
        self, scores: DeviceTensor, deltas: DeviceTensor, count: int
    ) -> tuple[DeviceTensor, DeviceTensor, DeviceTensor]:
        """Return each image's `count` best anchors, in any order.

        `scores` is (N, A, H, W) and `deltas` is (N, A * 4, H, W). The results are the indices
        (N, count) into the flattened (H, W, A), their scores, and their deltas (N, count, 4).
        """

    def upload_images(self, images: Sequence[Pyramid]) -> None:
        """Make the images of a step resident together, so that each is uploaded once."""

    def letterbox(
        self, images: Sequence[Pyramid], sizes: Sequence[Size], input_size: Size
    ) -> DeviceTensor:
        """Return (N, height, width, 3): each image at its size, in the top left corner."""

    def crop_and_resize(
        self, images: Sequence[Pyramid], image_indices: Indices, windows: Floats, size: Size
    ) -> DeviceTensor:
        """Return (N, height, width, 3): each of `windows` (N, 4), from its image, at `size`."""
