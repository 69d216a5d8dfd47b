"""What the command line, the queries and the metrics say of queues and gangs, against real services."""

import re
import shlex

import pytest

from asched.bus.client import Client
from tests.client.test_schemas import validator
from tests.support import manifests as m
from tests.support.commands import asched, asched_json
from tests.support.fleets import share_a_fleet
from tests.support.manifests import GPU
from tests.support.services import Deployment
from tests.support.sharing import queue

pytestmark = pytest.mark.server


@pytest.fixture(scope="module")
def fleet(server):
    with Deployment(server) as deployment:
        deployment.start_all()
        deployment.outside.send(m.node("first", labels={"for": "early"}), m.pod("early", cpu="1"))
        deployment.outside.node_of("early")
        deployment.before_queues = asched_json("get", "queues", *deployment.connection_options)
        deployment.outside.delete(m.pod("early"), m.node("first"))
        share_a_fleet(deployment)
        yield deployment


def run(fleet, line, status=0):
    return asched(*shlex.split(line), *fleet.connection_options, status=status).output


def rows(text):
    return [re.split(r"\s{2,}", line.strip()) for line in text.splitlines()]


def test_the_default_queue_exists_before_any_other(fleet):
    (default,) = fleet.before_queues["items"]
    assert (default["metadata"]["name"], default["status"]["used"]) == ("default", {"cpu": "1", "pods": "1"})


def test_queues_are_listed_in_the_order_of_the_tree_with_use_share_and_pending(fleet):
    listing = asched_json("get", "queues", *fleet.connection_options)
    validator("reply-queues").validate(listing)
    status = {each["metadata"]["name"]: each["status"] for each in listing["items"]}
    assert list(status) == ["default", "research", "speech", "vision"]
    assert status["speech"] == {
        "used": {GPU: "1500m", "pods": "2"},
        "share": {GPU: "1", "pods": "3"},
        "pending": {GPU: "1", "pods": "1"},
    }
    assert status["research"]["used"][GPU] == "3500m"
    assert ["speech", "research", "1", GPU, "1.5", "1", "-", "2", "1"] in rows(run(fleet, "get queues"))
    assert "queue nowhere not found" in run(fleet, "get queue nowhere", status=1)


def test_gangs_are_listed_with_why_they_wait(fleet):
    validator("reply-gangs").validate(asched_json("get", "gangs", "-A", *fleet.connection_options))
    assert rows(run(fleet, "get podgroups -A"))[1:] == [
        ["ml", "train", "Waiting", "2", "0", "2", "0"],
        ["ml", "tune", "Running", "2", "2", "0", "0"],
    ]
    (_, waiting) = rows(run(fleet, "get gangs -n ml --pending -o wide"))
    assert waiting[6:8] == ["vision", "gpu-0, gpu-1"]
    assert waiting[8].startswith('gang "train" needs 2 pods, and 0 would fit')


def test_pods_are_chosen_by_queue_and_show_their_gang(fleet):
    assert len(rows(run(fleet, "get pods -A --queue research"))) == 1 + 7
    header, *found = rows(run(fleet, "get pods -A --queue vision -o wide"))
    columns = [header.index(each) for each in ("NAME", "QUEUE", "GANG")]
    assert [[row[index] for index in columns] for row in found] == [
        [f"{gang}-{number}", "vision", gang] for gang in ("train", "tune") for number in range(2)
    ]


def test_a_reservation_is_not_shown_as_a_nomination(fleet):
    header, row = rows(run(fleet, "get pod ml/train-0 -o wide"))
    assert row[header.index("NOMINATED")] == "<none>"
    assert row[header.index("RESERVED")] in ("gpu-0", "gpu-1")


def test_describe_shows_a_queue_and_a_gang(fleet):
    assert ["Children:", "speech"] in rows(run(fleet, "describe queue research"))
    described = rows(run(fleet, "describe podgroup ml/train"))
    assert ["Members:", "0 placed, 2 pending, 0 succeeded"] in described
    assert ["train-1", "Unschedulable", "<none>"] in described


def test_status_says_who_uses_what_and_what_waits(fleet):
    text = run(fleet, "status")
    assert ["vision", GPU, "2", "3", "2", "-", "4"] in rows(text)
    assert ["ml/train", "vision", "2"] in [row[:3] for row in rows(text)]
    assert "Room on gpu-0, gpu-1 is held for gang ml/train, which is expected to start within" in text


def test_a_live_explanation_has_the_gang_and_the_queues(fleet):
    report = asched_json("explain", "ml/train-0", *fleet.connection_options)
    assert (report["verdict"], report["gang"]["fit"], report["held"]["nodes"]) == ("Pending", 0, ["gpu-0", "gpu-1"])
    assert [(each["name"], each["share"][GPU]) for each in report["queues"]] == [("vision", "3"), ("research", "4")]


@pytest.mark.anyio
async def test_a_tenant_sees_nothing_named_that_is_another_namespaces(fleet):
    async with Client(fleet.server.url, prefix=fleet.prefix, tenant="audio") as tenant:
        queues = (await tenant.queues()).items
        assert {each.key: each.spec.namespaces for each in queues} == {
            "default": [],
            "research": ["audio"],
            "speech": ["audio"],
        }
        assert (await tenant.gangs()).items == []
        with pytest.raises(ValueError, match="namespace"):
            await tenant.gangs(namespace="ml")
        told = str(await tenant.explain(m.pod("new", cpu="64")))
        assert "held for the gang of (another namespace)" in told
        assert not re.search("train|tune|vision", told)


def test_the_metrics_agree_with_the_queries(fleet):
    process = fleet.active("queue")
    speech = f'queue="speech",resource="{GPU}"'
    fleet.wait("the metrics", lambda: process.metric("asched_waiting_gangs") == 1)
    amounts = [process.metric(f"asched_queue_{name}", speech) for name in ("used", "share", "limit", "pending")]
    assert amounts == [1.5, 1, 2, 1]
    assert process.metric("asched_queue_wait_seconds_count", 'queue="research"') == 4


def test_a_queue_and_a_group_of_any_spelling_are_deleted_by_name(fleet):
    volcano = m.manifest("PodGroup", "spare", spec={"minMember": 2}) | {"apiVersion": "scheduling.volcano.sh/v1beta1"}
    fleet.outside.send(volcano, queue("spare"))
    fleet.wait("the queue", lambda: "spare" in run(fleet, "get queues"))
    assert rows(run(fleet, "get pg"))[1][:3] == ["spare", "Idle", "2"]
    assert run(fleet, "delete podgroup spare") + run(fleet, "delete queue spare") == (
        "podgroup/spare deleted\nqueue/spare deleted\n"
    )
    assert "spare" not in run(fleet, "get queues") + run(fleet, "get pg")


def test_status_names_a_worker_that_has_died(fleet):
    worker = fleet.start("worker")

    def status():
        return fleet.outside.request(f"{fleet.prefix}.query.status")

    fleet.wait("a second worker", lambda: len(status().get("workers", ())) == 2)
    worker.kill()
    lost = fleet.wait("its silence", lambda: status().get("lostWorkers"))
    assert f"Worker {min(lost)} fell silent" in run(fleet, "status")
