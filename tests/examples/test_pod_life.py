"""What an agent's author relies on, through real services."""

from contextlib import aclosing

import anyio
import pytest
from msgspec.structs import replace

from asched.bus.client import NotFoundError
from tests.support.manifests import HOSTNAME, node, pod, taint
from tests.support.services import PATIENCE_S, QUICK, Deployment

pytestmark = [pytest.mark.anyio, pytest.mark.server]

KEEP_FINISHED_S = 2


@pytest.fixture(scope="module")
def shared(server):
    with Deployment(server, "--keep-finished", KEEP_FINISHED_S, config=QUICK) as deployment:
        yield deployment.start_all()


def on(where, name, **more):
    return pod(name, nodeSelector={HOSTNAME: where}, **more)


async def placed(client, where, name, **more):
    await client.report_node(node(where))
    outcome = await client.submit(on(where, name, **more))
    assert outcome.node == where
    return outcome.pod


async def next_decision(client, after):
    with anyio.fail_after(PATIENCE_S):
        async with aclosing(client.decisions(node=after.node, after=after.sequence)) as decisions:
            return await anext(decisions)


async def test_an_operators_cordon_survives_the_nodes_next_report(client):
    await client.report_node(node("cordoned"))
    await client.apply(node("cordoned", unschedulable=True, labels={"owner": "ops"}))
    receipt = await client.report_node(node("cordoned", cpu="16", unschedulable=False))
    [found] = (await client.nodes(name="cordoned", after=receipt)).items
    assert found.status.allocatable["cpu"] == "16"
    assert (found.spec.unschedulable, found.metadata.labels["owner"]) == (True, "ops")
    assert "unschedulable" in (await client.submit(on("cordoned", "kept-out"))).message


async def test_a_report_for_another_nodes_pod_changes_nothing(client):
    await client.report_node(node("meddler"))
    mine = await placed(client, "owner", "owned")
    claimed = replace(mine, spec=replace(mine.spec, node_name="meddler"))
    await client.report_pod(claimed, "Failed")
    receipt = await client.release(claimed)
    assert (await client.pods(name="owned", after=receipt)).items == [mine]


async def test_a_repeated_release_changes_nothing(client):
    first = await placed(client, "fickle", "returned")
    await client.release(first)
    second = await next_decision(client, first)
    before = await client.pods(name="returned")
    after = await client.pods(name="returned", after=await client.release(first))
    assert [each.sequence for each in after.items] == [second.sequence]
    assert (after.items, after.sequence) == (before.items, before.sequence)


async def test_a_taint_evicts_and_the_room_is_held_until_the_node_reports_the_end(client):
    driven = await placed(client, "tainted", "driven-off", cpu="4")
    await client.apply(node("tainted", taints=[taint("maintenance", "NoExecute")]))
    eviction = await next_decision(client, driven)
    assert (eviction.metadata.name, eviction.cause) == ("driven-off", "Tainted")
    heir = on("tainted", "heir", cpu="4", tolerations=[{"key": "maintenance", "operator": "Exists"}])
    assert "Insufficient cpu" in (await client.submit(heir)).message
    await client.report_pod(driven, "Failed")
    binding = await next_decision(client, eviction)
    assert (binding.metadata.name, binding.node) == ("heir", "tainted")


async def test_a_finished_pod_can_be_queried_for_the_stated_time_and_then_goes(client):
    seen = set()
    with anyio.fail_after(PATIENCE_S):
        while not seen:  # On a busy machine, the first answer about a pod may come after it has gone.
            done = await placed(client, "brief", "done")
            reported_at = anyio.current_time()
            receipt = await client.report_pod(done, "Succeeded", message="all done")
            while found := (await client.pods(name="done", after=receipt)).items:
                seen.add((found[0].status.phase, found[0].status.message))
                await anyio.sleep(0.05)
    assert seen == {("Succeeded", "all done")}
    assert anyio.current_time() - reported_at >= KEEP_FINISHED_S
    with pytest.raises(NotFoundError):
        await client.wait(done)
