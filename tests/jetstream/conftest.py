import pytest

from asched.bus.jetstream import client, consumer, streams
from asched.bus.jetstream.connection import Access, connect
from tests.support.jetstream import PATIENCE_S, STREAM, Proxy


@pytest.fixture
async def connection(nats_server):
    """A connection to a server that has the empty stream S, on `s.>`."""
    async with connect(Access(nats_server.url), name="test", patience_s=PATIENCE_S) as connection:
        await streams.ensure(connection, STREAM)
        yield connection


@pytest.fixture
async def proxy(nats_server):
    async with Proxy(nats_server).serving() as proxy:
        yield proxy


@pytest.fixture
def quick_heartbeats(monkeypatch):
    monkeypatch.setattr(consumer, "HEARTBEAT_S", 0.1)


@pytest.fixture
def quick_pings(monkeypatch):
    monkeypatch.setattr(client, "PING_INTERVAL_S", 0.1)
