from functools import partial

import anyio

from asched.bus.client import Client
from asched.bus.queries import QUEUED
from asched.bus.writer import Writer
from asched_services.bridge.publishing import Publisher
from tests.bridge.cluster.faults import GUARDED
from tests.bridge.cluster.site import UNLIMITED, methods_used, ours
from tests.support.manifests import node, pod, storage_class

UNAVAILABLE = {"code": 503, "message": "not now"}
POD_LISTS = "asched_bridge_lists_total", 'kind="Pod"'


class Outage:
    """A full node, with a pod that waits for its room. While the bridge is not looking, much changes."""

    def __init__(self, site, **bridge_options):
        self._site, self._kubernetes = site, site.kubernetes
        self._waiting, self._new = ours("waiting", cpu="1"), ours("new", cpu="1")
        self._doomed = pod("leaving", cpu="2", node="a"), node("gone", cpu="0"), storage_class("gone")
        self._kubernetes.create(node("a", cpu="2"), *self._doomed, self._waiting)
        self.bridge = site.bridge(**bridge_options)
        site.waiting(self._waiting, "Insufficient cpu")
        assert site.held("StorageClass") == {"gone"}

    def change(self):
        self._kubernetes.remove(*self._doomed)
        self._kubernetes.create(self._new)

    def assert_nothing_is_lost(self):
        site = self._site
        assert [site.bound(self._waiting), site.bound(self._new)] == ["a", "a"]
        assert site.placement() == {"waiting": "a", "new": "a"}
        site.wait("the rest to go", lambda: (site.held("Node"), site.held("StorageClass")) == ({"a"}, set()))


def test_a_killed_bridge_loses_nothing(site):
    outage = Outage(site)
    outage.bridge.kill()
    outage.change()
    site.bridge()
    outage.assert_nothing_is_lost()


def test_a_broken_connection_resumes_the_watch_without_a_list(site, relay):
    outage = Outage(site, port=relay.port)
    relay.cut()
    outage.change()
    relay.mend()
    outage.assert_nothing_is_lost()
    assert outage.bridge.metric(*POD_LISTS) == 1


def test_an_expired_watch_loses_nothing(site, kubernetes, relay):
    """An API server's history begins when it starts."""
    outage = Outage(site, port=relay.port)
    relay.cut()
    outage.change()
    kubernetes.kill_api_server()
    kubernetes.start_api_server()
    relay.mend()
    outage.assert_nothing_is_lost()
    assert any("HTTP 410" in each["event"] for each in outage.bridge.logged("Lost the watch of Pod:"))
    assert outage.bridge.metric(*POD_LISTS) >= 2


def test_a_restart_of_the_api_server_in_the_midst_of_binding_loses_nothing(site, kubernetes):
    outage = Outage(site, config=UNLIMITED | {"clientConnection": {"qps": 40, "burst": 60}})
    worker = site.deployment.active("worker")
    worker.pause()
    kubernetes.create(*(backlog := [ours(f"web-{index}") for index in range(100)]))
    worker.resume()
    site.wait("a first bind", lambda: outage.bridge.metric("asched_bridge_binds_total"))
    kubernetes.kill_api_server()
    site.wait("the bridge to notice", lambda: outage.bridge.logged("Lost the watch of Pod:"))
    kubernetes.start_api_server()
    assert {site.bound(each) for each in backlog} <= {"a", "gone"}
    kubernetes.remove(*backlog)
    outage.change()
    site.wait("the deletions", lambda: site.held("Pod") == {"waiting", "new"})
    outage.assert_nothing_is_lost()


def test_a_standby_finishes_the_binds_and_preemptions_of_a_killed_bridge(site, kubernetes, admission):
    victim = ours("victim", cpu="1", node="a", namespace=GUARDED)
    urgent, web = ours("urgent", cpu="1", priorityClassName="urgent"), ours("web", namespace=GUARDED)
    kubernetes.create(node("a", cpu="1"), victim)
    active, standby = site.bridge(), site.bridge(standby=True)
    admission.refusal = UNAVAILABLE
    kubernetes.create(urgent, web)
    site.wait("both to be tried", lambda: {each["kind"] for _, each in admission.asked} == {"Binding", "DeleteOptions"})
    assert methods_used(standby) == {"GET"}
    active.kill()
    admission.refusal = None
    assert site.bound(web) == "a"
    site.wait("the victim's deletion", lambda: "deletionTimestamp" in kubernetes.get(victim)["metadata"])
    assert site.deployment.outside.bindings(GUARDED) == [("web", "a")]
    kubernetes.remove(victim)
    assert site.bound(urgent) == "a"


def hold_back_the_quicker_pod(gate):
    append = Writer.append

    async def append_late(self, records, **positions):
        while any(b"quicker" in bytes(record) for record in records) and not gate.exists():
            await anyio.sleep(0.01)
        return await append(self, records, **positions)

    Writer.append = append_late


def open_gate_once_asched_is_waited_for_or_told(gate):
    """Intake goes on when the bridge waits for it, or else only when a release has taken effect without it."""
    status, release, publish = Client.status, Client.release, Publisher.publish

    async def status_opening(self, **options):
        gate.touch()
        return await status(self, **options)

    async def release_opening(self, pod, message):
        await status(self, after=await release(self, pod, message))
        while (await self.pods(name=pod.metadata.name)).items[0].scheduled.reason == QUEUED and not gate.exists():
            await anyio.sleep(0.01)
        gate.touch()

    async def publish_arming(self):
        await publish(self)
        Client.status, Client.release = status_opening, release_opening

    Publisher.publish = publish_arming


def test_an_old_choice_is_made_again_rather_than_carried_out(site, kubernetes, tmp_path):
    gate = tmp_path / "gate"
    site.deployment.active("intake").stop()
    site.deployment.start("intake", patch=partial(hold_back_the_quicker_pod, gate))
    kubernetes.create(node("a", cpu="1"), web := ours("web", cpu="1"))
    rehearsal = site.bridge("--dry-run")
    site.wait("a report", lambda: rehearsal.logged("Would bind"))
    rehearsal.stop()
    kubernetes.create(pod("quicker", cpu="1", node="a"))
    patch = partial(open_gate_once_asched_is_waited_for_or_told, gate)
    site.bridge(config=UNLIMITED | {"bindTimeoutSeconds": 0.001}, patch=patch)
    site.waiting(web, "Insufficient cpu")
    assert site.deployment.outside.bindings() == [("web", "a")], "the rehearsal's alone"


def test_what_a_killed_bridge_left_in_the_inbox_is_corrected_too(site, kubernetes):
    kubernetes.create(node("a", cpu="1"))
    bridge, intake = site.bridge(), site.deployment.active("intake")
    site.wait("the first lists", lambda: "default" in site.held("Namespace"))
    intake.kill()
    stored = site.deployment.outside.state("PODS")["last_seq"]
    kubernetes.create(ghost := pod("ghost", cpu="1", node="a"))
    site.wait("the pod to be stored", lambda: site.deployment.outside.state("PODS")["last_seq"] > stored)
    bridge.kill()
    kubernetes.remove(ghost)
    kubernetes.create(web := ours("web", cpu="1"))
    successor = site.bridge(standby=True)
    site.wait("the lists", lambda: successor.logged("Listed the cluster"))
    site.deployment.start("intake")
    assert site.bound(web) == "a"


def test_a_restart_of_nats_loses_nothing(site, server):
    outage = Outage(site)
    server.kill()
    outage.change()
    server.start()
    outage.assert_nothing_is_lost()


def test_deletions_pass_while_asched_refuses_more_pending_pods(site, kubernetes):
    site.deployment.active("queue").stop()
    queue = site.deployment.start("queue", "--max-pending", 2)
    blocker, pods = pod("blocker", cpu="3", node="a"), [ours(f"web-{index}", cpu="1") for index in range(3)]
    kubernetes.create(node("a", cpu="3"), blocker, *pods[:2])
    bridge = site.bridge()
    site.wait("the inbox to close", lambda: queue.metric("asched_inbox_closed"))
    kubernetes.create(pods[2])
    site.wait("a refusal", lambda: bridge.logged("takes no more"))
    kubernetes.remove(blocker)
    assert [site.bound(each) for each in pods] == ["a"] * 3
