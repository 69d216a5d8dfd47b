import asyncio
import subprocess
import sys
from contextlib import suppress

import pytest

from asched import Client
from asched.bus.client import NotFoundError, RefusedError, UnavailableError
from tests.support.manifests import manifest, priority_class

pytestmark = [pytest.mark.server, pytest.mark.anyio]


def nested(depth):
    return [nested(depth - 1)] if depth else 0


def test_the_client_is_imported_without_numpy():
    code = "import sys; from asched import Client; print(Client.__name__, 'numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "Client False\n"


async def test_a_client_that_is_not_open_says_so():
    with pytest.raises(RefusedError, match="async with"):
        await Client().status()


async def test_submit_tells_bound_from_pending_from_rejected(client, corner):
    await client.apply(corner.node())
    bound = await client.submit(corner.pod("fits", cpu="1"))
    assert (bound.status, bound.node, bound.pod.key) == ("bound", f"a.{corner.name}", f"{corner.name}/fits")
    pending = await client.submit(corner.pod("huge", cpu="100"))
    assert (pending.status, pending.node, pending.reason) == ("pending", None, "Unschedulable")
    assert "1 Insufficient cpu" in pending.message
    rejected = await client.submit(corner.pod("bad", cpu="lots"))
    assert (rejected.status, rejected.field) == ("rejected", "spec.containers[0].resources.requests[cpu]")
    assert "'lots' is not a quantity" in rejected.error


@pytest.mark.parametrize(
    ("metadata", "field"),
    [({}, "metadata.name"), ({"name": 7}, "metadata.name"), ({"name": "a.*"}, "metadata.name"), ("x", "metadata")],
)
async def test_a_pod_with_no_usable_name_is_rejected(client, corner, metadata, field):
    outcome = await client.submit(corner.pod("x") | {"metadata": metadata})
    assert (outcome.status, outcome.field) == ("rejected", field)


async def test_a_rejected_update_is_not_mistaken_for_the_bound_pod(client, corner):
    await client.apply(corner.node())
    assert (await client.submit(corner.pod("web"))).status == "bound"
    assert (await client.submit(corner.pod("web", cpu="-1"))).status == "rejected"
    assert (await client.submit(corner.pod("web"))).status == "bound"


async def test_a_uid_that_ended_is_not_reported_as_pending(client, corner):
    web = corner.pod("web", uid=corner.name)
    await client.apply(web)
    await client.delete(web)
    outcome = await client.submit(web)
    assert outcome.status == "rejected"
    assert "uid ended" in outcome.error


async def test_hundreds_of_submits_at_once_each_get_their_own_outcome(client, corner):
    await client.apply(corner.node(pods=1000))
    cases = [("1m", "bound"), ("100", "pending"), ("oops", "rejected")] * 100
    outcomes = await asyncio.gather(*(client.submit(corner.pod(f"p{n}", cpu=cpu)) for n, (cpu, _) in enumerate(cases)))
    assert [outcome.status for outcome in outcomes] == [status for _, status in cases]
    await client.delete(corner.pod(f"p{n}") for n in range(len(cases)))


async def test_kinds_are_routed_and_kept_in_order(client, corner):
    untyped = {key: value for key, value in corner.pod("listed").items() if key != "kind"}
    receipt = await client.apply(
        [
            priority_class(corner.name, 7),
            corner.pod("gone"),
            {"type": "ADDED", "object": corner.node()},
            {"kind": "PodList", "items": [untyped]},
            {"type": "DELETED", "object": manifest("Pod", "gone", namespace=corner.name)},
            corner.pod("last", priorityClassName=corner.name),
        ],
        confirm=True,
    )
    assert receipt.rejections == {}
    pods = await client.pods(namespace=corner.name)
    assert [(pod.metadata.name, pod.spec.priority) for pod in pods.items] == [("listed", 0), ("last", 7)]
    assert [node.name for node in (await client.nodes(labels=corner.selector)).items] == [f"a.{corner.name}"]


async def test_a_rejection_names_its_place_in_input_of_many_messages(client, corner):
    padding = {"annotations": {"note": "x" * 20_000}}
    items = [corner.pod(f"p{n}", node="elsewhere", metadata=padding) for n in range(100)]
    items[3] = corner.pod("deep") | {"status": {"startTime": nested(150)}}
    items[41] = corner.pod("bad", cpu="lots")
    items[42] = corner.node(cpu="lots")
    items[99] = manifest("Secret", "s")
    stored = []
    receipt = await client.apply(items, confirm=True, progress=stored.append)
    assert {index: each.field for index, each in receipt.rejections.items()} == {
        3: "",
        41: "spec.containers[0].resources.requests[cpu]",
        42: "status.allocatable[cpu]",
        99: "kind",
    }
    assert len(stored) > 8
    assert stored[-1] == 100
    assert len((await client.pods(namespace=corner.name)).items) == 96


@pytest.mark.parametrize(
    ("extra", "error"),
    [("x" * 2**20, r"item 1 \('second'\): it has 1,04\d,\d+ bytes"), (object(), "item 1 .* JSON")],
    ids=["too large", "not JSON"],
)
async def test_nothing_is_sent_if_an_item_cannot_be(client, corner, extra, error):
    with pytest.raises(ValueError, match=error):
        await client.apply([corner.pod("first"), corner.pod("second", metadata={"annotations": {"a": extra}})])
    after = await client.apply(manifest("Namespace", corner.name))
    assert (await client.pods(namespace=corner.name, after=after)).items == []


async def test_wait_ends_when_the_node_reports_the_end(client, corner):
    await client.apply(corner.node())
    pod = (await client.submit(corner.pod("job"))).pod
    with pytest.raises(TimeoutError, match="still Pending"):
        while True:
            with suppress(UnavailableError):  # The queue may miss so short a timeout on a busy machine.
                await client.wait(pod, timeout=0.05)
                break
    waiting = asyncio.create_task(client.wait(pod.key))
    await client.report_pod(pod, "Running")
    await client.report_pod(pod, "Failed", reason="Error", message="exit status 3")
    status = (await waiting).status
    assert (status.phase, status.reason, status.message) == ("Failed", "Error", "exit status 3")


@pytest.mark.parametrize("ending", ["deleted", "replaced"])
async def test_wait_says_when_the_pod_is_gone(client, corner, ending):
    pod = (await client.submit(corner.pod("job"))).pod
    waiting = asyncio.create_task(client.wait(pod))
    await (client.delete if ending == "deleted" else client.apply)(
        corner.pod("job", uid=corner.name if ending == "replaced" else None)
    )
    with pytest.raises(NotFoundError, match="job"):
        await waiting
