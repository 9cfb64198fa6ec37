#!/usr/bin/env bash
# Installs the committed source in each way that the manual gives, each in a clean place outside the
# checkout, and runs the sample there. Name some of the ways below to try only those.
# The colcon ways use the ROS of `make setup`.
set -euo pipefail
repository=$(realpath "$(dirname "$0")/..")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
git clone -q "$repository" source

finds_the_samples_events() {
    "$@" >events.txt
    grep -q "blinker_left start" events.txt
    grep -q "door_front_left_opening start" events.txt
}

# with_pip WHAT...: also runs the tests of decoding, which differs most between libraries' versions.
with_pip() {
    python3 -m venv --clear environment
    environment/bin/pip install -q --disable-pip-version-check "$@" pytest hypothesis
    environment/bin/pip list --disable-pip-version-check | grep -iE '^(numpy|opencv)' | xargs
    finds_the_samples_events environment/bin/carfluent run source/resource/sample.mp4 \
        --jsonl lines.jsonl --video annotated.mp4 --bag "$(mktemp -u -p .)"
    environment/bin/python -c 'import av; next(av.open("source/resource/sample.mp4").decode()).save("car.png")'
    environment/bin/carfluent segment car.png --out parts
    environment/bin/pytest -q -c /dev/null --rootdir . -o pythonpath=source/test \
        source/test/messages source/test/segmentation source/test/io/test_video.py
}

wheel() {
    python3 -m pip wheel -q --disable-pip-version-check --no-deps ./source
    with_pip ./*.whl 'numpy==1.26.*' 'opencv-python-headless==4.6.*'
}

git_url() {
    with_pip "git+file://$repository" 'numpy>=2'
}

colcon_build() (
    set +u
    . "$repository/.venv/bin/activate"
    [[ ! -f $VIRTUAL_ENV/private-ros ]] || export {AMENT,CMAKE}_PREFIX_PATH=$VIRTUAL_ENV
    rm -rf workspace
    git clone -q source workspace/src/carfluent_ros
    (cd workspace && colcon build "$@" --cmake-args "-DPython3_EXECUTABLE=$VIRTUAL_ENV/bin/python")
    . workspace/install/local_setup.bash
    python -c 'import carfluent_ros.pipeline as p; assert "/workspace/" in p.__file__, p.__file__'
    finds_the_samples_events python source/scripts/demo.py source/resource/sample.mp4
)

colcon_symlinks() {
    colcon_build --symlink-install
}

ways=("$@")
[[ $# != 0 ]] || ways=(wheel git_url colcon_build colcon_symlinks)
for way in "${ways[@]}"; do
    echo "--- $way"
    "$way"
done
echo "All of them ran the sample."
