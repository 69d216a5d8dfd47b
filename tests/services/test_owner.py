"""A prefix that a producer has claimed, and a preemption that is taken back."""

from functools import partial

import anyio
import pytest
from click.testing import CliRunner

from asched import Client
from asched.bus.client.batches import listed
from asched.bus.jetstream.connection import Access, connect
from asched.bus.messages import OWNER_HEADER, encode
from asched.objects.reports import PREEMPTOR_ANNOTATION
from asched_services.cli import main
from tests.support.manifests import node, pod
from tests.support.services import PATIENCE_S

pytestmark = [pytest.mark.anyio, pytest.mark.server]


def client_of(deployment):
    return Client(deployment.server.url, prefix=deployment.prefix, timeout=PATIENCE_S)


async def test_an_owned_prefix_rejects_the_input_of_others_until_it_is_disowned(deployment, outside):
    async with connect(Access(deployment.server.url), name="owner") as owner, client_of(deployment) as client:
        for subject, manifest in (("nodes", node("a")), ("pods", pod("theirs"))):
            data = listed([encode(manifest)])
            await owner.store(f"{deployment.prefix}.{subject}", data, headers={OWNER_HEADER: "cluster-1"})
        assert outside.node_of("theirs") == "a"
        for service in ("intake", "nodes"):
            deployment.active(service).stop()
            deployment.start(service)

        receipt = await client.apply([node("b"), pod("mine")], confirm=True)
        assert [each.object.kind for _, each in sorted(receipt.rejections.items())] == ["Node", "Pod"]
        assert "only from its owner, 'cluster-1'" in receipt.rejections[1].error
        [theirs] = (await client.pods()).items
        running = await client.report_pod(theirs, "Running")
        assert (await client.pods(after=running)).items[0].status.phase == "Running"

        command = partial(CliRunner().invoke, main, ["disown", *deployment.connection_options])
        assert "no longer belongs to cluster-1" in (await anyio.to_thread.run_sync(command)).output
        assert (await client.status()).owner == ""
        assert not (await client.apply([node("b"), pod("mine")], confirm=True)).rejections


async def test_a_spared_victim_runs_on_and_can_be_released(deployment, outside):
    async with client_of(deployment) as client:
        await client.apply(node("a", cpu="1"))
        await client.submit(pod("low", cpu="1"))
        urgent = pod("urgent", cpu="1", uid="urgent-1", priority=10)
        await client.apply(urgent)
        eviction = await anext(client.evictions())
        assert eviction.metadata.annotations[PREEMPTOR_ANNOTATION] == "urgent-1"
        await client.delete(urgent, confirm=True)

        [low] = (await client.pods(after=await client.spare(eviction))).items
        assert (low.node, low.evicted, low.status.reason) == ("a", False, "")
        await client.release(low)
        assert (await anext(client.bindings(after=eviction.sequence))).metadata.name == "low"
