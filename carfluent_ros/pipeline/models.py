"""A bundle's graphs, loaded on one back end."""

from dataclasses import dataclass

from carfluent_ros.detection.detector import Detector
from carfluent_ros.runtime.backend import Backend
from carfluent_ros.runtime.bundle import Bundle
from carfluent_ros.runtime.graphs import load_stage


@dataclass(frozen=True)
class BatchSizes:
    """The batch sizes that are compiled. Each costs start-up time and a copy of the weights."""

    images: tuple[int, ...]
    crops: tuple[int, ...]
    patches: tuple[int, ...]


CPU_BATCH_SIZES = BatchSizes(images=(1,), crops=(1, 3), patches=(1, 4))
"""A whole image already exceeds a CPU's cache, so a larger batch of them is no faster."""
GPU_BATCH_SIZES = BatchSizes(images=(1, 6), crops=(4, 32), patches=(16, 128))
SINGLE_ROW = BatchSizes(images=(1,), crops=(1,), patches=(1,))


class LoadedModels:
    """What all cameras and tracks of a pipeline share."""

    def __init__(
        self, model: Bundle, backend: Backend, batch_sizes: BatchSizes | None = None
    ) -> None:
        sizes = batch_sizes or (GPU_BATCH_SIZES if backend.is_gpu else CPU_BATCH_SIZES)
        self.backend = backend
        self.specs = model.stages
        self.detector = Detector(model, backend, sizes.images)
        self.flow = load_stage(model, self.specs.flow, backend, sizes.patches)
        self.parse = load_stage(model, self.specs.parse, backend, sizes.crops)
        self.signals = load_stage(model, self.specs.signals, backend, sizes.patches)
        # This graph is so small that spare rows cost nothing.
        self.manoeuvres = load_stage(model, self.specs.manoeuvres, backend, sizes.patches[-1:])
        crop_height, crop_width, _ = self.parse.get_row_shape("crop")
        self.crop_size = (crop_width, crop_height)
