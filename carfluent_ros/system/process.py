"""Process-wide settings for the node and the command line. The library never applies them."""

import ctypes
import gc
import mmap

import cv2

from carfluent_ros.system.blas import find_blas_libraries

_M_TRIM_THRESHOLD = -1
_M_TOP_PAD = -2
_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8
_HEAP_RESERVE = 2**29
_DEFAULT_TOP_PAD = 2**17
_MALLOC_OPTIONS = {_M_MMAP_THRESHOLD: 2**25, _M_TRIM_THRESHOLD: 2 * _HEAP_RESERVE, _M_ARENA_MAX: 1}
"""For glibc's `mallopt`. With one arena, graphs that other threads compile lie in the heap too."""


def tune_process() -> None:
    """Tune thread pools, the garbage collector and malloc. Call it after importing the pipeline."""
    # The images are small, and OpenCV's thread pool would compete with the inference threads.
    cv2.setNumThreads(1)
    # Inverting a pose would wake the BLAS threads, which then busy-wait on every other core.
    for library in find_blas_libraries():
        library.set_num_threads(1)
    # A full collection over the imported libraries' objects takes as long as several frames.
    gc.freeze()
    # By default glibc maps and unmaps every large image, which costs several ms per frame.
    libc = ctypes.CDLL(None)
    if hasattr(libc, "mallopt"):
        for option, value in _MALLOC_OPTIONS.items():
            libc.mallopt(option, value)
        _request_huge_pages(libc)


def _request_huge_pages(libc: ctypes.CDLL) -> None:
    """Ask for huge pages for the heap's next `_HEAP_RESERVE` bytes, where the networks will lie.

    Many distributions give them only on request. Reserved pages cost no memory until they are used.
    """
    libc.sbrk.restype = ctypes.c_size_t
    start = libc.sbrk(ctypes.c_ssize_t(0)) // mmap.PAGESIZE * mmap.PAGESIZE
    libc.mallopt(_M_TOP_PAD, _HEAP_RESERVE)
    bytearray(2**24)  # This extends the heap, by `_M_TOP_PAD` more than it needs.
    libc.mallopt(_M_TOP_PAD, _DEFAULT_TOP_PAD)
    length = max(libc.sbrk(ctypes.c_ssize_t(0)) - start, 0)
    libc.madvise(ctypes.c_size_t(start), ctypes.c_size_t(length), mmap.MADV_HUGEPAGE)
