#!/usr/bin/env bash
# Runs all that needs an NVIDIA GPU: the doctor, the tests, and six 1080p cameras on each back end.
# Give it a video of real traffic to time; without one it takes the sample. It needs torch, NumPy,
# SciPy, OpenCV, Numba, ONNX, onnxscript, typer, rich, PyYAML, safetensors, pydantic, pytest and
# hypothesis. It needs no ROS, OpenVINO or PyAV, and the package need not be installed.
set -euo pipefail
video=$(realpath "${1:-$(dirname "$0")/../resource/sample.mp4}")
cd "$(dirname "$0")/.."
carfluent() { python -m carfluent_ros.cli "$@"; }
# Without threadpoolctl, the pipeline cannot limit the BLAS threads itself.
export OPENBLAS_NUM_THREADS=1

frame_directory=$(mktemp -d)
trap 'rm -rf "$frame_directory"' EXIT
fps=$(python scripts/extract_frames.py "$video" "$frame_directory")

carfluent doctor
carfluent doctor --backend cuda >/dev/null || {
    echo "carfluent: the cuda back end doesn't work here; the doctor says why above" >&2
    exit 2
}
python -m pytest test/runtime/gpu/test_on_a_gpu.py
for backend in cuda tensorrt; do
    if [[ $backend == cuda ]] || python -c 'import tensorrt' 2>/dev/null; then
        carfluent bench "$frame_directory" --fps "$fps" --backend "$backend" \
            --cameras 6 --size 1920x1080
    fi
done
