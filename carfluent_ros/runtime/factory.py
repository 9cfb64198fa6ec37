"""Construction of a back end by name. Each back end's libraries are imported only here."""

import importlib
import os
from pathlib import Path

from carfluent_ros.runtime.backend import Backend
from carfluent_ros.runtime.driver import require_gpu
from carfluent_ros.settings import Settings


def create_backend(name: str, settings: Settings) -> Backend:
    force_fp32 = settings.precision == "f32"
    if name == "openvino":
        from carfluent_ros.runtime.openvino_backend import OpenVinoBackend

        return OpenVinoBackend(settings.threads, force_fp32=force_fp32)
    require_gpu()
    # TensorRT is imported first, so that its absence is found without loading torch.
    trt = importlib.import_module("tensorrt") if name == "tensorrt" else None
    from carfluent_ros.runtime.gpu.engines import EngineCache
    from carfluent_ros.runtime.gpu.tensorrt_backend import TensorRtBackend
    from carfluent_ros.runtime.gpu.torch_backend import TorchBackend, get_current_gpu

    if trt is None:
        return TorchBackend(get_current_gpu(), force_fp32=force_fp32)
    cache = EngineCache(get_engine_directory(settings))
    return TensorRtBackend(trt, get_current_gpu(), cache, force_fp32=force_fp32)


def get_engine_directory(settings: Settings) -> Path:
    cache_home = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    return Path(settings.engine_cache or cache_home / "carfluent/engines").expanduser()
