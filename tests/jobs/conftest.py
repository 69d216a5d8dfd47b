import pytest

from tests.jobs.network import private_network
from tests.jobs.site import Site


@pytest.fixture
def site(tmp_path):
    with Site(tmp_path) as site:
        yield site


@pytest.fixture
def network():
    with private_network() as network:
        yield network
