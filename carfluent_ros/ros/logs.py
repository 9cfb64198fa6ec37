"""The core's warnings, such as that an engine is being built, in the node's log."""

import contextlib
import logging
from collections.abc import Iterator

from rclpy.node import Node


@contextlib.contextmanager
def forwarded_logs(node: Node) -> Iterator[None]:
    class Forward(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            node.get_logger().warning(record.getMessage())

    core, handler = logging.getLogger("carfluent_ros"), Forward(logging.WARNING)
    core.addHandler(handler)
    try:
        yield
    finally:
        core.removeHandler(handler)
