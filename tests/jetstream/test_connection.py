import asyncio
import gc
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import anyio
import pytest

from asched.bus.jetstream import client, streams
from asched.bus.jetstream.connection import Access, connect, retrying
from asched.bus.jetstream.errors import ApiError, FullError, RefusedError, UnavailableError
from tests.support.jetstream import PATIENCE_S, api, numbered, stored, until

pytestmark = [pytest.mark.anyio, pytest.mark.server]


async def test_connect_waits_for_a_server_that_starts_later(nats_server):
    nats_server.kill()
    asyncio.get_running_loop().call_later(0.1, nats_server.start)
    async with connect(Access(nats_server.url), name="test") as connection:
        assert (connection.connected, connection.reconnects) == (True, 0)


@pytest.mark.parametrize("fault", ["kill", "freeze"])
async def test_connect_gives_up_when_its_patience_ends(nats_server, fault):
    getattr(nats_server, fault)()
    with pytest.raises(UnavailableError, match=nats_server.url):
        async with connect(Access(nats_server.url), name="test", patience_s=0.1):
            pass


async def test_exception_leaves_the_block_unwrapped_and_later_calls_are_refused(nats_server):
    with pytest.raises(KeyError):
        async with connect(Access(nats_server.url), name="test") as connection:
            raise KeyError
    assert not connection.connected
    with pytest.raises(RefusedError, match="closed"):
        await retrying(lambda: connection.publish("a", b""))


async def test_what_was_published_before_closing_arrives(nats_server, connection):
    async with connect(Access(nats_server.url), name="brief") as brief:
        await brief.publish("s.a", b"last words")
    assert await stored(connection, 1) == [("s.a", b"last words")]


async def test_subscriber_gets_data_reply_and_headers_until_it_closes(connection):
    got = []
    subscription = await connection.subscribe("a.*", got.append)
    await connection.publish("a.b", b"x\r\ny", headers={"Key": "a: b"}, reply="back")
    await connection.flush()
    await subscription.aclose()
    await connection.publish("a.b", b"late")
    await connection.flush()
    assert [(m.subject, m.reply, m.data, m.headers) for m in got] == [("a.b", "back", b"x\r\ny", {"Key": "a: b"})]


async def test_queue_group_shares_its_messages(connection):
    got = []
    for _ in range(2):
        await connection.subscribe("a", got.append, queue="group")
    await connection.publish("a", b"")
    await connection.flush()
    assert len(got) == 1


async def test_failing_subscriber_is_logged_and_harms_nothing(connection, caplog):
    await connection.subscribe("a", lambda _: 1 / 0)
    await connection.publish("a", b"")
    assert await connection.store("s.a", b"") == 1
    assert "ZeroDivisionError" in caplog.text


async def test_subscriptions_outlast_a_restart_and_publishes_do_not(nats_server, connection):
    got = []
    await connection.subscribe("early", got.append)
    nats_server.kill()
    await connection.publish("s.a", b"before the loss was noticed")
    await until(lambda: not connection.connected)
    with pytest.raises(UnavailableError):
        await connection.publish("s.a", b"while away")
    with pytest.raises(UnavailableError):
        await connection.flush()
    await connection.subscribe("late", got.append)
    nats_server.start()
    assert await retrying(lambda: connection.store("s.a", b"after")) == 1
    await connection.publish("early", b"")
    await connection.publish("late", b"")
    await connection.flush()
    assert ([message.subject for message in got], connection.reconnects) == (["early", "late"], 1)


async def test_frozen_server_is_noticed_and_fails_the_waiting_request(nats_server, connection, quick_pings):
    nats_server.freeze()
    with pytest.raises(UnavailableError, match="stopped answering"):
        await connection.request("s.a", b"", timeout_s=PATIENCE_S)
    nats_server.thaw()
    await until(lambda: connection.connected)


async def test_publishing_to_a_frozen_server_waits_and_can_be_cancelled_and_closed(nats_server):
    sent = 0
    async with connect(Access(nats_server.url), name="test") as connection:
        nats_server.freeze()
        with anyio.move_on_after(0.2):
            while sent < 1000:
                await connection.publish("a", bytes(2**19))
                sent += 1
    assert sent < 100
    assert not connection.connected


async def test_answer_that_came_while_the_loop_was_blocked_is_no_timeout(nats_server, connection):
    async def store_elsewhere():
        async with connect(Access(nats_server.url), name="other") as other:
            await until(lambda: streams.last_message(other, "S", "s.a"))
            await other.store("s.b", b"")  # The stream answers in order, so our answer has been sent.

    def block():
        nats_server.thaw()
        with ThreadPoolExecutor() as thread:
            thread.submit(anyio.run, store_elsewhere).result()
        time.sleep(2 * client.GRACE_S)  # So that the timeout is surely overdue.

    nats_server.freeze()
    answer = await connection.client().ask("s.a", b"", None, timeout_s=0.01)
    asyncio.get_running_loop().call_soon(block)  # Behind nats-py's write.
    assert b'"seq"' in (await answer).data


async def test_flush_returns_only_after_what_was_published_before_it(connection):
    got = []
    await connection.subscribe("a", got.append)
    for count in range(1, 51):
        await connection.publish("a", bytes(2**17))
        await connection.flush()
        assert len(got) == count


@pytest.mark.parametrize("call", ["publish", "subscribe", "unsubscribe"])
async def test_a_write_to_a_socket_that_has_just_closed_is_only_a_lost_connection(connection, monkeypatch, call):
    def closed(_):
        raise RuntimeError("the handler is closed")  # As uvloop does.

    subscription = await connection.subscribe("a", lambda _: None)
    monkeypatch.setattr(connection.client()._transport, "writelines", closed)
    await connection.publish("a", b"ends nats-py's writing task without a word")
    await until(connection.client()._flusher_task.done)
    if call == "subscribe":
        await connection.subscribe("b", lambda _: None)
    else:
        if call == "unsubscribe":
            await subscription.aclose()
        with pytest.raises(UnavailableError):
            await connection.publish("a", b"")
    await until(lambda: connection.reconnects == 1)


async def test_lost_sockets_leave_no_task_behind(proxy):
    async def lose_a_socket():
        reconnects = connection.reconnects
        proxy.cut_at = b"cut"
        with suppress(UnavailableError):
            while True:
                await connection.publish("a", b"cut")
                await anyio.lowlevel.checkpoint()
        await until(lambda: connection.reconnects > reconnects)

    def client_tasks():
        return [task for task in asyncio.all_tasks() if "/nats/aio/" in task.get_coro().cr_code.co_filename]

    async with connect(Access(proxy.url), name="test") as connection:
        await connection.subscribe("a", lambda _: None)
        assert client_tasks()
        for _ in range(3):
            await lose_a_socket()
    await until(lambda: not client_tasks())
    gc.collect()  # A task that failed unnoticed now fails the test.


@pytest.mark.parametrize(("monitored", "cause"), [(False, "nothing answers"), (True, "no answer")])
async def test_unanswered_request_is_unavailable(connection, monitored, cause):
    if monitored:
        await connection.subscribe("nobody", lambda _: None)
    with pytest.raises(UnavailableError, match=cause):
        await connection.request("nobody", b"", timeout_s=0.01 if monitored else PATIENCE_S)


async def test_what_would_end_the_session_is_refused_before_it_is_sent(connection):
    for subject, data, headers, cause in [
        ("a", bytes(2**20 + 1), None, "max_payload"),
        ("a", bytes(2**20), {"Key": "value"}, "max_payload"),
        ("a" * 5000, b"", None, "over the limit"),
        ("é" * 2500, b"", None, "over the limit"),
        ("", b"", None, "empty"),
        ("a b", b"", None, "space"),
        ("a\r\nPING", b"", None, "control"),
        ("a", b"", {"Key": "a\r\nOther: b"}, "header"),
    ]:
        with pytest.raises(ValueError, match=cause):
            await connection.publish(subject, data, headers=headers)
    for subject in ["", "a..b", "a.>.b", "a b"]:
        with pytest.raises(ValueError, match="no valid subject"):
            await connection.subscribe(subject, print)
    assert await connection.store("s.a", bytes(2**20)) == 1
    assert connection.reconnects == 0


async def test_api_error_carries_its_code(connection):
    with pytest.raises(ApiError, match="stream not found") as caught:
        await api(connection, "STREAM.INFO.MISSING")
    assert caught.value.code == 10059


async def test_store_many_gives_each_message_its_own_outcome(connection):
    await streams.ensure(connection, streams.Stream("SMALL", ("small",), max_bytes=1000))
    messages = [
        ("s.a", b""),
        ("small", bytes(600)),
        ("small", bytes(600)),
        ("bad one", b""),
        ("none", b""),
        ("s.a", b""),
    ]
    outcomes = await connection.store_many(messages)
    kinds = [type(outcome) if isinstance(outcome, Exception) else outcome for outcome in outcomes]
    assert kinds == [1, 1, FullError, ValueError, UnavailableError, 2]


async def test_store_many_keeps_order_across_windows(connection):
    assert await connection.store_many(numbered(0, 2500)) == list(range(1, 2501))
    assert await stored(connection, 2500) == numbered(0, 2500)


async def test_store_many_reports_an_outage_for_every_message(nats_server, connection):
    nats_server.kill()
    assert [type(outcome) for outcome in await connection.store_many(numbered(0, 1500))] == [UnavailableError] * 1500
