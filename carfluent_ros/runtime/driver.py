"""Asking NVIDIA's driver for a GPU, which is far quicker than importing torch to ask it."""

import ctypes

from carfluent_ros.runtime.backend import BackendError


def require_gpu() -> None:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise BackendError("no NVIDIA driver is installed") from error
    if status := driver.cuInit(0):
        name = ctypes.c_char_p()
        driver.cuGetErrorName(status, ctypes.byref(name))
        cause = name.value.decode() if name.value else f"error {status}"
        raise BackendError(f"the NVIDIA driver offers no GPU ({cause}); check nvidia-smi")
