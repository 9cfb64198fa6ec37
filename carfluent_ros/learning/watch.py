"""How a long job shows its progress."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

Watch = Callable[[Sequence[Any], str], Iterable[Any]]
"""Wraps a sequence to show progress under a description."""
