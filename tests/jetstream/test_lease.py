import asyncio

import anyio
import pytest

from asched.bus.jetstream import streams
from asched.bus.jetstream.connection import Access, connect, retrying
from asched.bus.jetstream.errors import ApiError, LeaseLostError
from asched.bus.jetstream.lease import Leases
from tests.support.jetstream import PATIENCE_S, api, until

pytestmark = [pytest.mark.anyio, pytest.mark.server]


async def bucket(connection, ttl_s):
    leases = Leases(connection, "L", ttl_s=ttl_s)
    await leases.ensure()
    return leases


async def test_contenders_hold_in_turn_without_waiting_for_expiry(connection):
    leases = await bucket(connection, ttl_s=3600)
    steps = []

    async def contend():
        async with leases.hold("binder", "same name"):
            steps.append("in")
            assert await leases.holders(["binder", "queue"]) == {"binder": "same name"}
            await anyio.sleep(0.05)
            steps.append("out")

    with anyio.fail_after(PATIENCE_S):
        await asyncio.gather(contend(), contend(), contend())
    assert steps == ["in", "out"] * 3
    assert await leases.holders(["binder"]) == {}


async def test_lease_is_given_up_on_an_exception_and_on_cancellation(connection):
    leases = await bucket(connection, ttl_s=3600)
    with pytest.raises(KeyError):
        async with leases.hold("a", "me"):
            raise KeyError
    with anyio.CancelScope() as scope:
        async with leases.hold("b", "me"):
            scope.cancel()
            await anyio.sleep_forever()
    assert await leases.holders(["a", "b"]) == {}


async def test_holder_renews_at_the_pace_of_the_existing_bucket(connection):
    async def renewed_four_times():
        return (await streams.info(connection, "KV_L")).last >= 5

    await bucket(connection, ttl_s=0.3)
    leases = await bucket(connection, ttl_s=3600)
    async with leases.hold("binder", "me"):
        assert await until(renewed_four_times)


async def test_holder_that_was_cut_off_is_cancelled_once_it_sees_its_successor(connection, proxy):
    leases = await bucket(connection, ttl_s=0.3)

    async def succeed():
        async with leases.hold("binder", "new"):
            # If so short a lease lapsed just as the old holder came back, that one would rightly keep it.
            config = (await api(connection, "STREAM.INFO.KV_L"))["config"]
            await api(connection, "STREAM.UPDATE.KV_L", config | {"max_age": 3600 * 10**9})
            await until(lambda: leases.holders(["binder"]))
            proxy.blocked = False
            await anyio.sleep_forever()

    async with connect(Access(proxy.url), name="old") as cut_off:
        with pytest.raises(LeaseLostError, match="passed to new"), anyio.fail_after(PATIENCE_S):
            async with (await bucket(cut_off, ttl_s=0.3)).hold("binder", "old"):
                proxy.blocked = True
                successor = asyncio.create_task(succeed())
                await anyio.sleep_forever()
    successor.cancel()
    await asyncio.wait([successor])


async def test_outage_longer_than_the_ttl_is_no_loss(nats_server, connection):
    leases = await bucket(connection, ttl_s=0.3)
    async with leases.hold("binder", "me"):
        nats_server.kill()
        await anyio.sleep(0.4)
        nats_server.start()
        assert await until(lambda: retrying(lambda: leases.holders(["binder"]))) == {"binder": "me"}


async def test_holder_knows_its_own_write_whose_answer_was_lost(connection, proxy):
    leases = await bucket(connection, ttl_s=3600)
    async with connect(Access(proxy.url), name="unlucky") as unlucky:
        proxy.cut_at = b'"seq"'
        with anyio.fail_after(PATIENCE_S):
            async with leases.through(unlucky).hold("binder", "me"):
                assert (proxy.cuts, await leases.holders(["binder"])) == (1, {"binder": "me"})


async def test_missing_bucket_is_not_a_free_lease(connection):
    with pytest.raises(ApiError, match="stream not found"):
        await Leases(connection, "MISSING").holders(["binder"])
