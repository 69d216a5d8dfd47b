"""Queries get a share of the time, and the excess is refused. Time is counted on a made-up clock."""

import asyncio
from collections import Counter
from types import SimpleNamespace

import pytest

from asched import Client
from asched_services.queries import backlog
from asched_services.queries.backlog import LONGEST_WAIT_S, MOST_WAITING, Backlog
from asched_services.queries.time_share import TimeShare
from tests.support.manifests import node, pod
from tests.support.services import Deployment


def request(reply):
    return SimpleNamespace(reply=reply, data=b"{}")


@pytest.mark.anyio
@pytest.mark.parametrize("share", [0.25, 0.5])
async def test_endless_queries_get_their_share_and_waiting_is_free(share):
    time = SimpleNamespace(now=0.0)
    meter = TimeShare(share, lambda: time.now)
    time.now += 3600  # An idle hour is not saved up.
    steps = 0

    async def work():
        nonlocal steps
        while time.now < 3610:
            time.now += 0.01
            steps += 1
            await asyncio.sleep(0)

    task = asyncio.create_task(run(meter, work()))
    while not task.done():
        await asyncio.sleep(0)
        time.now += meter.delay_s()
    assert steps == pytest.approx(1000 * share, abs=5)


async def run(meter, work):
    return await meter.metered(work)


@pytest.mark.anyio
async def test_metered_work_can_handle_a_timeout_and_return():
    async def work():
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0):
                await asyncio.Event().wait()
        return "answer"

    assert await run(TimeShare(0.5), work()) == "answer"


def test_a_flood_of_one_topic_is_refused_and_does_not_shut_out_another():
    waiting = Backlog()
    for number in range(MOST_WAITING + 2):
        waiting.add("node", request(str(number)), now=0)
    waiting.add("status", request("status"), now=0)
    assert list(waiting.refused) == [str(MOST_WAITING), str(MOST_WAITING + 1)]
    assert [message.reply for _, message in waiting.take(2, now=0)] == ["0", "1", "status"]


def test_a_request_that_has_waited_too_long_is_refused():
    waiting = Backlog()
    waiting.add("node", request("old"), now=0)
    waiting.add("node", request("new"), now=LONGEST_WAIT_S)
    assert [message.reply for _, message in waiting.take(1, now=LONGEST_WAIT_S + 0.1)] == ["new"]
    assert (list(waiting.refused), bool(waiting)) == (["old"], False)


def shorten_the_lines():
    backlog.MOST_WAITING = 8


@pytest.mark.server
@pytest.mark.anyio
async def test_a_fleet_that_asks_at_once_is_partly_refused_and_served_in_the_end(server, monkeypatch):
    names = [f"node-{number}" for number in range(100)]
    with Deployment(server) as deployment:
        for service in ("intake", "nodes", "binder"):
            deployment.start(service)
        deployment.start("queue", patch=shorten_the_lines)
        deployment.wait_until_ready()
        async with Client(server.url, prefix=deployment.prefix) as client:
            await client.apply([*map(node, names), *(pod(name, node=name) for name in names)], confirm=True)
            connection, replies = client._session.connection, Counter()
            ask = connection.request

            async def counted(*arguments, **options):
                reply = await ask(*arguments, **options)
                replies["refused" if b'"code":429' in reply else "answered"] += 1
                return reply

            monkeypatch.setattr(connection, "request", counted)
            async with asyncio.timeout(60):
                while not replies["refused"]:
                    listings = await asyncio.gather(*(client.pods(node=name) for name in names))
                    assert [each.metadata.name for listing in listings for each in listing.items] == names


@pytest.mark.server
@pytest.mark.anyio
async def test_a_nodes_cached_answer_follows_each_change(client, corner):
    name = f"a.{corner.name}"

    async def phases(after):
        return {each.metadata.name: each.status.phase for each in (await client.pods(node=name, after=after)).items}

    await client.apply(corner.node())
    first = await client.submit(corner.pod("first"))
    assert await phases(None) == {"first": "Pending"}
    assert await phases(await client.report_pod(first.pod, "Running")) == {"first": "Running"}
    assert await phases(await client.apply(corner.pod("second", node=name))) == {
        "first": "Running",
        "second": "Running",
    }
    assert await phases(await client.delete(corner.pod("first"))) == {"second": "Running"}
