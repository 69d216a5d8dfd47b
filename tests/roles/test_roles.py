import json
from contextlib import aclosing

import anyio
import pytest

from asched import Client
from asched.bus.client import FullError, RefusedError, UnavailableError
from asched.bus.jetstream.errors import ApiError
from asched.bus.jetstream.reader import Reader
from asched.bus.jetstream.streams import info
from tests.examples.programs import EXAMPLES, environment, example_agent, run
from tests.support.jetstream import api
from tests.support.manifests import HOSTNAME, node, pod
from tests.support.nats import Server
from tests.support.services import PATIENCE_S

pytestmark = [pytest.mark.anyio, pytest.mark.server]

NODE, OTHER = "edge-1", "far.edge-1"
CREATE = "$JS.API.CONSUMER.CREATE"


async def first(items, wanted=lambda _: True):
    with anyio.fail_after(PATIENCE_S):
        async with aclosing(items):
            return await anext(item async for item in items if wanted(item))


async def until(condition):
    with anyio.fail_after(PATIENCE_S):
        while not await condition():
            await anyio.sleep(0.02)


async def place(roles, name, where):
    async with roles.client(where) as agent, roles.client("producer") as producer:
        await agent.report_node(node(where))
        outcome = await producer.submit(pod(name, nodeSelector={HOSTNAME: where}))
        await first(producer.bindings(), lambda binding: binding.metadata.name == name)
    assert outcome.node == where
    return outcome.pod


# What is allowed


async def test_a_producer_submits_queries_and_reads_outcomes(roles):
    placed = await place(roles, "web", NODE)
    async with roles.client("producer") as producer:
        assert (await producer.submit(pod("huge", cpu="1000"))).status == "pending"
        assert (await producer.submit(pod("wrong", cpu="much"))).status == "rejected"
        assert (await first(producer.rejections(), lambda each: each.object.name == "wrong")).field.endswith("cpu]")
        assert [each.node for each in (await producer.pods(name="web")).items] == [NODE]
        assert NODE in [each.name for each in (await producer.nodes()).items]
        assert (await producer.status()).pods.pending == 1

        async def each_has_a_leader():
            return all((await producer.leaders()).values())

        await until(each_has_a_leader)
        assert "Insufficient cpu" in json.dumps(await producer.explain("default/huge"))
        event = await first(producer.events(namespace="default"), lambda each: each.involved_object.name == "huge")
        assert event.reason == "FailedScheduling"
        await producer.delete([pod("web"), pod("huge")], confirm=True)
        assert (await first(producer.evictions(node=NODE, after=placed.sequence))).metadata.name == "web"


@pytest.mark.parametrize("name", [NODE, OTHER])
async def test_a_node_catches_up_reports_and_follows_only_its_own_decisions(roles, name):
    mine, stranger = f"mine.{name}", NODE if name == OTHER else OTHER
    await place(roles, mine, name)
    await place(roles, f"before.{name}", stranger)
    async with roles.client(name) as agent:
        listing = await agent.pods(node=name)
        assert {each.node for each in listing.items} == {name}
        [found] = [each for each in listing.items if each.metadata.name == mine]
        await place(roles, f"after.{name}", stranger)
        await agent.release(found, "not now")
        again = await first(agent.decisions(node=name, after=listing.sequence))
        assert (again.metadata.name, again.node) == (mine, name)
        receipt = await agent.report_pod(again, "Succeeded")
        assert (await agent.pods(node=name, name=mine, after=receipt)).items[0].finished


async def test_a_node_gets_copies_of_only_its_own_decisions(roles):
    copies = []
    async with roles.connect(NODE) as agent, roles.connect(OTHER) as other:
        await agent.subscribe(f"asched.copies.to.{NODE}", copies.append)
        await other.request(f"asched.copies.ask.{OTHER}", b"", timeout_s=PATIENCE_S)
        await agent.request(f"asched.copies.ask.{NODE}", b"", timeout_s=PATIENCE_S)
        await place(roles, "copied-for-another", OTHER)
        await place(roles, "copied", NODE)
        await agent.flush()
    assert [json.loads(each.data)["metadata"]["name"] for each in copies if each.data] == ["copied"]


async def test_a_heartbeat_reaches_the_services(roles):
    heard = anyio.Event()
    async with roles.connect("services") as services, roles.client(NODE) as agent:
        await services.subscribe(f"asched.heartbeats.{NODE}", lambda _: heard.set())
        await agent.heartbeat(NODE)
        with anyio.fail_after(PATIENCE_S):
            await heard.wait()


def test_the_example_agent_and_submitter_work_in_their_roles(roles, tmp_path):
    with example_agent(roles.deployment, tmp_path / "log", NODE, "--cpu", "64", **roles.login(NODE)):
        command = ["--cpu", "50", "--", "sh", "-c", 'test -z "$ASCHED_PASSWORD"']
        result = run(EXAMPLES / "submit.py", *command, env=environment(roles.deployment, **roles.login("producer")))
        assert f"Succeeded on {NODE}" in result.stdout
        assert "Violation" not in (tmp_path / "log").read_text() + result.stderr


async def test_a_producer_can_still_delete_while_too_many_pods_are_pending(roles):
    crowd = [pod(f"crowd-{index}", cpu="1000") for index in range(25)]
    async with roles.client("producer") as producer, roles.connect("producer") as raw:
        await producer.apply(crowd)

        async def is_refused():
            try:
                await raw.store("asched.pods", json.dumps(crowd[0]).encode())
            except (FullError, UnavailableError) as error:
                return isinstance(error, FullError)

        async def is_open():
            return (await producer.status()).accepting

        await until(is_refused)
        receipt = await producer.delete(crowd)
        assert (await producer.status(after=receipt)).pods.pending == 0
        await until(is_open)


# What is not


NEITHER_MAY_PUBLISH = [
    "asched.nodes",
    "asched.side-door",
    "asched.log.binder",
    "asched.journal.controller",
    f"asched.commands.{OTHER}",
    f"{CREATE}.ASCHED_JOURNAL.c",
    "$JS.API.STREAM.MSG.GET.ASCHED_JOURNAL",
    "asched.proposals",
    "asched.workers",
    "asched.loans.worker",
    "asched.rejected",
    "asched.events.default",
    f"asched.bindings.{NODE}",
    f"asched.evictions.{NODE}",
    f"asched.reports.{OTHER}",
    f"asched.heartbeats.{OTHER}",
    f"asched.copies.to.{NODE}",
    "$KV.ASCHED_LEASES.binder",
    "$O.ASCHED_CHECKPOINTS.M.x",
    "$JS.API.STREAM.CREATE.MINE",
    "$JS.API.STREAM.UPDATE.ASCHED_DECISIONS",
    "$JS.API.STREAM.PURGE.ASCHED_DECISIONS",
    "$JS.API.STREAM.DELETE.ASCHED_DECISIONS",
    "$JS.API.STREAM.MSG.DELETE.ASCHED_DECISIONS",
    "$JS.API.STREAM.MSG.GET.ASCHED_DECISIONS",
    "$JS.API.STREAM.MSG.GET.ASCHED_PODS",
    "$JS.API.DIRECT.GET.OBJ_ASCHED_CHECKPOINTS",
    "$JS.API.CONSUMER.NAMES.ASCHED_DECISIONS",
    "$JS.API.CONSUMER.MSG.NEXT.ASCHED_LOG.c",
    f"{CREATE}.ASCHED_LOG.c",
    f"{CREATE}.ASCHED_PODS.c",
    f"{CREATE}.ASCHED_NODES.c",
]
MAY_NOT_PUBLISH = {
    "producer": [
        *NEITHER_MAY_PUBLISH,
        f"asched.reports.{NODE}",
        f"asched.heartbeats.{NODE}",
        f"asched.commands.{NODE}",
    ],
    NODE: [
        *NEITHER_MAY_PUBLISH,
        "asched.pods",
        *(f"asched.workloads.{topic}" for topic in ("apply", "delete", "list", "tasks")),
        f"asched.output.{OTHER}",
        f"asched.copies.ask.{OTHER}",
        *(f"asched.query.{topic}" for topic in ("pods", "nodes", "status", "explain", f"node.{OTHER}")),
        f"{CREATE}.ASCHED_DECISIONS",
        f"{CREATE}.ASCHED_DECISIONS.c",
        f"{CREATE}.ASCHED_DECISIONS.c.asched.bindings.*",
        f"{CREATE}.ASCHED_DECISIONS.c.asched.bindings.>",
        f"{CREATE}.ASCHED_DECISIONS.c.asched.*.{OTHER}",
        f"{CREATE}.ASCHED_EVENTS.c",
        f"{CREATE}.ASCHED_REJECTED.c",
        "$JS.API.CONSUMER.DURABLE.CREATE.ASCHED_DECISIONS.c",
    ],
}


@pytest.mark.parametrize(("user", "subject"), [(user, each) for user, all_ in MAY_NOT_PUBLISH.items() for each in all_])
async def test_a_publish_outside_the_role_is_refused(roles, user, subject):
    async with roles.connect(user) as connection:
        await connection.publish(subject, b"")
        with pytest.raises(RefusedError, match="permissions do not allow"):
            await connection.flush()


@pytest.mark.parametrize("user", ["producer", NODE])
@pytest.mark.parametrize(
    "subject",
    [
        ">",
        "asched.pods",
        "asched.log.*",
        f"asched.bindings.{OTHER}",
        f"asched.output.{OTHER}",
        "asched.commands.>",
        "$JS.>",
    ],
)
async def test_a_subscription_outside_the_inbox_is_refused(roles, user, subject):
    async with roles.connect(user) as connection:
        with pytest.raises(RefusedError, match="permissions do not allow"):
            await connection.subscribe(subject, print)


@pytest.mark.parametrize("name", [OTHER, "*", ">"])
async def test_a_node_cannot_subscribe_to_the_copies_of_another(roles, name):
    async with roles.connect(NODE) as connection:
        with pytest.raises(RefusedError, match="permissions do not allow"):
            await connection.subscribe(f"asched.copies.to.{name}", print)


@pytest.mark.parametrize(
    ("user", "call"),
    [
        pytest.param("producer", lambda client: client.apply(node("mine")), id="a producer adds a node"),
        pytest.param(NODE, lambda client: client.apply(pod("mine")), id="a node submits"),
        pytest.param(NODE, lambda client: client.report_node(node(OTHER)), id="a node reports as another"),
        pytest.param(NODE, lambda client: client.heartbeat(OTHER), id="a node heartbeats as another"),
        pytest.param(NODE, lambda client: client.pods(), id="a node lists all pods"),
        pytest.param(NODE, lambda client: first(client.decisions()), id="a node follows all decisions"),
        pytest.param(NODE, lambda client: first(client.decisions(node=OTHER)), id="a node follows another"),
    ],
)
async def test_the_client_names_a_refusal(roles, user, call):
    async with roles.client(user) as client:
        with pytest.raises(RefusedError, match="permissions do not allow"):
            await call(client)


@pytest.mark.parametrize("login", [{}, {"user": "services", "password": "wrong"}, {"user": "services"}])
async def test_nobody_gets_in_without_a_password(roles, login):
    with pytest.raises(RefusedError):
        async with Client(roles.deployment.server.url, **login):
            pass


def test_the_server_does_not_start_while_a_password_is_unset(roles, monkeypatch):
    monkeypatch.delenv("PRODUCER_PASSWORD")
    with pytest.raises(RuntimeError, match="PRODUCER_PASSWORD"), Server(roles.config):
        pass


# Nor in a roundabout way


async def test_a_node_cannot_name_another_in_its_query(roles):
    async with roles.connect(NODE) as connection:
        query = json.dumps({"node": OTHER}).encode()
        answer = await connection.request(f"asched.query.node.{NODE}", query, timeout_s=PATIENCE_S)
    assert json.loads(answer)["reason"] == "BadRequest"


@pytest.mark.parametrize(
    ("token", "config"),
    [
        ("bindings", {}),
        ("bindings", {"filter_subject": f"asched.bindings.{OTHER}"}),
        ("bindings", {"filter_subjects": [f"asched.bindings.{OTHER}"]}),
        (">", {"filter_subject": f"asched.>.{NODE}"}),
    ],
)
async def test_a_node_cannot_widen_its_consumers_filter(roles, token, config):
    body = {"stream_name": "ASCHED_DECISIONS", "config": {"name": "wide", "ack_policy": "none"} | config}
    async with roles.connect(NODE) as connection:
        with pytest.raises((ApiError, RefusedError, UnavailableError)):
            await api(connection, f"CONSUMER.CREATE.ASCHED_DECISIONS.wide.asched.{token}.{NODE}", body, timeout_s=0.5)
    async with roles.connect("services") as services:
        assert "wide" not in (await api(services, "CONSUMER.NAMES.ASCHED_DECISIONS"))["consumers"]


@pytest.mark.parametrize("user", ["producer", NODE])
async def test_nobody_sees_the_replies_of_another(roles, user):
    overheard = []
    async with roles.connect(user) as connection:
        await connection.subscribe("_INBOX.>", overheard.append)
        async with roles.client(OTHER) as other, roles.client("services") as operator:
            await other.pods(node=OTHER)
            await operator.pods()
        await connection.flush()
        assert overheard == []
        await connection.request(f"asched.query.node.{NODE}", b"{}", timeout_s=PATIENCE_S)
        await connection.flush()
        assert len(overheard) == 1


@pytest.mark.parametrize(
    ("user", "subject", "body", "confined"),
    [
        ("producer", "asched.pods", {"kind": "List", "items": []}, True),
        ("producer", "asched.query.pods", {}, True),
        ("producer", "$JS.API.STREAM.INFO.ASCHED_EVENTS", {}, True),
        (NODE, f"asched.reports.{NODE}", {"type": "STATUS", "object": node(NODE)}, True),
        (NODE, f"asched.query.node.{NODE}", {}, True),
        (NODE, f"asched.copies.ask.{NODE}", {}, True),
        (NODE, "$JS.API.STREAM.INFO.ASCHED_DECISIONS", {}, True),
        pytest.param("services", "asched.query.pods", {}, False, id="within one account it would arrive"),
    ],
)
async def test_a_reply_subject_does_not_lead_into_the_services_account(roles, user, subject, body, confined):
    arrived, data = [], json.dumps(body).encode()
    async with roles.connect("services") as services, roles.connect(user) as connection:
        await services.subscribe("asched.canary", arrived.append)
        await connection.publish(subject, data, reply="asched.canary")
        for _ in range(3):  # Later requests, so that the first has had its answer.
            await connection.request(subject, data, timeout_s=PATIENCE_S)
        await services.flush()
    assert (arrived == []) == confined


@pytest.mark.parametrize(
    ("user", "stream", "subject", "target"),
    [
        (NODE, "ASCHED_DECISIONS", f"asched.bindings.{NODE}", "asched.log.binder"),
        (NODE, "ASCHED_DECISIONS", f"asched.bindings.{NODE}", f"asched.heartbeats.{OTHER}"),
        (NODE, "ASCHED_DECISIONS", f"asched.bindings.{NODE}", "$JS.API.STREAM.PURGE.ASCHED_LOG"),
        ("producer", "ASCHED_DECISIONS", f"asched.bindings.{NODE}", "asched.events.default"),
        ("producer", "ASCHED_REJECTED", "asched.rejected", f"asched.bindings.{NODE}"),
    ],
)
async def test_a_push_consumer_delivers_nothing_to_log_decisions_or_the_api(roles, user, stream, subject, target):
    await place(roles, "pushed", NODE)
    async with roles.client("producer") as producer:
        await producer.submit(pod("wrong", cpu="much"))
    state = await push(roles, user, stream, subject, target)
    assert state["num_pending"] > 0
    assert state["delivered"]["consumer_seq"] == 0
    assert not state.get("push_bound")


@pytest.mark.parametrize("target", ["pods", "nodes", "rejected", "proposals", "workers", "query.pods"])
async def test_what_a_push_consumer_can_deliver_does_no_harm(roles, target):
    await place(roles, f"echoed.{target}", NODE)
    group = {"deliver_group": "asched"} if target.startswith("query") else {}
    state = await push(roles, NODE, "ASCHED_DECISIONS", f"asched.bindings.{NODE}", f"asched.{target}", **group)
    assert state["push_bound"]
    await place(roles, f"still-works.{target}", NODE)
    async with roles.connect("services") as services:
        last = (await info(services, "ASCHED_DECISIONS")).last
        async with Reader(services, "ASCHED_DECISIONS", last - 1) as reader:
            [message] = await reader.read()
    assert json.loads(message.data)["metadata"]["annotations"]["asched.io/sequence"] == str(last)


async def push(roles, user, stream, subject, target, **more):
    """Makes a consumer that pushes to `target`, and returns its state once it has delivered what it can."""
    config = {"name": "push", "ack_policy": "none", "filter_subject": subject, "deliver_subject": target} | more
    async with roles.connect(user) as connection, roles.connect("services") as services:
        await api(connection, f"CONSUMER.CREATE.{stream}.push.{subject}", {"stream_name": stream, "config": config})
        describe = f"CONSUMER.INFO.{stream}.push"
        with anyio.fail_after(PATIENCE_S):
            while (state := await api(services, describe)).get("push_bound") and state["num_pending"]:
                await anyio.sleep(0.02)
        await api(connection, f"CONSUMER.DELETE.{stream}.push")
    return state
