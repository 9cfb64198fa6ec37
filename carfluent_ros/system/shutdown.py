"""Exit promptly on SIGINT and SIGTERM, with no traceback and no partially written file.

This module imports nothing slow, so a program can install the handler before its other imports.
"""

import contextlib
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from typing import NoReturn

from carfluent_ros.system.atomic import remove_temporary_paths

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_SHUTDOWN_TIMEOUT_S = 1.4
"""Time allowed for `on_shutdown`. Native code, such as a compiler, can block Python's handlers."""


class ShutdownHandler:
    """Exits on a signal: at once, or within `_SHUTDOWN_TIMEOUT_S` if `on_shutdown` is set."""

    def __init__(self, status: int | None = None) -> None:
        """`status` is the exit status after a signal; by default 128 plus the signal number."""
        self.on_shutdown: Callable[[], object] | None = None
        """Called on the main thread, for the first signal only."""
        self.is_requested = False
        """Whether a signal has called `on_shutdown`."""
        self._status = status
        read_fd, write_fd = os.pipe()
        os.set_blocking(write_fd, False)
        signal.set_wakeup_fd(write_fd, warn_on_full_buffer=False)
        for signal_number in _SIGNALS:
            signal.signal(signal_number, self._handle_signal)
        # A signal to a forked child must not wake this process's watchdog.
        os.register_at_fork(after_in_child=lambda: signal.set_wakeup_fd(-1))
        threading.Thread(
            target=self._run_watchdog, args=(read_fd,), name="signals", daemon=True
        ).start()

    def exit_now(self) -> NoReturn:
        """Remove temporary files and exit without unwinding the stack."""
        remove_temporary_paths()
        os._exit(self._status or 0)

    def _set_default_status(self, signal_number: int) -> None:
        if self._status is None:
            self._status = 128 + signal_number

    def _handle_signal(self, signal_number: int, _: object) -> None:
        self._set_default_status(signal_number)
        if self.on_shutdown is None:
            self.exit_now()
        if not self.is_requested:
            self.is_requested = True
            sys.unraisablehook = lambda _: None
            self.on_shutdown()

    def _run_watchdog(self, read_fd: int) -> None:
        while (signal_number := os.read(read_fd, 1)[0]) not in _SIGNALS:
            pass
        self._set_default_status(signal_number)
        time.sleep(0 if self.on_shutdown is None else _SHUTDOWN_TIMEOUT_S)
        self.exit_now()

    def run_with_cleanup(self, program: Callable[[], object]) -> None:
        """Run `program`. A signal raises `SystemExit` in it, so that its cleanup code runs.

        After a signal, any exception that propagates out of `program` is discarded.
        """
        self.on_shutdown = sys.exit
        try:
            program()
        finally:
            if self.is_requested:
                with contextlib.suppress(OSError, ValueError):
                    sys.stdout.flush()
                self.exit_now()
            self.on_shutdown = lambda: None
