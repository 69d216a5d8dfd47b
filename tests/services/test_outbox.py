"""The binder's outbox, when it is not alone on its stream."""

from contextlib import asynccontextmanager

import anyio
import pytest

from asched.bus.follower import Follower
from asched.bus.jetstream.connection import Access, connect
from asched.bus.jetstream.reader import Reader
from asched.bus.messages import decision_message
from asched.bus.names import Names
from asched.bus.outbox import outboxes
from asched.bus.store import Storage, Store
from asched.objects.parse import parse_manifest
from asched.state.state import State
from tests.support.jetstream import take, until
from tests.support.manifests import pod

pytestmark = [pytest.mark.anyio, pytest.mark.server]

NAMES = Names()
BOUND = parse_manifest("Pod", pod("web", node="a"))


class Publisher:
    def __init__(self, store):
        self.store, log = store, Follower(store, State(keep_outputs=True), nodes_only=False)
        self.outputs = log.state.outputs
        self.outbox, _ = outboxes(store, log)

    def decide(self, count):
        for _ in range(count):
            self.outputs.decide(BOUND)
        return [decision_message(each, NAMES) for each in self.outputs.decisions]

    async def publish(self):
        self.outbox.wake.set()
        await until(lambda: not self.outputs.decisions)
        await anyio.wait_all_tasks_blocked()  # Or it might take up the next decisions unasked.

    async def stored(self, count):
        async with Reader(self.store.connection, NAMES.decision_stream, 0) as reader:
            return [(each.subject, each.data) for each in await take(reader, count)]


@asynccontextmanager
async def publishing(server):
    async with connect(Access(server.url), name="test") as connection, anyio.create_task_group() as tasks:
        store = Store(connection, NAMES, Storage(64 << 20))
        await store.ensure()
        publisher = Publisher(store)
        tasks.start_soon(publisher.outbox.run)
        yield publisher
        tasks.cancel_scope.cancel()


async def test_a_binder_that_wakes_leaves_no_gap_behind_what_its_successor_published(nats_server):
    async with publishing(nats_server) as old:
        first = old.decide(1)
        await old.publish()
        rest = old.decide(10)
        await old.store.connection.store_many(rest[:3])
        old.outputs.forget(4, 0)  # As the successor's entry in LOG tells it to.
        await old.publish()
        assert await old.stored(5) == first + rest


async def test_a_strangers_message_in_a_quiet_stream_takes_no_decisions_place(nats_server, monkeypatch):
    monkeypatch.setattr("asched.bus.outbox._IDLE_S", 0)
    async with publishing(nats_server) as binder:
        first = binder.decide(1)
        await binder.publish()
        stranger = (f"{NAMES.bindings}a", b"noise")
        await binder.store.connection.store(*stranger)
        rest = binder.decide(5)
        await binder.publish()
        assert await binder.stored(6) == [*first, stranger, *rest]
