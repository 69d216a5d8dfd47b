"""No one message crashes a service, wedges it, or costs it its lease."""

import json
import time
from itertools import count

import anyio
import pytest

from asched.bus.formats import MARK, VERSION, encode
from asched.objects import limits
from asched.objects.pod import Failure
from asched.state.records import Bind, Fail, Loan, Proposal, WorkerHeartbeat
from asched_services.runtime.service import Service
from tests.support.manifests import container, node, pod
from tests.support.services import QUICK, SERVICES, Deployment

pytestmark = pytest.mark.server

NUMBERS = count()
FAR = 2**62
NOISE = [b"", b"{}", b"\xff" * 100, MARK, MARK + bytes([VERSION]), MARK + bytes([VERSION]) + b"\x91" * 100_000]
NEWER = MARK + bytes([VERSION + 1])
LEASE_SLACK_S = 1.6
"""What is left of a lease when it is due to be renewed."""


def report_stalls():
    """In processor time: a busy machine would cost a real lease whatever the message."""
    run = Service.run

    async def watch():
        while True:
            before = time.process_time()
            await anyio.sleep(0.1)
            if time.process_time() > before + LEASE_SLACK_S:
                print("The event loop stalled", flush=True)

    async def run_watched(self):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(watch)
            await run(self)

    Service.run = run_watched


@pytest.fixture(scope="module")
def shared(server):
    with Deployment(server, config=QUICK, storage_mb=256) as deployment:
        for service in SERVICES:
            deployment.start(service, patch=report_stalls)
        deployment.outside.send(node("a"))
        assert_it_still_schedules(deployment)
        yield deployment


@pytest.fixture
def deployment(shared):
    yield shared
    shared.print_logs()


def assert_it_still_schedules(deployment):
    name = f"good-{next(NUMBERS)}"
    deployment.outside.send(node("a", labels={"mark": name}), pod(name, nodeSelector={"mark": name}))
    assert deployment.outside.node_of(name) == "a"
    deployment.check()
    assert not any("Traceback" in process.log for process in deployment.processes)


def assert_no_harm(deployment):
    assert_it_still_schedules(deployment)
    assert not any(
        process.logged("Starting again") or "loop stalled" in process.log for process in deployment.processes
    )


def of_items(item, number):
    return b'{"kind":"List","items":[%b]}' % b",".join([item] * number)


HUGE_POD = pod("huge", nodeSelector={f"{'k' * 250}.io"[-60:] + f"/k{n}": "v" * 63 for n in range(1000)})
HUGE_POD["spec"]["containers"] = [container(f"c{n}", image=f"{n}" + "i" * 1000) for n in range(250)]
HUGE_NODE = node("huge", images={f"{n}" + "i" * 900: 1 for n in range(1000)})
REPORT = {"type": "STATUS", "object": node("a")}


@pytest.mark.parametrize(
    ("subject", "message", "cause"),
    [
        pytest.param("pods", of_items(b"0", 400_000), f"the limit is {limits.LIST_ITEMS}", id="400,000 bad pods"),
        pytest.param("nodes", of_items(b"{}", 340_000), f"the limit is {limits.LIST_ITEMS}", id="340,000 bad nodes"),
        pytest.param("pods", b"[" * (limits.MESSAGE_BYTES - 100), f"limit of {limits.NESTING} levels", id="nesting"),
        pytest.param("pods", HUGE_POD, f"the limit is {limits.OBJECT_BYTES}", id="a huge pod"),
        pytest.param("nodes", HUGE_NODE, f"the limit is {limits.OBJECT_BYTES}", id="a huge node"),
        pytest.param("pods", pod("n" * 400_000), "", id="a huge name"),
        pytest.param("pods", pod("p", labels={"\x01" * 170_000: "v"}), "", id="a huge key"),
        pytest.param("pods", pod("p", cpu="9" * 900_000), "", id="a huge number"),
        pytest.param("pods", b"\xff\x00" * 500_000, "not valid JSON", id="not text"),
        pytest.param("pods", b"", "not valid JSON", id="nothing"),
        pytest.param("reports." + "a." * 1900 + "a", REPORT, "", id="a long subject"),
        pytest.param("reports.é", REPORT, "", id="a subject that names no node"),
    ],
)
def test_an_outsized_message_gets_one_short_rejection(deployment, subject, message, cause):
    [rejection] = deployment.outside.rejections(subject, deployment.outside.store(subject, message))
    assert cause in rejection["error"]
    assert len(json.dumps(rejection)) < 16_000
    assert_no_harm(deployment)


def test_the_longest_list_of_the_slowest_bad_items_is_rejected_item_by_item(deployment):
    outside, item = deployment.outside, b'{"kind":"Pod","metadata":{"name":"a"},"spec":{"volumes":null}}'
    before = outside.state("REJECTED")["last_seq"]
    outside.store("pods", of_items(item, limits.LIST_ITEMS))
    assert_no_harm(deployment)
    assert outside.state("REJECTED")["last_seq"] == before + limits.LIST_ITEMS


def test_a_quantity_past_64_bits_leaves_its_pod_pending(deployment):
    deployment.outside.send(pod("greedy", memory="50E", cpu="1e30"))
    assert "Insufficient memory" in deployment.outside.event("greedy")["message"]
    deployment.outside.delete(pod("greedy"))
    assert_no_harm(deployment)


def inside_messages(subject):
    failure = Failure("Unschedulable", "x" * 1_040_000)
    return {
        "workers": [WorkerHeartbeat(name) for name in ("", "two words", "a..b", "w" * 5000, ">")],
        "loans": [
            Loan("t", "w", FAR, ["default/web"], []),
            Loan("t", "w", -1, ["nobody"], ["t"], worker_index=-FAR),
            Loan("t" * 1_048_500, "w", 0, [], []),
        ],
        "proposals": [
            *[Proposal("t", "w", FAR, "", [])] * 5,
            Proposal("t" * 1_048_500, "w", 0, "", []),
            Proposal("t", "w", -1, "", [(Bind("nobody", "", "nowhere"),)] * 500 + [()]),
            Proposal("t", "w", 0, "", [(Fail("nobody", "", failure),)]),
        ],
    }[subject]


@pytest.mark.parametrize("subject", ["workers", "loans", "proposals"])
def test_garbage_between_the_services_is_ignored(deployment, subject):
    worker = deployment.active("worker").logged("Active")[0]["process_name"]
    for data in [*NOISE, NEWER, *map(encode, inside_messages(subject))]:
        deployment.outside.publish(f"loans.{worker}" if subject == "loans" else subject, data)
        assert_no_harm(deployment)
    assert any(
        process.logged(f"Ignoring a message on {deployment.prefix}.{subject}") for process in deployment.running()
    )


@pytest.mark.parametrize("subject", ["heartbeats.unknown", "heartbeats." + "h" * 3900, "log.stranger"], ids=len)
def test_a_strangers_message_is_passed_over(deployment, subject):
    deployment.outside.publish(subject, b"\xff" * 1000)
    assert_no_harm(deployment)


def test_writers_go_on_behind_a_strangers_message_on_their_own_subjects(deploy):
    deployment = deploy().start_all()
    assert_no_harm(deployment)
    for writer in ("intake", "nodes", "binder"):
        deployment.outside.store(f"log.{writer}", {"stream": "X", "seq": 1})
    assert_it_still_schedules(deployment)
    assert deployment.metric("intake", "asched_inbox_records_total") <= 3, "it went on from its cursor"
    assert len(deployment.outside.bindings()) == 2
