import pytest

from tests.examples.programs import Fleet
from tests.support.nats import Server
from tests.support.services import QUICK, Deployment


@pytest.fixture(scope="module")
def server():
    with Server() as server:
        yield server


@pytest.fixture(scope="module")
def shared(server):
    with Deployment(server, config=QUICK) as deployment:
        yield deployment.start_all()


@pytest.fixture
def fleet(deployment, tmp_path):
    with Fleet(deployment, tmp_path) as fleet:
        yield fleet
