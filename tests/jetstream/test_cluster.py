import asyncio

import pytest
from msgspec.structs import replace

from asched.bus.jetstream import streams
from asched.bus.jetstream.blobs import Blobs
from asched.bus.jetstream.chain import publish_chain
from asched.bus.jetstream.connection import Access, connect, retrying
from asched.bus.jetstream.errors import FencedError
from asched.bus.jetstream.fence import Fence
from asched.bus.jetstream.lease import Leases
from asched.bus.jetstream.reader import Reader
from tests.support.jetstream import STREAM, api, numbered, take
from tests.support.nats import Cluster, version

pytestmark = [pytest.mark.anyio, pytest.mark.server]


@pytest.fixture
def cluster():
    if version() < (2, 10):
        pytest.skip("replicas need nats-server 2.10 or later")
    with Cluster() as cluster:
        yield cluster


async def race(fences, number):
    """Returns the body of the one append that succeeded."""
    for fence in fences:
        await fence.open()
    bodies = [b"%d by %d" % (number, index) for index in range(len(fences))]
    outcomes = await asyncio.gather(*map(Fence.append, fences, bodies), return_exceptions=True)
    [winner] = [body for body, outcome in zip(bodies, outcomes, strict=True) if not isinstance(outcome, FencedError)]
    assert number in outcomes
    return winner


async def test_three_replicas_stay_exact_when_the_leader_is_killed(cluster):
    def chunks():
        yield b"checkpoint"

    async with connect(Access(cluster.url), name="first") as first:
        leases, blobs = Leases(first, "L", replicas=3), Blobs(first, "B", replicas=3)
        await retrying(lambda: streams.ensure(first, replace(STREAM, replicas=3)))
        await retrying(lambda: streams.ensure(first, streams.Stream("OUT", ("out",), 2**20, replicas=3)))
        await retrying(leases.ensure)
        await retrying(blobs.ensure)
        await retrying(lambda: blobs.put("a", chunks()))
        assert await publish_chain(first, "OUT", 0, numbered(0, 500, "out")) == 500
        leader = cluster.named((await api(first, "STREAM.INFO.S"))["cluster"]["leader"])
        async with (
            connect(Access(leader.url), name="knows only the leader") as second,
            Reader(first, "S", 0) as reader,
            leases.hold("binder", "first"),
        ):
            fences = [Fence(first, "S", "s.a"), Fence(second, "S", "s.a")]
            winners = [await race(fences, number) for number in range(1, 11)]
            leader.kill()
            winners += [await race(fences, number) for number in range(11, 21)]
            assert [message.data for message in await take(reader, 20)] == winners
            assert second.reconnects == 1
        assert await retrying(lambda: anext(blobs.read("a"))) == b"checkpoint"
        assert (await retrying(lambda: streams.last_message(first, "OUT", "out"))).sequence == 500
