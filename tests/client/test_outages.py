"""The client while services are late, absent, full or replaced. Each test has a deployment of its own."""

import asyncio
import random
from contextlib import suppress
from string import ascii_lowercase, digits

import pytest

from asched.bus.client import FullError, UnavailableError
from asched.bus.client.session import Session
from tests.support.manifests import HOSTNAME, node, pod
from tests.support.services import QUICK, Deployment

pytestmark = [pytest.mark.server, pytest.mark.anyio]


@pytest.fixture
def deployment(server):
    with Deployment(server, "--max-pending", 5, config=QUICK) as deployment:
        yield deployment


async def submit_briefly(client, manifest):
    while True:
        with suppress(UnavailableError):  # The queue may miss so short a timeout on a busy machine.
            return await client.submit(manifest, timeout=0.1)


async def test_input_waits_for_the_services_and_for_room(client, deployment):
    with pytest.raises(UnavailableError, match=r"within 0\.5 s"):
        await client.submit(pod("early"), timeout=0.1)
    applying = asyncio.create_task(client.apply([node("a"), pod("early")], confirm=True))
    await asyncio.sleep(0)
    for service in ("intake", "nodes", "queue"):
        deployment.start(service)
    await applying
    outcome = await submit_briefly(client, pod("early"))
    assert (outcome.status, outcome.reason) == ("pending", "Queued")

    await client.apply(pod(f"p{n}") for n in range(4))
    while (await client.status()).accepting:
        await asyncio.sleep(0.02)
    with pytest.raises(FullError, match="too many pods are pending"):
        await submit_briefly(client, pod("late"))
    applying = asyncio.create_task(client.apply(pod("late")))
    await asyncio.sleep(0)
    receipt = await client.delete([pod("p0"), pod("p1"), pod("P2")], confirm=True)
    assert list(receipt.rejections) == [2]
    listing = await client.pods(after=await applying)
    assert [each.metadata.name for each in listing.items] == ["early", "p2", "p3", "late"]


async def test_large_answers_outlast_the_queue_that_began_them(client, deployment, monkeypatch):
    deployment.start_all()
    dice = random.Random(1)
    # Random names, so that the explanation is too large for one message even when compressed.
    names = ["".join(dice.choices(ascii_lowercase + digits, k=250)) for _ in range(2600)]
    after = await client.apply(node(name, labels={HOSTNAME: "x"}) for name in names)
    topics, ask = [], Session.ask

    async def ask_after_a_failover(self, topic, request, *rest):
        topics.append(topic)
        if topics == ["nodes", "nodes"]:
            deployment.running("queue")[0].stop()
            deployment.start("queue")
        return await ask(self, topic, request, *rest)

    monkeypatch.setattr(Session, "ask", ask_after_a_failover)
    assert [each.name for each in (await client.nodes(after=after)).items] == names
    report = await client.explain(pod("web"))
    assert sorted(each["node"] for each in report["feasible"]) == sorted(names)
    assert topics[-1].startswith("explain.")
