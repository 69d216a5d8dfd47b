import pytest

from tests.support.nats import Server


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def nats_server():
    """A running server with JetStream and no streams."""
    with Server() as server:
        yield server
