import asyncio
import json
import random
from contextlib import aclosing

import pytest

from asched import Client
from asched.bus.client import Binding, Eviction, ExpiredError
from asched.bus.jetstream.access import Access
from asched.bus.jetstream.connection import connect
from asched.bus.jetstream.streams import purge
from asched.bus.names import Names
from asched.bus.store import Storage, Store
from tests.support.manifests import HOSTNAME

pytestmark = [pytest.mark.server, pytest.mark.anyio]


async def first(count, messages):
    async with aclosing(messages):
        return [await anext(messages) for _ in range(count)]


async def test_a_node_reads_its_own_decisions_in_order_though_names_have_dots(client, corner):
    name = f"a.{corner.name}"
    others = [corner.node("b.a"), corner.node("b")]
    await client.apply([corner.node(), *others])
    for index, node in enumerate([*others, corner.node()]):
        pod = corner.pod(f"p{index}", metadata={"annotations": {"asched.io/payload": "run me"}})
        pod["spec"]["nodeSelector"] = {HOSTNAME: node["metadata"]["name"]}
        await client.submit(pod)
    await client.delete(corner.pod(f"p{index}") for index in range(3))
    binding, eviction = await first(2, client.decisions(node=name))
    assert (type(binding), binding.metadata.name, binding.node, binding.payload) == (Binding, "p2", name, "run me")
    assert (type(eviction), eviction.metadata.name, eviction.node, eviction.cause) == (Eviction, "p2", name, "Deleted")
    assert await first(1, client.bindings(node=name)) == [binding]
    assert await first(1, client.evictions(node=name)) == [eviction]
    assert await first(1, client.decisions(node=name, after=binding.sequence)) == [eviction]


async def test_a_node_rebuilds_from_a_list_and_follows_with_no_gap(client, corner):
    name = f"a.{corner.name}"
    await client.report_node(corner.node())
    await client.heartbeat(name)
    work = {"annotations": {"asched.io/payload": "work"}}
    kept = await client.submit(corner.pod("kept", metadata=work))
    await client.submit(corner.pod("cancelled"))
    after = await client.apply(corner.pod("cancelled", metadata={"deletionTimestamp": "2030-01-01T00:00:00Z"}))
    listing = await client.pods(node=name, after=after)
    assert [(pod.metadata.name, pod.payload, pod.evicted) for pod in listing.items] == [
        ("kept", "work", False),
        ("cancelled", "", True),
    ]
    await client.release(listing.items[0], "no room on disk")
    [again] = await first(1, client.decisions(node=name, after=listing.sequence))
    assert (again.metadata.uid, again.payload) == (kept.pod.metadata.uid, "work")
    assert again.sequence > listing.sequence > kept.pod.sequence

    await client.report_pod(kept.pod, "Failed")  # Its binding is over.
    after = await client.report_pod(again, "Running")
    assert (await client.pods(node=name, name="kept", after=after)).items[0].status.phase == "Running"
    events = await first(2, client.events(namespace=corner.name, after=listing.metadata.event_sequence))
    assert [(event.reason, event.involved_object.name) for event in events] == [
        ("Released", "kept"),
        ("Running", "kept"),
    ]


async def test_rejections_are_followed_from_a_position(client, corner):
    receipt = await client.apply([corner.pod("one", cpu="x"), corner.pod("two", cpu="y")], confirm=True)
    assert await first(1, client.rejections(after=receipt.rejections[0].position)) == [receipt.rejections[1]]


@pytest.mark.parametrize("call", ["decisions", "events", "rejections"])
async def test_a_position_that_the_cluster_never_reached_is_refused(client, call):
    with pytest.raises(ExpiredError, match="never reached 999999999"):
        await first(1, getattr(client, call)(after=999_999_999))


@pytest.mark.parametrize("arguments", [{"node": "a.>"}, {"node": "*"}, {"node": "a b"}, {"after": -1}, {"after": "x"}])
async def test_bad_arguments_never_become_subjects(client, arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        await first(1, client.bindings(**arguments))


class Outputs:
    """The streams with no services, so that a test decides what they hold."""

    def __init__(self, connection, client):
        self.connection, self.client = connection, client

    async def bind(self, *sequences, node="a"):
        for sequence in sequences:
            metadata = {"namespace": "default", "name": "p", "annotations": {"asched.io/sequence": str(sequence)}}
            binding = {"kind": "Binding", "metadata": metadata, "target": {"name": node}}
            await self.connection.store(f"asched.bindings.{node}", json.dumps(binding).encode())

    async def evict(self, sequence):
        metadata = {"namespace": "default", "name": "p", "annotations": {"asched.io/sequence": str(sequence)}}
        await self.connection.store(
            "asched.evictions.a", json.dumps({"kind": "Eviction", "metadata": metadata}).encode()
        )

    async def age_out(self, through):
        await purge(self.connection, "ASCHED_DECISIONS", subject="asched.>", before=through + 1)


@pytest.fixture
async def outputs(nats_server):
    async with connect(Access(nats_server.url), name="test") as connection, Client(nats_server.url) as client:
        await Store(connection, Names(), Storage(64 << 20)).ensure()
        yield Outputs(connection, client)


@pytest.mark.parametrize("node", ["", "a"])
async def test_repeats_and_strangers_are_skipped_through_a_restart_of_nats(outputs, nats_server, node):
    await outputs.bind(1, 2, 1, 2)
    await outputs.connection.store("asched.bindings.a", b"junk")
    await outputs.bind(3)
    async with aclosing(outputs.client.bindings(node=node, after=1)) as bindings:
        assert [(await anext(bindings)).sequence for _ in range(2)] == [2, 3]
        nats_server.restart()
        async with connect(Access(nats_server.url), name="test") as connection:
            await Outputs(connection, None).bind(3, 4)
        assert (await anext(bindings)).sequence == 4


@pytest.mark.parametrize("node", ["", "a"])
async def test_a_position_that_aged_out_is_an_error_and_not_a_gap(outputs, node):
    await outputs.bind(1, 2, 3, 4)
    await outputs.age_out(2)
    with pytest.raises(ExpiredError, match="what follows 1 has aged out"):
        await first(1, outputs.client.bindings(node=node, after=1))
    for after in (2, None):
        assert [each.sequence for each in await first(2, outputs.client.bindings(node=node, after=after))] == [3, 4]


@pytest.mark.parametrize("node", ["", "a"])
async def test_a_reader_that_falls_behind_the_retention_is_told(outputs, node):
    await outputs.bind(*range(1, 1301))
    seen = []
    with pytest.raises(ExpiredError, match="aged out"):
        async for binding in outputs.client.bindings(node=node, after=0):
            seen.append(binding.sequence)
            if binding.sequence == 1:
                await outputs.age_out(1290)
            assert binding.sequence < 1300
    assert seen == list(range(1, len(seen) + 1))


async def test_a_nodes_bindings_and_evictions_keep_one_order_in_a_backlog_and_live(outputs):
    dice, expected = random.Random(1), []

    async def publish(sequences):
        for sequence in sequences:
            kind = dice.choices([Binding, Eviction, None], [12, 1 if sequence < 900 else 12, 2])[0]
            await (outputs.evict(sequence) if kind is Eviction else outputs.bind(sequence, node="a" if kind else "b"))
            expected.append((kind, sequence))
        await outputs.bind(sequences.stop)
        expected.append((Binding, sequences.stop))

    await publish(range(1, 900))
    live, seen = asyncio.create_task(publish(range(901, 1500))), []
    async with aclosing(outputs.client.decisions(node="a")) as decisions:
        while not seen or seen[-1][1] < 1500:
            decision = await anext(decisions)
            seen.append((type(decision), decision.sequence))
    await live
    assert seen == [each for each in expected if each[0]]
