import subprocess
import sys
from pathlib import Path


def test_a_cpp_planner_builds_against_the_messages(tmp_path):
    source = Path(__file__).with_name("planner_cpp")
    for command in (
        ["cmake", "-S", source, "-B", tmp_path, f"-DPython3_EXECUTABLE={sys.executable}"],
        ["cmake", "--build", tmp_path],
        [tmp_path / "planner"],
    ):
        result = subprocess.run(command, capture_output=True, text=True, timeout=200)
        assert result.returncode == 0, result.stdout + result.stderr

    assert result.stdout == "12.5 carfluent_ros/msg/FluentEvent\n"
