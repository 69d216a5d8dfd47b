"""Nodes that fall silent, and nodes that only seem to."""

import threading
from contextlib import closing, contextmanager

import pytest

from asched.state.records import Evict, Liveness
from tests.support.log import StoredLog
from tests.support.manifests import node, pod
from tests.support.outside import Outside

pytestmark = pytest.mark.server

GRACE_S, LOST_AFTER_S = 1.5, 1
OPTIONS = ("--heartbeat-grace", GRACE_S, "--node-lost-after", LOST_AFTER_S)
UNREACHABLE = "node.kubernetes.io/unreachable"


@contextmanager
def beating(deployment, *names):
    """Sends heartbeats for the names in the set that it gives."""
    alive, stop = set(names), threading.Event()

    def beat():
        with closing(Outside(deployment.server, deployment.prefix, deployment.wait)) as agent:
            while not stop.wait(0.05):
                for name in alive.copy():
                    agent.publish(f"heartbeats.{name}")

    thread = threading.Thread(target=beat)
    thread.start()
    try:
        log = StoredLog(deployment.outside)
        deployment.wait("each to be heard", lambda: {each.node for each in log.records(Liveness)} >= alive)
        yield alive
    finally:
        stop.set()
        thread.join()


def place(outside, name, on, **more):
    outside.send(node(on), pod(name, nodeSelector={"kubernetes.io/hostname": on}, **more))
    outside.node_of(name)


def tolerating(seconds):
    return [{"key": UNREACHABLE, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds}]


def time_of(log, wanted):
    return next(entry.time for _, entry in log.read() for record in entry.records if wanted(record))


def test_a_silent_node_is_tainted_and_loses_its_pods_in_their_own_time(deploy):
    deployment = deploy(*OPTIONS).start_all()
    outside, log = deployment.outside, StoredLog(deployment.outside)
    place(outside, "plain", "silent")
    place(outside, "hasty", "silent", tolerations=tolerating(0))
    place(outside, "patient", "silent", tolerations=tolerating(2))
    place(outside, "staying", "silent", tolerations=tolerating(3600))
    place(outside, "unwatched", "mute")
    with beating(deployment, "silent"):
        pass
    outside.event("patient", "NodeLost")
    deployment.wait("the evictions, which have a stream of their own", lambda: len(outside.evictions()) >= 3)
    assert sorted(outside.evictions()) == [("hasty", "NodeLost"), ("patient", "NodeLost"), ("plain", "NodeLost")]
    tainted_at = time_of(log, lambda record: record == Liveness("silent", silent=True))
    for key, seconds in [("default/plain", LOST_AFTER_S), ("default/patient", 2)]:
        assert (
            time_of(log, lambda record, key=key: isinstance(record, Evict) and record.key == key)
            >= tainted_at + seconds
        )
    assert deployment.metric("nodes", "asched_silent_nodes") == 1

    outside.send(pod("new", nodeSelector={"kubernetes.io/hostname": "silent"}))
    assert "untolerated taint" in outside.event("new")["message"]
    with beating(deployment, "silent"):
        assert outside.node_of("new") == "silent"


@pytest.mark.parametrize("outage", ["nodes", "NATS"])
def test_an_outage_longer_than_the_grace_time_loses_only_the_node_that_stopped(deploy, nats_server, outage):
    deployment = deploy(*OPTIONS, server=nats_server).start_all()
    outside = deployment.outside
    place(outside, "survivor", "sending", tolerations=tolerating(0))
    place(outside, "casualty", "stopped", tolerations=tolerating(0))
    with beating(deployment, "sending", "stopped") as alive:
        nodes = deployment.active("nodes")
        if outage == "nodes":
            nodes.kill()  # Its lease outlasts the grace time.
            deployment.start("nodes")
        else:
            nats_server.freeze()
            deployment.wait("the link to be given up", lambda: nodes.logged("Reconnecting"))
            nats_server.restart()
        alive.remove("stopped")
        outside.event("casualty", "NodeLost")
        assert deployment.wait("the eviction", outside.evictions) == [("casualty", "NodeLost")]
        assert Liveness("sending", silent=True) not in StoredLog(outside).records(Liveness)
