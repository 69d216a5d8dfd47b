"""How an inbox gathers a trickle into entries."""

import anyio
import pytest

from asched.bus.inbox import Inbox
from asched.bus.jetstream.connection import Access, connect
from asched.bus.names import Names
from asched.bus.store import Storage, Store
from asched.bus.writer import Writer
from asched.state.records import NODES
from tests.support.jetstream import until

pytestmark = [pytest.mark.anyio, pytest.mark.server]


class Discarding(Inbox):
    def parse(self, message):
        return []


async def test_the_first_message_goes_at_once_and_those_after_it_when_somebody_waits(nats_server):
    names = Names()
    async with connect(Access(nats_server.url), name="test") as connection, anyio.create_task_group() as tasks:
        store = Store(connection, names, Storage(64 << 20))
        await store.ensure()
        writer = await Writer.open(store, NODES)
        inbox = Discarding(store, names.node_inbox, writer, gather_s=3600)
        tasks.start_soon(inbox.run)
        await connection.store(names.nodes, b"first")
        await until(lambda: writer.last.cursor == 1)

        inbox.hurry(1)
        for _ in range(20):
            last = await connection.store(names.nodes, b"later")
        assert writer.last.cursor == 1
        inbox.hurry(last)
        await until(lambda: writer.last.cursor == last)
        tasks.cancel_scope.cancel()
