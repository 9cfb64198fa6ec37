# Source this from bash, after `make setup`, for a shell in which ROS and the built package work.
_carfluent_venv=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)/.venv

if [ ! -f "$_carfluent_venv/bin/activate" ]; then
    echo "carfluent: there is no environment yet; run: make setup" >&2
    return 2
fi
. "$_carfluent_venv/bin/activate"

if [ -f "$_carfluent_venv/private-ros" ]; then
    export AMENT_PREFIX_PATH=$_carfluent_venv
    export CMAKE_PREFIX_PATH=$_carfluent_venv
fi
if [ -f "$_carfluent_venv/workspace/install/local_setup.bash" ]; then
    . "$_carfluent_venv/workspace/install/local_setup.bash"
fi
unset _carfluent_venv
