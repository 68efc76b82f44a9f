import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck),
    max_examples=int(os.environ.get("CGPDG_EXAMPLES", "40")),
)  # fmt: skip
settings.load_profile("seeded")


def pytest_make_parametrize_id(val, argname):
    """Keep file contents out of test ids: gzip stamps the time, and parallel workers must collect the same ids."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture(scope="session")
def data():
    """The folder of public networks, files and tables."""
    if not os.environ.get("CGPDG_DATA"):
        pytest.skip("CGPDG_DATA does not name the folder of public test data")
    return Path(os.environ["CGPDG_DATA"])
