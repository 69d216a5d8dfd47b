import signal

import pytest

from asched import Client
from tests.support.nats import Server
from tests.support.services import PATIENCE_S, QUICK, Deployment

collect_ignore = ["jobs"]  # They are slow: `make test-jobs` names them.


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def nats_server():
    """A running server with JetStream and no streams."""
    with Server() as server:
        yield server


@pytest.fixture(scope="module")
def server():
    """For a module's deployments. A test that harms the server takes `nats_server`, or mends it."""
    with Server() as server:
        yield server


@pytest.fixture(scope="module")
def shared(server):
    """One of each service. A module that needs other options defines its own."""
    with Deployment(server, config=QUICK, patient=True) as deployment:
        yield deployment.start_all()


@pytest.fixture
def deployment(shared):
    """pytest shows its logs if the test fails."""
    yield shared
    shared.print_logs()


@pytest.fixture
async def client(deployment):
    async with Client(deployment.server.url, prefix=deployment.prefix, timeout=PATIENCE_S) as client:
        yield client


def pytest_configure():
    # A shell's background job ignores SIGINT, and so would every process that a test interrupts.
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)
