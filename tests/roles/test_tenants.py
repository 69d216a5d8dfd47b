"""The tenants `red` and `blue`, in the shipped role."""

import json
from contextlib import aclosing

import anyio
import pytest

from asched.bus.client import FullError, RefusedError, UnavailableError
from asched.bus.jetstream.errors import ApiError
from tests.roles.test_roles import CREATE, NEITHER_MAY_PUBLISH, first, until
from tests.support import manifests as m
from tests.support.commands import asched, saved
from tests.support.jetstream import api
from tests.support.outside import deleted
from tests.support.services import PATIENCE_S

pytestmark = [pytest.mark.anyio, pytest.mark.server]

RED = "tenant-red"


@pytest.fixture
async def red(roles):
    async with roles.tenant("red") as client:
        yield client


@pytest.fixture
async def operator(roles):
    """With a node, on which `blue` has a pod. It removes all pods afterwards."""
    async with roles.client("services") as client, roles.tenant("blue") as blue:
        await client.apply([m.node("a", cpu="4"), m.priority_class("high", 100)])
        assert (await blue.submit(m.pod("secret", cpu="2", host_port=80))).node == "a"
        yield client
        pods = (await client.pods()).items
        await client.delete([m.pod(each.metadata.name, namespace=each.metadata.namespace) for each in pods])


async def ask(roles, topic, query):
    async with roles.connect(RED) as connection:
        subject = f"asched.query.tenant.red.{topic}"
        return json.loads(await connection.request(subject, json.dumps(query).encode(), timeout_s=PATIENCE_S))


async def test_a_tenant_sends_lists_explains_follows_and_deletes_in_its_namespace(red, operator):
    assert (await red.submit(m.pod("web", cpu="1"))).pod.key == "red/web"
    assert (await red.submit(m.pod("huge", namespace="red", cpu="99"))).status == "pending"
    assert not (await red.apply(m.budget("web", {"app": "web"}, minAvailable=1), confirm=True)).rejections
    assert [each.key for each in (await red.pods()).items] == ["red/web", "red/huge"]
    assert [each.key for each in (await red.pods(node="a")).items] == ["red/web"]
    assert [each.key for each in (await red.objects("Pod")).items] == ["red/web", "red/huge"]
    assert [each.key for each in (await red.objects("PodDisruptionBudget")).items] == ["red/web"]
    assert (await red.explain("web"))["node"] == "a"
    assert (await red.explain(m.pod("new")))["pod"] == "red/new"
    assert (await first(red.events())).involved_object.name == "huge"
    receipt = await red.delete([m.pod("web"), m.pod("huge"), m.pod("secret")])
    assert [each.key for each in (await operator.pods(after=receipt)).items] == ["blue/secret"]


GENTLY = {"deletionTimestamp": "2030-01-01T00:00:00Z"}
FORBIDDEN = [
    ("metadata.namespace", m.pod("mine", namespace="blue")),
    ("metadata.namespace", m.pod("mine", namespace="default")),
    ("metadata.namespace", m.budget("mine", {"a": "b"}, namespace="blue")),
    ("metadata.namespace", deleted(m.pod("secret", namespace="blue"))),
    ("metadata.namespace", m.pod("secret", namespace="blue", metadata=GENTLY)),
    ("metadata.namespace", m.manifest("Pod", "secret", namespace="blue", metadata=GENTLY)),
    ("metadata.namespace", {"type": "EVICT", "object": m.manifest("Pod", "secret", namespace="blue")}),
    (
        "metadata.namespace",
        {"type": "PATCH", "object": m.manifest("Pod", "secret", namespace="blue", labels={"a": "b"})},
    ),
    ("kind", {"type": "PATCH", "object": m.manifest("Node", "a", spec={"unschedulable": True})}),
    ("kind", m.node("b")),
    ("kind", m.priority_class("mine", 1000)),
    ("kind", m.manifest("Namespace", "red")),
    ("kind", m.volume("mine")),
    ("kind", m.capacity("mine", storage_class="local", size="1Gi", labels={})),
    ("kind", deleted(m.priority_class("high", 100))),
    ("kind", deleted(m.node("a"))),
    ("spec.nodeName", m.pod("mine", node="a")),
    ("spec.priority", m.pod("mine", priority=0)),
    ("spec.priorityClassName", m.pod("mine", priorityClassName="system-node-critical")),
    ("status.nominatedNodeName", m.pod("mine", status={"nominatedNodeName": "a"})),
    (
        "metadata.annotations[asched.io/preemptible]",
        m.pod("mine", metadata={"annotations": {"asched.io/preemptible": "false"}}),
    ),
]


async def test_each_forbidden_input_is_rejected_by_its_field_and_changes_nothing(red, operator):
    before = (await operator.pods()).items
    receipt = await red.apply([item for _, item in FORBIDDEN], confirm=True)
    assert {at: each.field for at, each in receipt.rejections.items()} == dict(
        enumerate(field for field, _ in FORBIDDEN)
    )
    assert (await operator.pods()).items == before
    assert (await operator.fate("blue/secret")).rejection is None
    assert (await red.fate("mine")).outcome == "Rejected"
    assert [each.name for each in (await operator.nodes()).items] == ["a"]
    assert [each.key for each in (await operator.objects("PriorityClass")).items] == ["high"]
    assert (await red.submit(m.pod("mine", namespace="blue"))).field == "metadata.namespace"


async def test_a_tenant_reads_only_its_own_rejections_and_a_producer_reads_each_once(roles, red):
    async with roles.tenant("blue") as blue, roles.client("producer") as producer:
        await blue.submit(m.pod("start", cpu="much"))
        start = await first(producer.rejections(), lambda each: each.object.name == "start")
        await producer.submit(m.pod("theirs", namespace="red", cpu="much"))
        await red.submit(m.pod("ours", cpu="much"))
        with anyio.fail_after(PATIENCE_S):
            async with aclosing(producer.rejections(after=start.position)) as rejections:
                assert [(await anext(rejections)).object.name for _ in range(2)] == ["theirs", "ours"]
    own = await first(red.rejections(after=start.position - 1))
    assert (own.subject, own.object.namespace, own.object.name) == ("asched.tenants.red", "red", "ours")


async def test_an_explanation_names_no_pod_of_another_namespace(red, operator):
    await red.submit(m.pod("small", cpu="1"))
    urgent = m.pod("urgent", namespace="red", cpu="4", host_port=80, priorityClassName="high")
    assert "blue/secret" in json.dumps(await operator.explain(urgent))
    report = await red.explain(urgent)
    assert "secret" not in json.dumps(report)
    assert {each["pod"] for each in report["preemption"]["victims"]} == {"red/small", "(another namespace)"}


async def test_a_victim_does_not_learn_the_name_of_a_preemptor_from_another_namespace(roles, red, operator):
    await red.submit(m.pod("victim", cpu="2"))
    async with roles.tenant("blue") as blue:
        await blue.submit(m.pod("boss", uid="boss", cpu="4", priorityClassName="high"))
    event = await first(red.events(), lambda each: each.reason == "Preempted")
    [victim] = (await red.pods()).items
    assert victim.evicted
    assert "boss" not in f"{event} {victim} {await red.fate(victim.key)}"


async def test_a_uid_that_one_tenant_has_ended_is_free_for_another(roles, red, operator):
    await red.apply([m.pod("job", uid="1"), deleted(m.pod("job"))])
    async with roles.tenant("blue") as blue:
        assert (await blue.submit(m.pod("job", uid="1"))).status == "bound"
    assert (await red.submit(m.pod("job", uid="1"))).status == "rejected"


async def test_a_tenant_cannot_claim_the_inbox(roles, operator):
    async with roles.connect(RED) as connection:
        await connection.store("asched.tenants.red", json.dumps(m.pod("web")).encode(), headers={"Asched-Owner": "red"})
    assert (await operator.submit(m.pod("web"))).status == "bound"
    assert not (await operator.status()).owner


@pytest.mark.parametrize(
    ("topic", "query"),
    [
        ("pods", {"namespace": "blue"}),
        ("objects", {"kind": "PriorityClass"}),
        ("objects", {"kind": "Node"}),
        ("fate", {"pod": "blue/secret"}),
        ("explain", {"pod": "blue/secret"}),
        ("explain", {"pod": m.pod("secret", namespace="blue")}),
    ],
)
async def test_a_query_that_leaves_the_namespace_is_a_bad_request(roles, topic, query):
    assert (await ask(roles, topic, query))["reason"] == "BadRequest"


async def test_a_tenant_cannot_continue_the_listing_of_another(roles, operator):
    await operator.submit(m.pod("web"))
    async with roles.connect("services") as services:
        page = json.loads(await services.request("asched.query.pods", b'{"limit": 1}', timeout_s=PATIENCE_S))
    assert (await ask(roles, "pods", {"continue": page["metadata"]["continue"]}))["reason"] == "Expired"


async def test_each_publish_outside_the_role_is_refused(roles):
    subjects = [
        *NEITHER_MAY_PUBLISH,
        *(f"asched.{each}" for each in ("pods", "tenants.blue", "side-door.red", "rejected.red", "events.red")),
        *(f"asched.query.{each}" for each in ("pods", "nodes", "status", "explain", "node.a", "tenant.blue.pods")),
        *(f"asched.{each}" for each in ("workloads.apply", "workloads.list", "output.edge-1", "commands.edge-1")),
        "$JS.API.STREAM.INFO.ASCHED_DECISIONS",
        f"{CREATE}.ASCHED_DECISIONS.c.asched.bindings.a",
        *(f"{CREATE}.ASCHED_EVENTS.c{each}" for each in ("", ".asched.events.blue", ".asched.events.*")),
        *(f"{CREATE}.ASCHED_REJECTED.c{each}" for each in ("", ".asched.rejected", ".asched.rejected.blue")),
    ]
    for subject in subjects:
        async with roles.connect(RED) as connection:
            await connection.publish(subject, b"")
            with pytest.raises(RefusedError, match="permissions do not allow"):
                await connection.flush()


@pytest.mark.parametrize("subject", [">", "asched.events.blue", "asched.rejected", "asched.tenants.*"])
async def test_a_subscription_outside_the_inbox_is_refused(roles, subject):
    async with roles.connect(RED) as connection:
        with pytest.raises(RefusedError, match="permissions do not allow"):
            await connection.subscribe(subject, print)


@pytest.mark.parametrize(
    "config", [{}, {"filter_subject": "asched.events.blue"}, {"filter_subjects": ["asched.events.*"]}]
)
async def test_a_tenant_cannot_widen_its_consumers_filter(roles, config):
    body = {"stream_name": "ASCHED_EVENTS", "config": {"name": "wide", "ack_policy": "none"} | config}
    async with roles.connect(RED) as connection:
        with pytest.raises(ApiError):
            await api(connection, "CONSUMER.CREATE.ASCHED_EVENTS.wide.asched.events.red", body)


async def test_the_client_says_what_a_tenant_may_not_do(red):
    for call in (red.nodes, red.status, red.leaders, red.decisions, lambda: red.events(namespace="blue")):
        with pytest.raises(RefusedError, match="a tenant may not"):
            await call()


async def test_while_too_many_pods_are_pending_a_tenant_can_only_delete_its_own(roles, red, operator):
    crowd = [m.pod(f"crowd-{index}", cpu="1000") for index in range(25)]
    await red.apply(crowd)
    async with roles.connect(RED) as raw:

        async def is_refused():
            try:
                await raw.store("asched.tenants.red", json.dumps(crowd[0]).encode())
            except (FullError, UnavailableError) as error:
                return isinstance(error, FullError)

        await until(is_refused)
    receipt = await red.delete([m.pod("secret", namespace="blue"), *crowd], confirm=True)
    assert {at: each.subject for at, each in receipt.rejections.items()} == {0: "asched.tenants.red"}
    assert (await red.submit(m.pod("web"))).status == "bound"
    assert [each.key for each in (await operator.pods()).items] == ["blue/secret", "red/web"]


def test_the_command_line_works_in_the_role(roles, tmp_path):
    env = roles.login(RED) | {"ASCHED_NATS": roles.deployment.server.url, "ASCHED_TENANT": "red"}
    env["ASCHED_TIMEOUT"] = str(PATIENCE_S)
    file = saved(tmp_path / "pod.yaml", m.pod("big", cpu="99"))
    assert "red/big   pending" in asched("apply", "-f", file, "--wait", env=env).stdout
    assert asched("get", "pods", "-o", "name", env=env).stdout == "pod/big\n"
    assert "red/big is pending" in asched("explain", "big", env=env).stdout
    asched("label", "pod", "big", "a=b", env=env)
    asched("wait", "pods", "-l", "a=b", "--for=condition=PodScheduled=False", env=env)
    assert "a=b" in asched("describe", "pod", "big", env=env).stdout
    assert "FailedScheduling" in asched("get", "events", env=env).stdout
    assert "not the tenant's namespace" in asched("get", "pods", "-n", "blue", env=env, status=2).stderr
    assert "a tenant may not" in asched("get", "nodes", env=env, status=1).stderr
    assert "red/big   deleted" in asched("delete", "-f", file, "--wait", env=env).stdout
