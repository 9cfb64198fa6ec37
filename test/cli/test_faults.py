"""The command line under signals, a full disk and a memory cap."""

import resource
import signal
import struct
import subprocess
import sys
import zlib

import pytest
from builders import SAMPLE, assert_refused, wait_until_loaded

COMMAND = [sys.executable, "-m", "carfluent_ros.cli"]
OUTPUTS = {"--jsonl": "a.jsonl", "--video": "a.mp4", "--bag": "a"}


def outputs(folder, options=OUTPUTS):
    return [str(word) for option in options for word in (option, folder / OUTPUTS[option])]


@pytest.mark.parametrize(
    ("moment", "number"),
    [
        ("pydantic", signal.SIGINT),
        ("numpy", signal.SIGTERM),
        ("openvino_intel_cpu", signal.SIGINT),
        ("running", signal.SIGTERM),
    ],
)
def test_a_signal_at_any_point_leaves_no_traceback_and_no_file(tmp_path, moment, number):
    command = [sys.executable, "-u", *COMMAND[1:], "run", SAMPLE, *outputs(tmp_path)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        if moment == "running":
            process.stdout.readline()
        else:
            wait_until_loaded(process, moment)

        process.send_signal(number)
        _, errors = process.communicate(timeout=30)

    assert (process.returncode, errors, list(tmp_path.iterdir())) == (128 + number, b"", [])


def test_a_program_that_cant_wind_down_is_ended_and_its_file_removed(tmp_path):
    script = """
import os, pathlib, sys, time
from carfluent_ros.system.atomic import atomic_write
from carfluent_ros.system.shutdown import ShutdownHandler
ShutdownHandler().on_shutdown = lambda: None
with atomic_write(pathlib.Path(sys.argv[1])):
    os.kill(os.getpid(), 15)
    time.sleep(600)
"""

    result = subprocess.run([sys.executable, "-c", script, tmp_path / "a"], timeout=60, check=False)

    assert (result.returncode, list(tmp_path.iterdir())) == (143, [])


@pytest.mark.parametrize("option", OUTPUTS)
def test_a_full_disk_is_named_and_leaves_nothing(tmp_path, option):
    small = 'mount -t tmpfs -o size=16k none "$0" && { "$@"; s=$?; ls -A "$0"; exit $s; }'
    alone = ["unshare", "--mount", "sh", "-c", small, tmp_path]
    if subprocess.run([*alone, "true"], capture_output=True, check=False).returncode:
        pytest.skip("a small disk can't be mounted here")

    command = [*alone, *COMMAND, "run", SAMPLE, *outputs(tmp_path, [option])]
    result = subprocess.run(command, capture_output=True, text=True, check=False)

    assert_refused(result, "disk is full")
    assert [line for line in result.stdout.splitlines() if "car" not in line] == []


def test_a_small_file_of_a_huge_image_is_refused_under_a_memory_cap(tmp_path):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    head = chunk(b"IHDR", struct.pack(">IIBBBBB", 32_000, 32_000, 8, 2, 0, 0, 0))
    body = chunk(b"IDAT", zlib.compress(bytes(10**6))) + chunk(b"IEND", b"")
    (tmp_path / "huge.png").write_bytes(b"\x89PNG\r\n\x1a\n" + head + body)

    for command in ("parse", "run"):
        result = subprocess.run(
            [*COMMAND, command, tmp_path / "huge.png"],
            capture_output=True,
            text=True,
            check=False,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9,) * 2),
        )
        assert_refused(result, "8192")
