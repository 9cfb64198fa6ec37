import logging
from types import SimpleNamespace

import pytest

pytest.importorskip("rclpy")

from carfluent_ros.ros.logs import forwarded_logs


def test_the_cores_warnings_reach_the_nodes_log_while_it_configures():
    said, engines = [], logging.getLogger("carfluent_ros")
    node = SimpleNamespace(get_logger=lambda: SimpleNamespace(warning=said.append))

    with forwarded_logs(node):
        engines.warning("building engine %d", 1)
    engines.warning("too late")

    assert said == ["building engine 1"]
