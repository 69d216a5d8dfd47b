"""Processes die and freeze. `make chaos` measures how long a takeover takes."""

import os
import signal

import pytest

from asched.bus.jetstream.fence import Fence
from asched.state.records import WRITERS
from benchmarks.wire import Wire
from tests.support.log import StoredLog
from tests.support.manifests import anti_affinity, node, pod, pod_term
from tests.support.nats import Cluster, version

pytestmark = pytest.mark.server

SINGLE = (*WRITERS, "queue")


def pods(prefix, count, **more):
    return {"kind": "List", "items": [pod(f"{prefix}-{index}", **more) for index in range(count)]}


def wait_for_bindings(deployment, count):
    """Each pod has one, and the stream has no gap."""
    outside = deployment.outside
    deployment.wait(f"{count} bindings", lambda: len(outside.bindings()) >= count)
    assert len(outside.bindings()) == len(dict(outside.bindings())) == count
    sequences = [int(each["metadata"]["annotations"]["asched.io/sequence"]) for each in outside.outputs("DECISIONS")]
    assert sequences == list(range(1, count + 1))


@pytest.mark.parametrize("end", ["kill", "stop"])
def test_standbys_take_over_where_their_predecessors_were(deploy, end):
    deployment = deploy().start_all(standbys=1)
    outside = deployment.outside
    outside.send(node("a", cpu="2"), pod("first", cpu="2"), pod("waiting", cpu="2"))
    outside.event("waiting")
    for process in [deployment.active(service) for service in SINGLE]:
        getattr(process, end)()
    outside.send(node("b", cpu="2"), pod("later"))
    wait_for_bindings(deployment, 3)
    assert (outside.node_of("first"), outside.node_of("waiting")) == ("a", "b")


def test_writers_that_wake_append_nothing_and_stand_by(deploy):
    deployment = deploy().start_all(standbys=1)
    outside, log = deployment.outside, StoredLog(deployment.outside)
    outside.send(node("a", pods=1), pod("first"))
    outside.node_of("first")
    old = [deployment.active(service) for service in SINGLE]
    for process in old:
        process.pause()
    outside.send(node("b"), pods("meanwhile", 20))
    wait_for_bindings(deployment, 21)
    deployment.lengthen_leases()
    log.read()
    terms = [log.terms(writer) for writer in WRITERS]
    assert min(map(len, terms)) >= 2
    for process in old:
        process.resume()
    deployment.wait("each to stand by", lambda: all(each.logged("Starting again") and each.ready for each in old))

    outside.send(pod("later"))
    wait_for_bindings(deployment, 22)
    log.read()
    assert [log.terms(writer) for writer in WRITERS] == terms
    assert not any(each.active or each.logged("input was lost") for each in old)


def stop_between_check_and_commit():
    append = Fence.append

    async def stop_and_append(self, data, guard):
        if b"default/x" in data:
            Fence.append = append
            os.kill(os.getpid(), signal.SIGSTOP)
        return await append(self, data, guard)

    Fence.append = stop_and_append


def test_a_binder_that_wakes_between_check_and_commit_commits_nothing_and_only_repeats(deploy, server):
    deployment = deploy(patient=True)
    outside, log = deployment.outside, StoredLog(deployment.outside)
    old = deployment.start("binder", patch=stop_between_check_and_commit)
    for service in ("intake", "nodes", "queue", "worker"):
        deployment.start(service)
    deployment.wait_for_binder()
    apart = {"labels": {"app": "db"}, "affinity": anti_affinity(pod_term({"app": "db"}))}
    with Wire(server.port, f"{deployment.prefix}.bindings.>", timeout_s=60) as live:
        outside.send(node("a"), pod("x", **apart))
        deployment.wait("x to be checked for a", lambda: old.frozen)
        outside.send(pod("y", priority=1, **apart), node("b", unschedulable=True))
        deployment.wait("y to be tried", lambda: deployment.metric("worker", "scheduler_schedule_attempts_total") >= 2)
        deployment.start("binder")
        assert outside.node_of("y") == "a"
        deployment.lengthen_leases()
        old.resume()
        deployment.wait("the old binder to give way", lambda: old.logged("Starting again"))
        outside.send(node("b"))
        assert outside.node_of("x") == "b"

        stored = [data for _, _, data in outside.stored("DECISIONS")]
        for _, data in live.messages():
            assert data in stored
            if data == stored[-1]:
                break
    log.read()
    assert len(log.terms("binder")) == 2


@pytest.mark.parametrize("fault", ["kill", "pause"])
def test_a_dead_or_frozen_workers_pods_go_to_another(deploy, fault):
    deployment = deploy().start_all()
    outside = deployment.outside
    first, queue = deployment.active("worker"), deployment.active("queue")
    deployment.wait("the queue to know it", lambda: queue.metric("asched_workers"))
    getattr(first, fault)()
    outside.send(node("a"), pods("web", 10))
    deployment.wait("it to be lent pods", lambda: queue.metric("scheduler_pending_pods") == 10)
    deployment.start("worker")
    wait_for_bindings(deployment, 10)
    if fault == "pause":
        deployment.running("worker")[1].stop()
        first.resume()
        outside.send(pod("later"))
        wait_for_bindings(deployment, 11)


def test_everything_restarts_with_nats_and_nothing_is_sent_again(deploy, nats_server):
    deployment = deploy(server=nats_server).start_all()
    outside = deployment.outside
    outside.send(node("a", cpu="3"), pods("bound", 3, cpu="1"), pod("pending", cpu="1"))
    outside.event("pending")
    for process in deployment.running():
        process.kill()
    outside.send(node("b", cpu="2"), pod("unread", cpu="1"), pod("extra", cpu="3"))
    nats_server.restart()
    deployment.start_all()
    wait_for_bindings(deployment, 5)
    assert outside.node_of("pending") == outside.node_of("unread") == "b"
    assert "Insufficient cpu" in outside.event("extra")["message"]


def described(deployment, stream):
    """Once it has a leader."""

    def ask():
        answer = deployment.outside.api("INFO", stream)
        return "leader" in answer.get("cluster", {}) and answer

    return deployment.wait(f"a leader of {stream}", ask)


@pytest.mark.skipif(version() < (2, 10), reason="replicas need nats-server 2.10")
def test_three_replicas_outlast_their_leader(deploy):
    with Cluster() as cluster:
        deployment = deploy("--replicas", 3, server=cluster).start_all(standbys=1)
        outside = deployment.outside
        outside.send(node("a"), pods("before", 20))
        wait_for_bindings(deployment, 20)
        for stream in ("PODS", "NODES", "DECISIONS", "EVENTS", "REJECTED", "LEASES", "CHECKPOINTS", "LOG"):
            assert described(deployment, stream)["config"]["num_replicas"] == 3
        leader = described(deployment, "LOG")["cluster"]["leader"]
        outside.send(pods("during", 20))
        cluster.named(leader).kill()
        outside.send(pods("after", 20))
        wait_for_bindings(deployment, 60)


@pytest.mark.skipif(version() >= (2, 10), reason="this server supports replicas")
def test_replicas_are_refused_on_an_old_server(deploy):
    assert "replicas need nats-server 2.10" in deploy("--replicas", 3).start("intake").cause_of_end()
