"""Limit BLAS to one thread. The matrices are small, and more threads only slow the networks."""

from typing import Any


def find_blas_libraries() -> list[Any]:
    """Return a controller for each loaded BLAS library; none if threadpoolctl is not installed."""
    try:
        from threadpoolctl import ThreadpoolController
    except ModuleNotFoundError:
        return []
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


class BlasThreadLimit:
    """A reusable context manager. threadpoolctl's `limit` costs 0.1 ms at each use."""

    def __init__(self) -> None:
        self._libraries = find_blas_libraries()

    def __enter__(self) -> None:
        self._thread_counts = [library.get_num_threads() for library in self._libraries]
        for library in self._libraries:
            library.set_num_threads(1)

    def __exit__(self, *error: object) -> None:
        for library, thread_count in zip(self._libraries, self._thread_counts, strict=True):
            library.set_num_threads(thread_count)
