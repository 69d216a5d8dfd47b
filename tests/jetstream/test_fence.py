import asyncio

import pytest

from asched.bus.jetstream import streams
from asched.bus.jetstream.connection import Access, connect
from asched.bus.jetstream.errors import FencedError, FullError
from asched.bus.jetstream.fence import Fence
from tests.support.jetstream import numbered, stored

pytestmark = [pytest.mark.anyio, pytest.mark.server]


async def test_successor_resumes_and_fences_its_predecessor_out(connection):
    old, new = Fence(connection, "S", "s.a"), Fence(connection, "S", "s.a")
    assert await old.open() is None
    assert await old.append(b"old 1") == 1
    await connection.store("s.b", b"another subject")
    assert await old.append(b"old 2") == 3
    assert (await new.open()).data == b"old 2"
    assert await new.append(b"new") == new.last == 4
    for _ in range(2):
        with pytest.raises(FencedError):
            await old.append(b"old 3")
    assert (old.last, (await streams.info(connection, "S")).last) == (3, 4)


async def test_entry_carries_an_id_that_its_rivals_would_share(connection):
    fence = Fence(connection, "S", "s.a")
    await fence.append(b"first")
    await fence.append(b"second")
    assert (await fence.open()).headers["Nats-Msg-Id"] == "s.a:1"


async def test_exactly_one_rival_wins_each_race(nats_server, connection):
    async with connect(Access(nats_server.url), name="rival") as other:
        fences = [Fence(connection, "S", "s.a"), Fence(other, "S", "s.a")]
        winners = []
        for race in range(1, 31):
            fences.reverse()
            for fence in fences:
                await fence.open()
            bodies = [b"%d by %d" % (race, index) for index in range(2)]
            outcomes = await asyncio.gather(*map(Fence.append, fences, bodies), return_exceptions=True)
            won = outcomes.index(race)
            assert isinstance(outcomes[1 - won], FencedError)
            winners.append(("s.a", bodies[won]))
    assert await stored(connection, 30) == winners


async def test_entry_whose_acknowledgement_was_lost_is_stored_once(connection, proxy):
    async with connect(Access(proxy.url), name="writer") as writer:
        fence = Fence(writer, "S", "s.a")
        proxy.cut_at = b'"seq"'
        assert [await fence.append(b"0"), await fence.append(b"1"), proxy.cuts] == [1, 2, 1]
    assert await stored(connection, 2) == numbered(0, 2)


async def test_append_repeated_after_a_cancellation_is_stored_once(connection):
    fence = Fence(connection, "S", "s.a")
    attempt = asyncio.create_task(fence.append(b"0"))
    await asyncio.sleep(0)
    attempt.cancel()
    assert await stored(connection, 1) == numbered(0, 1)
    assert (fence.last, await fence.append(b"0"), await fence.append(b"1")) == (0, 1, 2)


async def test_appends_are_exact_through_kills(nats_server, connection):
    fence = Fence(connection, "S", "s.a")
    for number in range(30):
        if number % 10 == 5:
            asyncio.get_running_loop().call_soon(nats_server.restart)
        assert await fence.append(b"%d" % number) == number + 1
    assert await stored(connection, 30) == numbered(0, 30)


async def test_append_to_a_full_stream_succeeds_once_there_is_room(connection):
    await streams.ensure(connection, streams.Stream("SMALL", ("small.>",), 1000))
    fence = Fence(connection, "SMALL", "small.a")
    await fence.append(bytes(600))
    await fence.append(b"")
    with pytest.raises(FullError):
        await fence.append(bytes(601))
    await streams.trim(connection, "SMALL", 2, "small.>")
    assert await fence.append(bytes(601)) == 3


async def test_writer_whose_last_entry_was_purged_is_fenced_until_it_opens_again(connection):
    fence = Fence(connection, "S", "s.a")
    await fence.append(b"first")
    await connection.store("s.b", b"")
    await streams.trim(connection, "S", 2, "s.>")
    with pytest.raises(FencedError, match="gone"):
        await fence.append(b"second")
    assert await fence.open() is None
    assert (
        await fence.append(b"second") == 3
    )  # Though the server remembers the first entry's id, which this one shares.
