import anyio
import pytest
from msgspec.structs import replace

from asched.bus.jetstream import consumer, streams
from asched.bus.jetstream.connection import retrying
from asched.bus.jetstream.errors import ApiError, GapError, RewoundError
from asched.bus.jetstream.reader import Reader
from tests.support.jetstream import api, numbered, send_raw, take, until

pytestmark = [pytest.mark.anyio, pytest.mark.server]


def sequences(messages):
    return [message.sequence for message in messages]


async def consumers(connection):
    return (await api(connection, "CONSUMER.LIST.S"))["consumers"]


async def has_delivered(connection):
    return [found for found in await consumers(connection) if found["delivered"]["consumer_seq"]]


async def test_reader_starts_after_its_cursor_and_says_what_is_left(connection):
    await connection.store_many(numbered(1, 101))
    async with Reader(connection, "S", 40, batch=7) as reader:
        first = await reader.read()
        assert (reader.cursor, reader.pending) == (40 + len(first), 60 - len(first))
        messages = first + await take(reader, 60 - len(first))
        assert [(message.subject, message.data) for message in messages] == numbered(41, 101)
        await connection.store("s.b", b"live")
        [live] = await reader.read()
        assert replace(live, stamp=live.stamp // 1000 * 1000) == await streams.last_message(connection, "S", "s.b")
        assert (reader.cursor, reader.pending) == (101, 0)


async def test_reader_deletes_its_consumer(connection):
    async def none_left():
        return not await consumers(connection)

    async with Reader(connection, "S", 0):
        await until(lambda: consumers(connection))
    with anyio.fail_after(consumer.ABANDONED_S / 2):
        assert await until(none_left)


async def test_cancelled_reads_lose_nothing(connection):
    await connection.store_many(numbered(0, 1000))
    messages, cancelled = [], 0
    async with Reader(connection, "S", 0, batch=5) as reader:
        while len(messages) < 1000:
            with anyio.move_on_after(cancelled % 3 * 0.0001) as scope:
                messages += await reader.read()
            cancelled += scope.cancelled_caught
    assert sequences(messages) == list(range(1, 1001))
    assert cancelled


@pytest.mark.parametrize("size", [300_000, 2**20])
async def test_slow_caller_holds_a_bounded_number_of_bytes(connection, monkeypatch, size):
    monkeypatch.setattr(consumer, "PULL_BYTES", 2**20)
    await connection.store_many([("s.a", bytes(size))] * 12)
    async with Reader(connection, "S", 0) as reader:
        while reader.cursor < 12:
            await anyio.sleep(0.02)
            assert len(await take(reader, 1)) * size <= 2**21
            assert reader.pending == 12 - reader.cursor


@pytest.mark.parametrize(("headers", "block"), [(None, b""), ({"Key": "value"}, b"NATS/1.0\r\nKey: value\r\n\r\n")])
async def test_pull_whose_bytes_run_out_exactly_is_followed_by_another(connection, monkeypatch, headers, block):
    got = []
    for _ in range(3):
        await connection.store("s.a", bytes(100), headers=headers)
    with monkeypatch.context() as patch:
        patch.setattr(consumer.Consumer, "count", lambda _, message: got.append(message))
        async with Reader(connection, "S", 0, batch=1) as reader:
            await reader.read()
    monkeypatch.setattr(consumer, "PULL_BYTES", len(got[0].subject + got[0].reply) + len(block) + 100)
    monkeypatch.setattr(consumer, "SILENT_HEARTBEATS", 1000)
    async with Reader(connection, "S", 0) as reader:
        assert sequences(await take(reader, 3)) == [1, 2, 3]


async def test_one_consumer_serves_an_idle_reader_across_expiring_pulls(connection, quick_heartbeats, monkeypatch):
    monkeypatch.setattr(consumer, "PULL_S", 0.25)
    monkeypatch.setattr(consumer, "SILENT_HEARTBEATS", 1000)
    pulls = []
    await connection.subscribe("$JS.API.CONSUMER.MSG.NEXT.>", pulls.append)
    async with Reader(connection, "S", 0) as reader:
        await until(lambda: len(pulls) >= 3)
        await connection.store("s.a", b"")
        assert sequences(await take(reader, 1)) == [1]
    assert len({pull.subject for pull in pulls}) == 1


@pytest.mark.parametrize("options", [{}, {"lossy": True}, {"subject": "s.a"}], ids=str)
async def test_reader_is_exact_through_restarts(nats_server, connection, options):
    await connection.store_many(numbered(0, 100))
    async with Reader(connection, "S", 100, batch=10, **options) as reader:
        await until(lambda: consumers(connection))
        nats_server.stop()  # Before the first message.
        nats_server.start()
        await retrying(connection.flush)
        await connection.store_many(numbered(0, 200))
        messages = await take(reader, 50)
        nats_server.restart()
        messages += await take(reader, 200 - len(messages))
    assert sequences(messages) == list(range(101, 301))


async def test_reader_replaces_a_consumer_that_vanished(connection, quick_heartbeats):
    await connection.store_many(numbered(0, 3))
    async with Reader(connection, "S", 0, batch=1) as reader:
        [found] = await until(lambda: has_delivered(connection))
        await api(connection, f"CONSUMER.DELETE.S.{found['name']}")
        assert sequences(await take(reader, 3)) == [1, 2, 3]


@pytest.mark.parametrize("count", [pytest.param(2, id="the last message"), pytest.param(4, id="a middle one")])
async def test_filtered_reader_recovers_a_delivery_that_it_never_got(connection, quick_heartbeats, count):
    elsewhere = []
    await connection.subscribe("elsewhere", elsewhere.append)
    await connection.store_many([("s.a", b""), ("s.other", b"")] * count)
    async with Reader(connection, "S", 0, batch=1, subject="s.a") as reader:
        [found] = await until(lambda: has_delivered(connection))
        await connection.publish(f"$JS.API.CONSUMER.MSG.NEXT.S.{found['name']}", b"1", reply="elsewhere")
        await until(lambda: elsewhere)
        assert sequences(await take(reader, count)) == list(range(1, 2 * count, 2))


@pytest.mark.parametrize("before", [pytest.param(6, id="later messages remain"), pytest.param(11, id="none remains")])
@pytest.mark.parametrize("live", [False, True])
async def test_purge_past_the_cursor_is_a_gap(connection, quick_heartbeats, before, live):
    await connection.store_many(numbered(0, 10))
    if not live:
        await streams.purge(connection, "S", subject="s.>", before=before)
    async with Reader(connection, "S", 1 if live else 2, batch=1) as reader:
        if live:
            await until(lambda: has_delivered(connection))
            await streams.purge(connection, "S", subject="s.>", before=before)
            assert sequences(await reader.read()) == [2]
        with pytest.raises(GapError) as caught:
            await take(reader, 1)
    assert (caught.value.expected, caught.value.found, reader.cursor) == (3, before, 2)


async def test_purge_up_to_the_cursor_is_no_gap(connection):
    await connection.store_many(numbered(0, 10))
    await streams.purge(connection, "S", subject="s.>")
    async with Reader(connection, "S", 10) as reader:
        await until(lambda: consumers(connection))
        await connection.store("s.a", b"")
        assert sequences(await take(reader, 1)) == [11]


async def test_lossy_reader_goes_on_after_a_gap(connection):
    await connection.store_many(numbered(0, 10))
    await streams.trim(connection, "S", 8, "s.>")
    async with Reader(connection, "S", 2, lossy=True) as reader:
        assert sequences(await take(reader, 3)) == [8, 9, 10]


@pytest.mark.parametrize("options", [{}, {"subject": "s.a"}], ids=str)
async def test_cursor_past_the_end_is_rewound(connection, options):
    await connection.store_many(numbered(0, 3))
    async with Reader(connection, "S", 4, **options) as reader:
        with pytest.raises(RewoundError, match="ends at 3"):
            await take(reader, 1)


async def test_stream_deleted_under_a_reader_is_rewound(connection, quick_heartbeats):
    await connection.store("s.a", b"")
    async with Reader(connection, "S", 0) as reader:
        await take(reader, 1)
        await api(connection, "STREAM.DELETE.S")
        with pytest.raises(RewoundError):
            await take(reader, 1)


async def test_stream_that_never_existed_is_an_error(connection):
    async with Reader(connection, "MISSING", 0) as reader:
        with pytest.raises(ApiError, match="not found"):
            await take(reader, 1)


async def test_no_producer_can_wedge_a_reader(nats_server, connection):
    blocks = [
        b"NATS/1.0",
        b"N",
        b"NATS/1.0 \xff\xff\xff\r\n\r\n",
        b"NATS/1.0 408\r\n\r\n",
        b"NATS/1.0 408\r\nKey: \xff\r\n\r\n",
        b"NATS/1.0\r\nStatus: 404\r\n\r\n",
    ]
    frames = [b"HPUB s.a %d %d\r\n%b\r\n" % (len(block), len(block), block) for block in blocks]
    frames += [b"PUB %b 0\r\n\r\n" % subject for subject in (b"s.\xff", b"s.a\x0cb", b"s.a\x0b1", b"s." + b"a" * 4070)]
    await send_raw(nats_server, b"".join(frames) + b"PUB s.end 2\r\nok\r\n")
    async with Reader(connection, "S", 0) as reader:
        messages = await take(reader, len(frames) + 1)
        assert [message.data for message in messages[:-1]] == [b""] * len(frames)
        assert messages[len(blocks) - 1].headers == {"Status": "404"}
        assert (messages[-1].data, connection.reconnects) == (b"ok", 0)
