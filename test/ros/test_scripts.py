import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from builders import ROOT, SAMPLE, SAMPLE_STARTS, assert_refused

from carfluent_ros.io.video import open_recording

LAUNCH = "ros2_launch.py", "carfluent_ros", "perception.launch.py"


def script(folder, name, *arguments):
    command = [sys.executable, ROOT / "scripts" / name, *arguments]
    return subprocess.run(
        command,
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
        timeout=240,
    )


def test_the_demo_prints_events_writes_a_video_and_exits(tmp_path):
    awkward = tmp_path / "my clip: #1 [$x].mp4"
    awkward.symlink_to(SAMPLE)

    result = script(tmp_path, "demo.py", awkward)

    assert result.returncode == 0, result.stderr
    for phase in ("start", "end"):
        assert all(f"{fluent} {phase}" in result.stdout for fluent in SAMPLE_STARTS)
    (video,) = (tmp_path / "out").iterdir()
    assert open_recording(video).length == open_recording(SAMPLE).length


def test_the_demo_refuses_a_missing_input(tmp_path):
    assert_refused(script(tmp_path, "demo.py", "missing.mp4"), "missing.mp4")


@pytest.mark.parametrize("argument", ["input", "params_file"])
def test_the_launch_refuses_a_missing_file(tmp_path, argument):
    assert_refused(script(tmp_path, *LAUNCH, f"{argument}:=missing.x"), "missing.x")


def test_the_launch_refuses_yaml_that_is_no_parameter_file(tmp_path):
    (tmp_path / "flat.yaml").write_text("stride: 2")

    assert_refused(script(tmp_path, *LAUNCH, "params_file:=flat.yaml"), "ros__parameters")


def test_a_node_that_cant_configure_fails_the_launch(tmp_path):
    result = script(tmp_path, *LAUNCH, "backend:=abacus", f"input:={SAMPLE}")

    assert result.returncode == 2
    assert "wrong setting backend" in result.stdout
    assert "Traceback" not in result.stdout + result.stderr


def test_a_back_end_that_cant_run_ends_the_launch_and_says_why(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")

    result = script(tmp_path, *LAUNCH, "backend:=tensorrt")

    assert result.returncode == 2
    assert "not tensorrt" in result.stdout
    assert "NVIDIA" in result.stdout


def test_rviz_is_started_on_the_users_frame_camera_and_namespace(tmp_path, monkeypatch):
    """With a stand-in that prints its arguments, beside a node that then fails at once."""
    for file, text in {
        "share/ament_index/resource_index/packages/rviz2": "",
        "share/rviz2/package.xml": "",
        "lib/rviz2/rviz2": f'#!/bin/sh\necho "$@" > {tmp_path}/arguments',
        "p.yaml": "/**: {ros__parameters: {base_frame: hull, cameras: {aft: {mask: no.png}}}}",
    }.items():
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).write_text(text)
    (tmp_path / "lib/rviz2/rviz2").chmod(0o755)
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(tmp_path), prepend=":")

    result = script(tmp_path, *LAUNCH, "rviz:=true", "params_file:=p.yaml", "namespace:=robot")

    arguments = (tmp_path / "arguments").read_text().split()
    displays = yaml.safe_load(Path(arguments[1]).read_text())["Visualization Manager"]["Displays"]
    assert {"hull", "__ns:=/robot", "carfluent/front/overlay:=carfluent/aft/overlay"} < {*arguments}
    assert {each["Topic"]["Value"] for each in displays if "Topic" in each} == {
        "carfluent/markers",
        "carfluent/front/overlay",
    }
    assert (result.returncode, "no.png" in result.stdout) == (2, True)
