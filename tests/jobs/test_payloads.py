"""Three example agents and 200 jobs, while things go wrong."""

from collections import Counter

import pytest

from tests.examples.programs import cancelled
from tests.support.manifests import HOSTNAME
from tests.support.services import PATIENCE_S

pytestmark = [pytest.mark.anyio, pytest.mark.server]

NODES = ("a", "b", "c")


async def test_every_job_is_accounted_for_and_none_starts_twice(deployment, client, fleet):
    for name in NODES:
        fleet.start(name, "--cpu", "8", "--memory", "8Gi")
    fleet.wait_until_caught_up(*NODES)

    def pinned(name, node, cpu="1", **more):
        return fleet.job(name, cpu=cpu, nodeSelector={HOSTNAME: node}, **more)

    async def ended(name):
        return await client.wait(name, timeout=PATIENCE_S)

    # Long jobs fill the fleet, so that the short ones are queued before the faults begin.
    victim = pinned("victim", "c", cpu="8", held=True, priority=-1)
    long = {
        f"long-{node}{index}": pinned(f"long-{node}{index}", node, held=True) for node in "ab" for index in range(8)
    }
    await client.apply([victim, *long.values()])
    fleet.wait_for_start("victim", *long)
    short = {
        f"short-{index}": fleet.job(f"short-{index}", cpu="1", status=3 * (index % 10 == 0), priority=-1)
        for index in range(182)
    }
    short["short-3"] = pinned("short-3", "a", priority=-1)
    await client.apply(short.values())
    await client.apply(cancelled(short["short-1"]))
    await client.delete(short["short-2"], confirm=True)

    await client.apply(pinned("urgent", "c", priority=100))
    await client.apply(cancelled(long["long-b0"]))
    await client.delete(long["long-b1"])
    fleet.wait_for_start("urgent")

    fleet.kill("a")
    fleet.let_go("long-a0")
    await client.apply(cancelled(long["long-a1"]))
    await client.apply(long["long-a3"] | {"status": {"phase": "Failed"}})
    await client.delete(long["long-a2"], confirm=True)
    fleet.wait("a binding for the absent agent", lambda: [n for _, n in deployment.outside.bindings()].count("a") > 8)
    deployment.active("binder").kill()
    deployment.start("binder")
    fleet.start("a", "--cpu", "8", "--memory", "8Gi")
    for name in "long-a1", "long-b0":
        await ended(name)
    fleet.wait("unwanted jobs to end", lambda: not any(map(fleet.is_alive, ["long-a2", "long-a3", "long-b1"])))
    fleet.let_go(*long)

    expected = dict.fromkeys([*long, *short, "urgent"], ("Succeeded", ""))
    expected |= {f"short-{index}": ("Failed", "Error") for index in range(0, 182, 10)}
    expected |= {"victim": ("Failed", "Preempted"), "long-a1": ("Failed", "Deleted"), "long-b0": ("Failed", "Deleted")}
    expected["long-a3"] = ("Failed", "")
    gone = dict.fromkeys(["short-1", "short-2", "long-a2", "long-b1"], "Deleted")
    assert len(expected) == 200
    kept = {name: outcome for name, outcome in expected.items() if name not in gone}
    for name in kept:
        await ended(name)
    pods = await client.pods()
    assert {each.metadata.name: (each.status.phase, each.status.reason) for each in pods.items} == kept

    def endings():
        events = deployment.outside.outputs("EVENTS")
        found = [(each["involvedObject"]["name"], each["reason"]) for each in events]
        ends = [(name, reason) for name, reason in found if reason in ("Succeeded", "Failed", "Deleted")]
        return len(events) >= pods.metadata.event_sequence and sorted(ends)

    assert fleet.wait("all events", endings) == sorted(({name: kept[name][0] for name in kept} | gone).items())
    assert dict(deployment.outside.evictions()) == {
        "victim": "Preempted",
        **dict.fromkeys(["long-a1", "long-a2", "long-a3", "long-b0", "long-b1"], "Deleted"),
    }
    bindings = [each["metadata"] for each in deployment.outside.outputs("DECISIONS", kind="Binding")]
    once_each = Counter((each["name"], int(each["annotations"]["asched.io/sequence"])) for each in bindings)
    assert Counter(fleet.starts()) == once_each
    assert sorted(name for name, _ in once_each) == sorted(expected.keys() - {"short-1", "short-2"})
    nodes = (await client.nodes()).items
    assert {each.name: (each.status.pod_count, each.status.requested) for each in nodes} == dict.fromkeys(
        NODES, (0, {})
    )
    assert not any(map(fleet.is_alive, dict(fleet.starts())))
