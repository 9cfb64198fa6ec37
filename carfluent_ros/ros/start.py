"""The entry of each node, which minds signals before it loads anything."""

import importlib

from carfluent_ros.system.shutdown import ShutdownHandler


def start(module: str) -> None:
    """A node that is told to end has not failed: its status is 0."""
    ending = ShutdownHandler(status=0)
    importlib.import_module(f"carfluent_ros.ros.{module}").main(ending)
