import asyncio
import json
from contextlib import AsyncExitStack

import pytest
from msgspec.structs import replace

from asched.bus.jetstream import streams
from asched.bus.jetstream.connection import Access, connect, retrying
from asched.bus.jetstream.errors import FullError, RefusedError
from asched.bus.jetstream.streams import Stream
from tests.support.jetstream import STREAM, api, numbered, until
from tests.support.nats import Server

pytestmark = [pytest.mark.anyio, pytest.mark.server]


async def test_ensure_leaves_an_existing_stream_and_set_subjects_changes_only_its_subjects(connection):
    await connection.store("s.a", b"")
    wider = replace(STREAM, subjects=("s.>", "t"), max_bytes=2**20, max_age_s=60)
    before = await streams.info(connection, "S")
    await streams.ensure(connection, wider)
    assert await streams.info(connection, "S") == before
    await streams.set_subjects(connection, "S", ["s.>", "t"])
    assert await streams.info(connection, "S") == replace(before, subjects=("s.>", "t"))


async def test_racing_processes_all_get_the_stream_though_there_is_room_for_one():
    with Server(storage="100MB") as server:
        async with AsyncExitStack() as stack:
            rivals = [await stack.enter_async_context(connect(Access(server.url), name="rival")) for _ in range(6)]
            await asyncio.gather(*(streams.ensure(rival, STREAM) for rival in rivals))
            assert [await rival.store("s.a", b"") for rival in rivals] == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize(
    ("options", "stream", "cause"),
    [
        ({"jetstream": False}, STREAM, "no JetStream"),
        ({"storage": "1MB"}, STREAM, "too little storage to reserve 67,108,864 bytes"),
        ({}, replace(STREAM, replicas=3), "replicas"),
    ],
)
async def test_stream_that_the_server_cannot_hold_is_refused_with_the_cause(options, stream, cause):
    with Server(**options) as server:
        async with connect(Access(server.url), name="test") as connection:
            with pytest.raises(RefusedError, match=cause):
                await streams.ensure(connection, stream)


async def test_replicas_are_refused_by_version_only_on_old_servers(nats_server, connection):
    with pytest.raises(RefusedError) as caught:
        await streams.ensure(connection, Stream("R", ("r",), 2**20, replicas=3))
    assert ("2.10 or later" in str(caught.value)) == (nats_server.version < (2, 10))


async def test_full_stream_refuses_or_drops_the_oldest_as_configured(connection):
    await streams.ensure(connection, Stream("NEW", ("new",), 1000, discard_new=True))
    await streams.ensure(connection, Stream("OLD", ("old",), 1000, discard_new=False))
    assert await connection.store_many([("new", bytes(600)), ("old", bytes(600)), ("old", bytes(600))]) == [1, 1, 2]
    with pytest.raises(FullError, match="NEW"):
        await connection.store("new", bytes(600))
    assert await streams.message_at(connection, "NEW", 1)
    assert await streams.message_at(connection, "OLD", 1) is None


async def test_stream_takes_more_than_a_thousand_consumers(connection):
    request = {"stream_name": "S", "config": {"mem_storage": True, "inactive_threshold": 60 * 10**9}}
    for _ in range(1001):
        await api(connection, "CONSUMER.CREATE.S", request)
    assert (await api(connection, "STREAM.INFO.S"))["state"]["consumer_count"] == 1001


async def test_messages_are_found_by_subject_and_by_sequence(connection):
    assert await streams.last_message(connection, "S", "s.>") is None
    await connection.store("s.a.x", b"\xff", headers={"Key": "value"})
    await connection.store("s.b", b"")
    first = await streams.last_message(connection, "S", "s.a.*")
    assert (first.sequence, first.subject, first.data, first.headers) == (1, "s.a.x", b"\xff", {"Key": "value"})
    last = await streams.last_message(connection, "S", "s.>")
    assert (last.sequence, last.subject, last.data, last.stamp > first.stamp) == (2, "s.b", b"", True)
    assert [await streams.message_at(connection, "S", sequence) for sequence in (0, 1, 3)] == [None, first, None]


@pytest.mark.parametrize(("before", "left"), [(0, 5), (1, 5), (2, 4), (5, 1), (6, 1), (99, 1)])
async def test_trim_removes_what_is_below_but_the_last_so_the_sequence_outlasts_a_crash(
    nats_server, connection, before, left
):
    await connection.store_many(numbered(0, 5))
    await streams.trim(connection, "S", before, "s.>")
    assert (await streams.info(connection, "S")).messages == left
    nats_server.restart()
    assert await retrying(lambda: connection.store("s.a", b"")) == 6


async def test_trim_stops_at_the_last_message_of_a_kept_subject(connection):
    await connection.store_many([*numbered(0, 2, "s.idle"), *numbered(0, 3)])
    await streams.trim(connection, "S", 5, "s.>", keep=["s.idle", "s.a", "s.unused"])
    assert (await streams.last_message(connection, "S", "s.idle")).sequence == 2
    assert await streams.message_at(connection, "S", 1) is None


async def test_trim_refuses_a_filter_that_is_unsafe(connection):
    await connection.store_many(numbered(0, 3))
    for cover in ["", ">", "s.a", "s.*", "s", "t.>", "s.a.>"]:
        with pytest.raises(ValueError, match="must match all"):
            await streams.trim(connection, "S", 3, cover)
    assert (await streams.info(connection, "S")).messages == 3


async def test_trim_always_sends_its_filter(connection):
    # Without one, a crash of a 2.9 server loses later messages, but too rarely for a test to wait for.
    requests = []
    await connection.subscribe("$JS.API.STREAM.PURGE.S", requests.append)
    await connection.store_many(numbered(0, 3))
    await streams.trim(connection, "S", 3, "s.>")
    await until(lambda: requests)
    assert json.loads(requests[0].data) == {"filter": "s.>", "seq": 3}
