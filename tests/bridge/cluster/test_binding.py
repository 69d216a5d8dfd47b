from itertools import pairwise

from benchmarks import workloads
from benchmarks.audit import audit
from conformance.control_plane import url
from tests.bridge.cluster.faults import GUARDED
from tests.bridge.cluster.site import UNLIMITED, methods_used, ours
from tests.support.manifests import node, pod, taint

UNAVAILABLE = {"code": 503, "message": "not now"}


def test_a_mixed_workload_is_bound_with_no_rule_broken(site, kubernetes):
    work = workloads.build("mixed", nodes=60, pods=600)
    for each in work.pending:
        each["spec"]["schedulerName"] = "asched"
    stranger, giant = pod("stranger"), ours("giant", cpu="1000")
    kubernetes.create(*work.nodes, stranger, *work.pending[:300])
    untouched = kubernetes.get(stranger)
    site.bridge()
    kubernetes.create(*work.pending[300:], giant)

    unbound = "/api/v1/pods?fieldSelector=spec.nodeName%3D"
    site.wait("600 bindings", lambda: len(kubernetes.call("GET", unbound)["items"]) == 2)
    in_commit_order = site.deployment.outside.bindings()
    assert len(in_commit_order) == 600
    assert audit(work, in_commit_order) == []
    stored = {each["metadata"]["name"]: each["spec"].get("nodeName") for each in kubernetes.pods()}
    assert stored == dict(in_commit_order) | {"stranger": None, "giant": None}

    condition = site.waiting(giant, "Insufficient cpu")
    assert (condition["status"], condition["reason"]) == ("False", "Unschedulable")
    assert kubernetes.get(stranger) == untouched
    assert "stranger" not in site.held("Pod")


def test_lists_of_several_pages_are_whole_before_any_pod_is_offered(site, kubernetes):
    """The pending pod is on the first page, and the last of the pods that fill its node on the second."""
    kubernetes.create(node("a", cpu="520m", pods=600), first := ours("a-first", cpu="1m"))
    kubernetes.create(*(pod(f"filler-{index:03}", cpu="1m", node="a") for index in range(520)))
    site.bridge()
    site.waiting(first, "Insufficient cpu")
    assert site.deployment.outside.bindings() == []


def test_kubectl_describe_tells_why_a_pod_waited_and_where_it_went(site, kubernetes):
    kubernetes.create(node("small", cpu="1"))  # Nodes and pods have a watch each, and either may be the faster.
    site.bridge()
    kubernetes.create(web := ours("web", cpu="2"))
    site.event(web, "FailedScheduling")
    kubernetes.create(node("large", cpu="2"))
    site.event(web, "Scheduled")
    story = " ".join(kubernetes.kubectl("describe", "pod", "web").split())
    assert "PodScheduled True" in story
    assert "asched 0/1 nodes are available: 1 Insufficient cpu." in story
    assert "asched Successfully assigned default/web to large" in story


def test_the_scheduler_names_pick_the_pending_pods_and_every_running_pod_counts(site, kubernetes):
    running = pod("running", cpu="3", node="a", schedulerName="other")
    picked = [pod(name, cpu="1", schedulerName=name) for name in ("asched-pack", "default-scheduler")]
    kubernetes.create(node("a", cpu="3"), running, ours("unpicked"), *picked)
    two_profiles = UNLIMITED | {"profiles": []}
    site.bridge("--scheduler-name", "asched-pack", "--scheduler-name", "default-scheduler", config=two_profiles)
    for each in picked:
        site.waiting(each, "Insufficient cpu")
    kubernetes.patch(running, {"status": {"phase": "Succeeded"}}, "/status")
    assert [site.bound(each) for each in picked] == ["a", "a"]
    assert site.held("Pod") == {"asched-pack", "default-scheduler"}


def test_a_gated_pod_keeps_the_api_servers_condition_until_its_gates_go(site, kubernetes):
    kubernetes.create(node("a"), gated := ours("gated", schedulingGates=[{"name": "example.com/quota"}]))
    site.bridge()
    site.deployment.outside.event("gated")
    kubernetes.create(later := ours("later", cpu="100"))
    site.event(later, "FailedScheduling")
    assert kubernetes.condition(gated)["reason"] == "SchedulingGated"
    kubernetes.patch(gated, {"spec": {"schedulingGates": None}})
    assert site.bound(gated) == "a"


def test_a_pod_that_asched_cannot_read_says_why(site, kubernetes):
    site.bridge()
    kubernetes.create(odd := ours("odd", labels={"kueue.x-k8s.io/pod-group-name": "job"}))
    assert site.waiting(odd, "pod-group-total-count]: is required")["reason"] == "SchedulerError"


def test_a_refused_bind_releases_the_pod_and_it_is_tried_again(site, kubernetes, admission):
    admission.refusal = {"code": 403, "message": "not on my watch"}
    kubernetes.create(node("a"), web := ours("web", namespace=GUARDED))
    site.bridge()
    assert site.waiting(web, "not on my watch")["reason"] == "SchedulerError"
    assert "HTTP 403" in site.deployment.outside.event("web", "Released", GUARDED)["message"]
    assert admission.asked[0][1]["metadata"]["uid"] == kubernetes.get(web)["metadata"]["uid"]
    admission.refusal = None
    assert site.bound(web) == "a"
    assert kubernetes.condition(web)["status"] == "True"


def test_a_bind_that_outlasts_its_time_releases_the_pod(site, kubernetes, admission):
    admission.refusal = UNAVAILABLE
    site.bridge(config=UNLIMITED | {"bindTimeoutSeconds": 1})
    kubernetes.create(node("a"), web := ours("web", namespace=GUARDED))
    assert "timed out after 1 s" in site.deployment.outside.event("web", "Released", GUARDED)["message"]
    admission.refusal = None
    assert site.bound(web) == "a"


def test_a_bind_is_not_tried_again_before_retry_after(site, kubernetes, admission):
    admission.refusal = {"code": 429, "message": "slow down", "details": {"retryAfterSeconds": 2}}
    kubernetes.create(node("a"), web := ours("web", namespace=GUARDED))
    site.bridge()
    site.wait("a first attempt", lambda: admission.asked)
    admission.refusal = None
    assert site.bound(web) == "a"
    assert min(later - earlier for (earlier, _), (later, _) in pairwise(admission.asked)) >= 1.99
    assert len(site.deployment.outside.bindings(GUARDED)) == 1


def test_the_api_servers_word_wins_when_the_pod_is_already_elsewhere(site, kubernetes, relay):
    kubernetes.create(node("a", cpu="1"), node("b", cpu="1", unschedulable=True))
    bridge = site.bridge(port=relay.port)
    worker = site.deployment.active("worker")
    worker.pause()
    kubernetes.create(web := ours("web", cpu="1"))
    site.wait("asched to have the pod", lambda: "web" in site.held("Pod"))
    relay.cut()
    worker.resume()
    assert site.deployment.outside.node_of("web") == "a"
    kubernetes.call("POST", f"{url(web)}/binding", {"metadata": {"name": "web"}, "target": {"name": "b"}})
    relay.mend()
    kubernetes.create(following := ours("following", cpu="1"))
    assert site.bound(following) == "a"
    assert site.placement() == {"web": "b", "following": "a"}
    assert bridge.metric("asched_bridge_binds_total", 'result="released"') == 0


def test_a_binding_for_a_replaced_pod_does_not_bind_its_successor(site, kubernetes, admission, relay):
    admission.refusal = UNAVAILABLE
    kubernetes.create(node("a", cpu="1"), old := ours("web", cpu="1", namespace=GUARDED))
    site.bridge(port=relay.port)
    site.wait("a first attempt", lambda: admission.asked)
    relay.cut()
    admission.refusal = None
    kubernetes.remove(old)
    kubernetes.create(new := ours("web", cpu="2", namespace=GUARDED))
    stale = admission.asked[0][1]
    assert kubernetes.request("POST", f"{url(new)}/binding", stale)[0] == 409
    relay.mend()
    site.waiting(new, "Insufficient cpu")
    assert kubernetes.node_of(new) is None


def test_taint_evictions_are_left_to_kubernetes(site, kubernetes):
    kubernetes.create(only := node("a"), web := ours("web"))
    site.bridge()
    site.bound(web)
    kubernetes.patch(only, {"spec": {"taints": [taint("broken", "NoExecute")]}})
    site.wait("the taint", lambda: site.ask("nodes")[0]["spec"].get("taints"))
    kubernetes.create(later := ours("later"))
    site.event(later, "FailedScheduling")
    assert site.deployment.outside.evictions() == []
    assert "deletionTimestamp" not in kubernetes.get(web)["metadata"]


def test_a_dry_run_reports_and_writes_nothing(site, kubernetes):
    running = ours("running", cpu="1", node="a")
    pods = [running, ours("fits"), ours("urgent", cpu="1", priorityClassName="urgent")]
    kubernetes.create(node("a", cpu="1"), *pods)
    before = kubernetes.pods()
    bridge = site.bridge("--dry-run")
    [placed] = site.wait("a report", lambda: bridge.logged("Would bind"))
    waits = site.wait("a report", lambda: bridge.logged("Would leave pending"))[0]
    assert (placed["pod"], placed["node"], waits["pod"]) == ("default/fits", "a", "default/urgent")
    assert methods_used(bridge) == {"GET"}
    assert kubernetes.pods() == before
    assert site.deployment.outside.evictions() == []


def test_a_runtime_class_that_changed_after_a_pod_was_admitted_does_not_hold_it_back(site, kubernetes):
    sandbox = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "box"}, "handler": "box"}
    kubernetes.create(node("a", cpu="1"), sandbox, web := ours("web", cpu="1", runtimeClassName="box"))
    kubernetes.patch(sandbox, {"overhead": {"podFixed": {"cpu": "1"}}, "scheduling": {"nodeSelector": {"box": "yes"}}})
    site.bridge()
    assert site.bound(web) == "a"
