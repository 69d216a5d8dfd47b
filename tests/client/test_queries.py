"""The answering side, as any NATS client sees it."""

import asyncio

import anyio
import pytest

from asched.bus.client import NotFoundError
from asched.objects.errors import InvalidError
from asched.objects.selectors import matches
from asched_services.queries import server
from asched_services.queries.continuations import LIFETIME_S, Continuations
from asched_services.queries.selectors import parse_selector
from asched_services.queries.server import QueryError
from tests.support.manifests import GPU, service

LABELS = {"app": "web", "example.com/tier": "2", "empty": ""}


@pytest.fixture
def ask(deployment):
    def ask(topic, request=b""):
        subject = f"{deployment.prefix}.query.{topic}"
        return deployment.wait("an answer", lambda: deployment.outside.request(subject, request))

    return ask


def names(page):
    return [item["metadata"]["name"] for item in page["items"]]


@pytest.mark.parametrize(
    ("selector", "selected"),
    [
        ("", True),
        ("app=web", True),
        ("app == db", False),
        ("app!=db,absent!=x", True),
        ("app in (db, web),example.com/tier", True),
        ("app notin (db,web)", False),
        (" !absent , empty= ", True),
        ("!app", False),
        ("example.com/tier>1,example.com/tier<3", True),
        ("example.com/tier>2", False),
    ],
)
def test_selectors_mean_what_they_do_to_kubectl(selector, selected):
    assert matches(parse_selector(selector), LABELS) == selected


@pytest.mark.parametrize("selector", ["a=b,", ",", "a in b", "a in (b", "a=b=c", "!a=b", "a>x", "a b", "*=x", "a=é"])
def test_a_bad_selector_is_refused(selector):
    with pytest.raises(InvalidError, match=r"^labels: "):
        parse_selector(selector)


def test_unused_continuations_are_dropped_for_room_or_in_time():
    continuations = Continuations(10)
    used, unused = continuations.put("s", "used", 4, now=0), continuations.put("s", "unused", 4, now=1)
    continuations.find("s", f"{used}.0", now=2)
    newest = continuations.put("s", "newest", 4, now=3)
    assert continuations.find("s", f"{used}.7", now=4) == (used, "used", 7)
    continuations.tidy(now=3.5 + LIFETIME_S)
    assert continuations.find("s", f"{used}.0", now=4 + LIFETIME_S)[1] == "used"
    for gone in (unused, newest):
        with pytest.raises(QueryError, match="expired"):
            continuations.find("s", f"{gone}.0", now=4 + LIFETIME_S)


@pytest.mark.anyio
async def test_a_request_that_waits_too_long_for_its_turn_is_refused(monkeypatch):
    lock = anyio.Lock()

    async def another():
        async with server.turn(lock):
            return "answered"

    async with server.turn(lock):
        with monkeypatch.context() as patch, pytest.raises(QueryError, match="too many queries"):
            patch.setattr(server, "_TURN_S", 0.01)
            await asyncio.create_task(another())
    assert await another() == "answered"


@pytest.mark.server
class TestOnAServer:
    @pytest.mark.parametrize(("topic", "kind"), [("pods", "List"), ("nodes", "List"), ("status", "Summary")])
    def test_an_empty_request_is_answered(self, ask, topic, kind):
        assert ask(topic)["kind"] == kind

    @pytest.mark.parametrize(
        ("topic", "request_", "code", "message"),
        [
            ("pods", b"{", 400, "not valid JSON"),
            ("pods", b"[]", 400, "expected object"),
            ("pods", b'{"name": "\xff"}', 400, "not valid JSON"),
            ("pods", {"limit": 0}, 400, "limit: "),
            ("pods", {"phase": "Asleep"}, 400, "phase: "),
            ("pods", {"until": "Finished"}, 400, "until: needs a name"),
            ("pods", {"continue": "x"}, 400, "continue: "),
            ("pods", {"continue": "abc.5"}, 410, "expired"),
            ("pods", {"after": {"pods": 10**9}, "waitSeconds": 0}, 504, "the intake service has read up to"),
            ("nodes", {"after": {"nodes": 10**9}, "waitSeconds": 0}, 504, "the nodes service has read up to"),
            ("node.a", {"node": "b"}, 400, "not the node in the subject"),
            ("objects", {"kind": "Secret"}, 400, "kind: "),
            ("objects", {"kind": "Pod", "labels": "app"}, 400, "labels: "),
            ("explain", b"", 400, "pod: is required"),
            ("explain", {"pod": "nobody"}, 404, "'default/nobody' not found"),
            ("explain", {"pod": {"kind": "Node"}}, 400, "kind: "),
            ("explain", {"pod": {"metadata": {"name": "a"}}}, 400, "spec.containers: "),
        ],
    )
    def test_a_bad_request_gets_a_status(self, ask, topic, request_, code, message):
        reply = ask(topic, request_)
        assert (reply["apiVersion"], reply["kind"], reply["status"], reply["code"]) == ("v1", "Status", "Failure", code)
        assert message in reply["message"]

    def test_pages_show_one_moment_whatever_happens_between_them(self, ask, deployment, corner):
        outside, topic = deployment.outside, f"node.a.{corner.name}"
        outside.send(corner.node(), *(corner.pod(name) for name in "abc"))
        for name in "abc":
            outside.node_of(name, corner.name)
        first = ask(topic, {"limit": 2, "after": {"pods": outside.store("pods", corner.pod("c"))}})
        outside.delete(corner.pod("a"), corner.pod("c"))
        outside.send(corner.pod("d"))
        outside.node_of("d", corner.name)
        rest = {"continue": first["metadata"]["continue"]}
        second = ask(topic, rest)
        assert (sorted(names(first) + names(second)), first["metadata"]["remainingItemCount"]) == (list("abc"), 1)
        assert second == ask(topic, rest)
        assert "continue" not in second["metadata"]
        later = outside.outputs("DECISIONS")[second["metadata"]["sequence"] :]
        assert [(each["kind"], each["metadata"]["name"]) for each in later] == [
            ("Eviction", "a"),
            ("Eviction", "c"),
            ("Binding", "d"),
        ]
        assert ask("node.other", rest)["reason"] == "Expired"
        deployment.wait("the node's new pods", lambda: names(ask(topic)) == ["b", "d"])

    @pytest.mark.anyio
    async def test_a_listing_larger_than_a_message_arrives_whole(self, client, corner):
        payload = {"annotations": {"asched.io/payload": "\x01" * 16_000}}  # JSON makes six bytes of each.
        after = await client.apply(corner.pod(f"p{n}", node=corner.name, metadata=payload) for n in range(30))
        pods = (await client.pods(namespace=corner.name, after=after)).items
        assert [(pod.metadata.name, len(pod.payload)) for pod in pods] == [(f"p{n}", 16_000) for n in range(30)]
        some = await client.pods(namespace=corner.name, offset=3, limit=12)
        assert (some.items, some.metadata.remaining_item_count) == (pods[3:15], 15)

    @pytest.mark.anyio
    async def test_pods_are_filtered_summed_and_explained(self, client, corner):
        name = f"a.{corner.name}"
        await client.apply(corner.node(resources={GPU: 2}))
        web = await client.submit(corner.pod("web", cpu="500m", resources={GPU: 1}, labels={"app": "web"}))
        await client.submit(corner.pod("gated", schedulingGates=[{"name": corner.name}]))
        done = await client.submit(corner.pod("done", cpu="1"))
        assert (await client.nodes(name=name)).items[0].status.requested == {"cpu": "1500m", GPU: "1"}
        after = await client.report_pod(done.pod, "Succeeded")
        for filters, expected in [
            ({}, ["web", "gated", "done"]),
            ({"labels": "!app"}, ["gated", "done"]),
            ({"reason": "Gated"}, ["gated"]),
            ({"search": "/do"}, ["done"]),
            ({"offset": 1, "limit": 1}, ["gated"]),
            ({"offset": 9}, []),
            ({"pending": True}, ["gated"]),
            ({"phase": "Pending", "pending": False}, ["web"]),
            ({"node": name, "phase": "Succeeded"}, ["done"]),
            ({"node": "other", "name": "web"}, []),
        ]:
            listing = await client.pods(namespace=corner.name, after=after, **filters)
            assert [pod.metadata.name for pod in listing.items] == expected
        [node] = (await client.nodes(labels=corner.selector)).items
        assert (node.ready, node.status.pod_count, node.status.requested) == (True, 1, {"cpu": "500m", GPU: "1"})
        status = await client.status()
        [group] = [group for group in status.pending if group.pods == [f"{corner.name}/gated"]]
        assert (group.reason, group.count, status.reasons["Gated"]) == ("Gated", 1, status.queues["gated"])

        assert (await client.explain(web.pod.key))["verdict"] == "Bound"
        report = await client.explain(corner.pod("new", cpu="3"))
        assert (report["verdict"], report["node"]) == ("Fits", name)
        with pytest.raises(NotFoundError):
            await client.explain(f"{corner.name}/new")

    @pytest.mark.anyio
    async def test_objects_of_any_kind_are_listed_by_name_and_uid(self, client, corner):
        front = service("front", {"app": "web"}, namespace=corner.name)
        front["metadata"]["uid"] = corner.name
        listing = await client.objects("Service", after=await client.apply(front))
        assert (f"{corner.name}/front", corner.name) in [(each.key, each.metadata.uid) for each in listing.items]
        listing = await client.objects("Service", after=await client.delete(front))
        assert f"{corner.name}/front" not in [each.key for each in listing.items]
