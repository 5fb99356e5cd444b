import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    max_examples=25,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets that the slow tests read."""
    if "PADLESS_DATA" not in os.environ:
        pytest.skip("set PADLESS_DATA to a folder that holds the data sets (see docs/benchmarks.md)")
    return Path(os.environ["PADLESS_DATA"])
