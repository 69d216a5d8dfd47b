"""Three agents and 200 pods with payloads and no controller, while things go wrong."""

import os
import shlex
import signal
from collections import Counter
from contextlib import aclosing

import anyio
import pytest

from asched.bus.client import Binding
from tests.examples.programs import with_payload
from tests.jobs.site import HOLD, until
from tests.support.manifests import HOSTNAME
from tests.support.services import PATIENCE_S

NODES = ("a", "b", "c")


def cancelled(manifest):
    return manifest | {"metadata": manifest["metadata"] | {"deletionTimestamp": "2030-01-01T00:00:00Z"}}


@pytest.fixture
def fleet(site):
    site.up("--logins")
    for name in NODES:
        site.join(name, "--cpu", 8, "--memory", "8Gi", "--gpus", 0)
    site.ready(*NODES)
    return site


@pytest.mark.anyio
async def test_every_pod_is_accounted_for_and_none_starts_twice(fleet):
    def job(name, script="true", node=None, cpu="1", **more):
        pinned = {"nodeSelector": {HOSTNAME: node}} if node else {}
        return with_payload(name, shlex.join(fleet.script(script)), cpu=cpu, **pinned, **more)

    def started(*names):
        until(f"{names} to start", lambda: set(names) <= dict(fleet.starts()).keys())

    async with fleet.client() as client:
        # Long jobs fill the fleet, so that the short ones are queued before the faults begin.
        long = {f"long-{node}{index}": job(f"long-{node}{index}", HOLD, node) for node in "ab" for index in range(8)}
        await client.apply([job("victim", HOLD, "c", cpu="8", priority=-1), *long.values()])
        started("victim", *long)
        short = {f"short-{n}": job(f"short-{n}", f"exit {3 * (n % 10 == 0)}", priority=-1) for n in range(180)}
        await client.apply([*short.values(), with_payload("lacking", "absent"), with_payload("bad", "echo 'open")])
        await client.apply(cancelled(short["short-1"]))
        await client.delete(short["short-2"], confirm=True)
        await client.apply([job("urgent", node="c", priority=100), cancelled(long["long-b0"])])
        await client.delete(long["long-b1"])
        started("urgent")

        fleet.kill("a")
        fleet.let_go("long-a0")
        await client.apply([cancelled(long["long-a1"]), long["long-a3"] | {"status": {"phase": "Failed"}}])
        await client.delete(long["long-a2"], confirm=True)
        assert (await client.submit(job("meanwhile", node="a", cpu="0"))).node == "a"
        os.kill(fleet.child("run binder"), signal.SIGKILL)
        await anyio.to_thread.run_sync(fleet.join, "a", "--cpu", 8, "--memory", "8Gi", "--gpus", 0)
        unwanted = ["long-a1", "long-a2", "long-a3", "long-b0", "long-b1"]
        until("unwanted jobs to end", lambda: not any(map(fleet.is_alive, unwanted)))
        fleet.let_go()

        expected = dict.fromkeys([*long, *short, "urgent", "meanwhile"], ("Succeeded", ""))
        expected |= {f"short-{index}": ("Failed", "Error") for index in range(0, 180, 10)}
        reasons = {"victim": "Preempted", "long-a1": "Deleted", "long-b0": "Deleted", "long-a3": ""}
        reasons |= {"lacking": "StartError", "bad": "NoCommand"}
        expected |= {name: ("Failed", reason) for name, reason in reasons.items()}
        for name in ("short-1", "short-2", "long-a2", "long-b1"):
            del expected[name]
        for name in expected:
            await client.wait(name, timeout=PATIENCE_S)
        pods = await client.pods()
        assert {each.metadata.name: (each.status.phase, each.status.reason) for each in pods.items} == expected

        async with aclosing(client.decisions()) as stream:
            decisions = [await anext(stream) for _ in range(pods.sequence)]
        bindings = [(each.metadata.name, each.sequence) for each in decisions if isinstance(each, Binding)]
        assert [name for name, _ in bindings].count("lacking") == len(
            [each for each in await client.recent_events() if each.reason == "Released"]
        ) + 1
        assert Counter(fleet.starts()) == Counter(each for each in bindings if each[0] not in ("lacking", "bad"))
        assert [each.status.pod_count for each in (await client.nodes()).items] == [0, 0, 0]
    assert not any(map(fleet.is_alive, dict(fleet.starts())))
