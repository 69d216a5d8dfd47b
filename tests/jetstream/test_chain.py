import asyncio
from contextlib import suppress

import pytest

from asched.bus.jetstream import streams
from asched.bus.jetstream.chain import publish_chain
from asched.bus.jetstream.connection import Access, connect, retrying
from asched.bus.jetstream.errors import FencedError, UnavailableError
from tests.support.jetstream import numbered, stored, until

pytestmark = [pytest.mark.anyio, pytest.mark.server]


@pytest.mark.parametrize("count", [0, 1, 2, 3, 2001])
async def test_chain_is_stored_in_order(connection, count):
    await connection.store("s.a", b"0")
    assert await publish_chain(connection, "S", 1, numbered(1, count + 1)) == count + 1
    assert await stored(connection, count + 1) == numbered(0, count + 1)


async def test_an_atomic_chain_is_stored_in_order_and_only_behind_the_expected_message(connection):
    await streams.ensure(connection, streams.Stream("S", ("s.>",), 1 << 30, atomic=True))
    assert await publish_chain(connection, "S", 0, numbered(0, 1100), atomic=True) == 1100
    with pytest.raises(FencedError):
        await publish_chain(connection, "S", 7, numbered(0, 100), atomic=True)
    assert await stored(connection, 1100) == numbered(0, 1100)
    last = await streams.message_at(connection, "S", 1100)
    assert (last.sequence, "Nats-Batch-Commit" in last.headers) == (1100, connection.syncs_batches_once)


async def test_nothing_is_stored_after_a_refused_message(connection):
    await streams.ensure(connection, streams.Stream("SMALL", ("small",), 1000))
    with pytest.raises(FencedError):
        await publish_chain(connection, "SMALL", 0, [("small", bytes(size)) for size in (500, 500, 1, 1)])
    assert (await streams.info(connection, "SMALL")).last == 1


async def test_stranger_in_the_first_slot_is_noticed_though_the_last_message_is_stored(connection):
    await connection.store("s.stranger", b"")
    with pytest.raises(FencedError, match="did not end at 0"):
        await publish_chain(connection, "S", 0, numbered(0, 3))


async def test_message_that_lands_in_another_stream_is_noticed(connection):
    with pytest.raises(FencedError, match="stored as 1 of S"):
        await publish_chain(connection, "OTHER", 0, numbered(0, 1))


async def test_rivals_leave_no_gap_or_repeat_through_a_kill(nats_server, connection):
    messages = numbered(0, 3000)

    async def publish(rival):
        while True:
            last = await retrying(lambda: streams.last_message(rival, "S", "s.>"))
            done = last.sequence if last else 0
            if done == len(messages):
                return
            with suppress(FencedError, UnavailableError):
                await publish_chain(rival, "S", done, messages[done : done + 50])

    async def kill():
        await until(lambda: streams.message_at(connection, "S", 100))
        nats_server.restart()

    async with connect(Access(nats_server.url), name="rival") as other:
        await asyncio.gather(publish(connection), publish(other), kill())
    assert await stored(connection, 3000) == messages
