from tests.bridge.cluster.site import ours
from tests.support.manifests import node, pod


def deleting(kubernetes, manifest):
    return "deletionTimestamp" in kubernetes.get(manifest)["metadata"]


def test_a_victim_is_marked_and_deleted_and_the_preemptor_waits_until_it_is_gone(site, kubernetes):
    kubernetes.create(node("a", cpu="2"), victim := ours("victim", cpu="2", terminationGracePeriodSeconds=77))
    site.bridge()
    site.bound(victim)
    kubernetes.create(urgent := ours("urgent", cpu="1", priorityClassName="urgent"))
    site.wait("the victim's deletion", lambda: deleting(kubernetes, victim))
    assert kubernetes.get(victim)["metadata"]["deletionGracePeriodSeconds"] == 77
    assert kubernetes.condition(victim, "DisruptionTarget")["reason"] == "PreemptionByScheduler"
    assert site.event(victim, "Preempted").endswith("on node a")
    site.wait("the nomination", lambda: kubernetes.get(urgent)["status"].get("nominatedNodeName") == "a")
    assert kubernetes.node_of(urgent) is None
    kubernetes.remove(victim)
    assert site.bound(urgent) == "a"


def test_another_schedulers_pod_is_a_victim_only_when_that_is_asked_for(site, kubernetes):
    other, urgent = pod("other", cpu="1", node="a"), ours("urgent", cpu="1", priorityClassName="urgent")
    kubernetes.create(node("a", cpu="1"), other, urgent)
    bridge = site.bridge()
    site.waiting(urgent, "No preemption victims found")
    assert not deleting(kubernetes, other)
    assert bridge.stop() == 0
    site.bridge("--preempt-others")
    site.wait("the victim's deletion", lambda: deleting(kubernetes, other))
