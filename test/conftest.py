import os

import pytest
from hypothesis import settings

from carfluent_ros.limits import cap_opencv

cap_opencv()
# Before any ROS context exists: keep every packet on this machine, and apart from other runs.
os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
os.environ["ROS_DOMAIN_ID"] = str(1 + os.getpid() % 100)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def _loaded_pipeline():
    from carfluent_ros.pipeline import Pipeline

    return Pipeline()


@pytest.fixture
def pipeline(_loaded_pipeline):
    _loaded_pipeline.reset()
    _loaded_pipeline.record_observations = False
    return _loaded_pipeline
