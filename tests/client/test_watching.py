from contextlib import aclosing

import anyio
import pytest

from tests.support.services import PATIENCE_S

pytestmark = [pytest.mark.anyio, pytest.mark.server]


async def following(batches):
    with anyio.fail_after(PATIENCE_S):
        return [(each.type, each.object.metadata.name) for each in await anext(batches)]


async def test_a_watch_gives_what_enters_changes_and_leaves_also_across_a_failover(deployment, client, corner):
    def pod(name, tier, **more):
        return corner.pod(name, labels={"tier": tier}, node="elsewhere", **more)

    await client.apply([pod("a", "front"), pod("b", "front", uid="1"), pod("c", "back")], confirm=True)
    async with aclosing(client.watch_pods(namespace=corner.name, labels="tier=front")) as batches:
        assert await following(batches) == [("ADDED", "a"), ("ADDED", "b")]
        await client.apply([pod("a", "back"), pod("b", "front", uid="2"), pod("c", "front")], confirm=True)
        assert await following(batches) == [("DELETED", "a"), ("DELETED", "b"), ("ADDED", "b"), ("ADDED", "c")]

        deployment.active("queue").stop()
        await client.cancel(f"{corner.name}/b")
        receipt = await client.delete(pod("c", "front"))
        deployment.start("queue")
        assert (await client.fate(f"{corner.name}/c", after=receipt)).outcome == "Deleted"
        assert await following(batches) == [("DELETED", "c"), ("MODIFIED", "b")]


async def test_a_watch_of_nodes_passes_over_other_nodes(client, corner):
    watched, other = corner.node("a"), corner.node("b")
    name = watched["metadata"]["name"]
    async with aclosing(client.watch_nodes(name=name)) as batches:
        assert await following(batches) == []
        await client.apply([other, watched])
        assert await following(batches) == [("ADDED", name)]
