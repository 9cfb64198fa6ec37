"""What is settled before the node spins."""

import os

import pytest
import yaml
from builders import ROOT

from carfluent_ros.errors import InputError
from carfluent_ros.ros.parameter_files import names_meant_for
from carfluent_ros.ros.settings import NodeSettings
from carfluent_ros.ros.transport import use_image_profile

PROFILE = "FASTRTPS_DEFAULT_PROFILES_FILE"


@pytest.fixture
def names(tmp_path):
    def read(text, node="/robot/carfluent"):
        (tmp_path / "p.yaml").write_text(text)
        return names_meant_for(node, ["--ros-args", "--params-file", str(tmp_path / "p.yaml")])

    return read


@pytest.mark.parametrize("key", ["/**/carfluent", "/*/carfluent", "robot/carfluent"])
def test_names_under_the_nodes_own_name_are_its_own(names, key):
    text = "/**: {ros__parameters: {wheel_base: 2}}\n" + key + ": {ros__parameters: {a: {b: 1}}}"

    assert names(text) == {"a"}


def test_a_file_for_another_namespace_would_be_ignored_so_it_is_refused(names):
    with pytest.raises(InputError, match=r"/\*\*/"):
        names("carfluent: {ros__parameters: {stride: 2}}")


def test_cameras_are_set_in_one_place():
    document = yaml.safe_load((ROOT / "config/cameras.yaml").read_text())
    several = document["/**/carfluent"]["ros__parameters"]

    assert list(NodeSettings.checked(**several).each_camera()) == ["front", "rear"]
    with pytest.raises(InputError, match="image_topic is for a lone camera"):
        NodeSettings.checked(**several, image_topic="/other")


@pytest.fixture
def environment(monkeypatch, tmp_path):
    monkeypatch.setattr(os, "environ", {"AMENT_PREFIX_PATH": os.environ["AMENT_PREFIX_PATH"]})
    monkeypatch.chdir(tmp_path)
    return os.environ


def test_the_image_profile_is_the_default(environment):
    use_image_profile()

    assert environment[PROFILE].endswith("config/fastdds.xml")


@pytest.mark.parametrize(
    "name", [PROFILE, "FASTDDS_DEFAULT_PROFILES_FILE", "FASTDDS_BUILTIN_TRANSPORTS"]
)
def test_the_users_own_set_up_of_fast_dds_stays(environment, name):
    environment[name] = "mine"

    use_image_profile()

    assert environment.get(PROFILE, "mine") == "mine"


def test_so_does_a_profile_in_the_working_directory(environment, tmp_path):
    (tmp_path / "DEFAULT_FASTRTPS_PROFILES.xml").touch()

    use_image_profile()

    assert PROFILE not in environment
