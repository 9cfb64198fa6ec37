import re
import shutil
import subprocess
import sys

import pytest
from builders import ROOT, SAMPLE

pytestmark = pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")


def sockets(folder, *command):
    """Every call that makes or connects an IP socket, in any thread or child."""
    trace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=socket,connect", "-o", folder / "calls"]
    subprocess.run([*trace, sys.executable, *command], stdin=subprocess.DEVNULL, check=True)
    return [line for line in (folder / "calls").read_text().splitlines() if "AF_INET" in line]


def test_the_command_line_opens_no_socket(tmp_path):
    outputs = "--jsonl", tmp_path / "a.jsonl", "--bag", tmp_path / "a"

    assert sockets(tmp_path, "-m", "carfluent_ros.cli", "run", SAMPLE, *outputs) == []


def test_the_launch_opens_only_the_datagram_sockets_of_dds(tmp_path):
    launch = ROOT / "scripts/ros2_launch.py", "carfluent_ros", "perception.launch.py"

    calls = sockets(tmp_path, *launch, f"input:={SAMPLE}")

    assert calls
    assert all(re.search(r"socket\(AF_INET6?, SOCK_DGRAM", each) for each in calls)
