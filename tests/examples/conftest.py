import pytest

from asched import Client
from tests.examples.programs import Fleet
from tests.support.nats import Server
from tests.support.services import PATIENCE_S, QUICK, Deployment


@pytest.fixture(scope="module")
def server():
    with Server() as server:
        yield server


@pytest.fixture(scope="module")
def shared(server):
    with Deployment(server, config=QUICK) as deployment:
        yield deployment.start_all()


@pytest.fixture
def deployment(shared):
    yield shared
    shared.print_logs()


@pytest.fixture
async def client(deployment):
    async with Client(deployment.server.url, prefix=deployment.prefix, timeout=PATIENCE_S) as client:
        yield client


@pytest.fixture
def fleet(deployment, tmp_path):
    with Fleet(deployment, tmp_path) as fleet:
        yield fleet
