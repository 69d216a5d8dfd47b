"""From a plain NATS message to a binding."""

import os
import signal

import pytest

from asched.commit.worker import Worker
from asched.objects.node import Node
from tests.support.log import StoredLog
from tests.support.manifests import MB, configuration, node, pod, profile, taint
from tests.support.outside import deleted

pytestmark = pytest.mark.server

REMEDIES = [
    pytest.param([node("a", cpu="1")], "1 Insufficient cpu", node("b"), "b", id="a node joins"),
    pytest.param([node("a", taints=[taint("repair")])], "untolerated taint", node("a"), "a", id="a taint goes"),
    pytest.param(
        [node("a"), pod("old", cpu="3", node="a")],
        "1 Insufficient cpu",
        deleted(pod("old")),
        "a",
        id="a pod is deleted",
    ),
]


def report(manifest):
    return {"type": "STATUS", "object": manifest}


def test_a_plain_publish_comes_out_as_a_binding(outside):
    outside.send(node("edge.example.com"))
    outside.publish("pods", pod("web", uid="u1", metadata={"annotations": {"asched.io/payload": "run me"}}))
    assert outside.node_of("web") == "edge.example.com"
    [(_, subject, _)] = outside.stored("DECISIONS")
    assert subject.endswith(".bindings.edge.example.com")
    annotations = {"asched.io/sequence": "1", "asched.io/payload": "run me"}
    [binding] = outside.outputs("DECISIONS")
    assert binding["metadata"] == {"namespace": "default", "name": "web", "uid": "u1", "annotations": annotations}


def test_a_new_image_in_a_nodes_status_draws_the_next_pod_that_uses_it(outside):
    outside.send(*map(node, "abcd"))
    for name in "cadb":
        outside.store(f"reports.{name}", report(node(name, images={f"model:{name}": 900 * MB})))
        outside.send(pod(f"uses-{name}", image=f"model:{name}"))
        assert outside.node_of(f"uses-{name}") == name


def test_a_pod_waits_for_the_nodes_that_were_stored_before_it(deployment, outside):
    deployment.active("nodes").stop()
    outside.send(node("a"), pod("web"))
    deployment.wait("the queue to hold it", lambda: deployment.metric("queue", "scheduler_pending_pods"))
    deployment.start("nodes")
    assert outside.node_of("web") == "a"
    assert outside.events("web", "FailedScheduling") == []


@pytest.mark.parametrize(("cluster", "reason", "remedy", "chosen"), REMEDIES)
def test_a_pod_that_fits_nowhere_is_told_why_and_binds_at_its_next_attempt(
    deployment, outside, cluster, reason, remedy, chosen
):
    outside.send(*cluster, pod("web", cpu="2"))
    assert reason in outside.event("web")["message"]
    outside.send(remedy)
    assert outside.node_of("web") == chosen
    assert deployment.metric("worker", "scheduler_schedule_attempts_total") == 2


def stop_after_the_first_attempt():
    propose = Worker.propose

    def propose_and_stop(self, *arguments):
        Worker.propose = propose
        proposal = propose(self, *arguments)
        os.kill(os.getpid(), signal.SIGSTOP)
        return proposal

    Worker.propose = propose_and_stop


@pytest.mark.parametrize(("cluster", "reason", "remedy", "chosen"), REMEDIES)
def test_a_change_that_arrives_during_the_attempt_is_not_missed(deploy, cluster, reason, remedy, chosen):
    deployment = deploy(patient=True).start_all(workers=0)
    deployment.wait_for_binder()
    outside, queue = deployment.outside, deployment.active("queue")
    outside.send(*cluster, pod("web", cpu="2"))
    worker = deployment.start("worker", patch=stop_after_the_first_attempt)
    deployment.wait("the attempt", lambda: worker.frozen)
    before = outside.state("LOG")["last_seq"]
    outside.send(remedy)
    deployment.wait("the queue to see the change", lambda: queue.metric("asched_log_position") > before)
    worker.resume()
    assert outside.node_of("web") == chosen
    assert reason in outside.event("web")["message"]


def test_a_node_status_that_changes_nothing_appends_no_record_and_requeues_nothing(deployment, outside):
    small, log = node("a", cpu="1", images={"app:1": MB}), StoredLog(outside)
    outside.send(small, pod("big", cpu="2"))
    queue, unschedulable = deployment.active("queue"), ("scheduler_pending_pods", 'queue="unschedulable"')
    deployment.wait("the pod to be set aside", lambda: queue.metric(*unschedulable))

    small["status"]["conditions"] = [{"type": "Ready", "status": "True", "lastHeartbeatTime": "2030-01-01T00:00:00Z"}]
    outside.send(small)
    last = outside.store("reports.a", report(small))
    position = deployment.wait(
        "LOG to cover both",
        lambda: next((at for at, entry in log.read() if (entry.writer, entry.cursor) == ("nodes", last)), None),
    )
    deployment.wait("the queue to read that", lambda: queue.metric("asched_log_position") >= position)

    assert [type(record) for _, entry in log.read() if entry.writer == "nodes" for record in entry.records] == [Node]
    assert queue.metric(*unschedulable) == 1
    assert deployment.metric("worker", "scheduler_schedule_attempts_total") == 1


def test_a_bad_message_is_rejected_with_its_field_and_the_good_one_behind_it_binds(deployment, outside):
    outside.send(node("a"))
    secret = pod("bad", uid="u1", cpu="lots")
    secret["spec"]["containers"][0]["env"] = [{"name": "KEY", "value": "hunter2"}]
    alone, broken = outside.store("pods", secret), outside.store("pods", b"{nonsense")
    listed = outside.store("pods", {"kind": "List", "items": [pod("first"), node("misplaced"), pod("last")]})
    bad_node = outside.store("nodes", node("UPPER"))

    [rejection] = outside.rejections("pods", alone)
    assert rejection["object"] == {"kind": "Pod", "namespace": "default", "name": "bad", "uid": "u1"}
    assert rejection["field"] == "spec.containers[0].resources.requests[cpu]"
    assert "lots" in rejection["error"]
    assert "not valid JSON" in outside.rejections("pods", broken)[0]["error"]
    assert [(each["index"], each["field"]) for each in outside.rejections("pods", listed)] == [(1, "kind")]
    assert outside.rejections("nodes", bad_node)[0]["field"] == "metadata.name"
    assert outside.node_of("first") == outside.node_of("last") == "a"
    assert deployment.metric("intake", "asched_inbox_rejected_total") == 3
    assert not any(b"hunter2" in data for stream in ("LOG", "REJECTED") for _, _, data in outside.stored(stream))


def test_preemption_evicts_and_keeps_the_room_for_the_nominated_pod(deployment, outside):
    outside.send(node("a"), pod("low", cpu="3", priority=1))
    outside.node_of("low")
    outside.send(pod("high", cpu="4", priority=100))
    assert outside.event("high")["metadata"]["annotations"]["asched.io/nominated-node"] == "a"
    assert "default/high" in outside.event("low", "Preempted")["message"]

    outside.send(pod("intruder", cpu="1", priority=1))
    assert "Insufficient cpu" in outside.event("intruder")["message"]
    assert outside.bindings() == [("low", "a")], "the victim holds its room until it ends"
    outside.store("reports.a", report(pod("low", status={"phase": "Failed"})))

    outside.node_of("high")
    assert outside.bindings() == [("low", "a"), ("high", "a")]
    assert outside.evictions() == [("low", "Preempted")]
    assert deployment.metric("binder", "scheduler_preemption_attempts_total") == 1


def test_a_worker_with_another_configuration_is_reported_and_breaks_no_rule(deploy):
    deployment = deploy().start_all(workers=0)
    deployment.start("worker", config=configuration(profile(multiPoint={"disabled": [{"name": "TaintToleration"}]})))
    deployment.outside.send(node("a", taints=[taint("repair")]), pod("web"))
    assert "another configuration" in deployment.outside.event("web")["message"]
    binder = deployment.active("binder")
    [record] = binder.logged("another configuration")
    assert record["level"] == "error"
    assert record["ours"] != record["theirs"]
    assert binder.metric("asched_configuration_mismatches_total") >= 1
    assert deployment.outside.bindings() == []
