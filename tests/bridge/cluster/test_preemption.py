import pytest

from tests.bridge.cluster.faults import GUARDED
from tests.bridge.cluster.site import ours
from tests.support.manifests import node, pod

DENIED, UNAVAILABLE = {"code": 403, "message": "not this one"}, {"code": 503, "message": "not now"}


def test_a_victim_is_marked_and_deleted_and_the_preemptor_waits_until_it_is_gone(site, kubernetes):
    kubernetes.create(node("a", cpu="2"), victim := ours("victim", cpu="2", terminationGracePeriodSeconds=77))
    site.bridge()
    site.bound(victim)
    kubernetes.create(urgent := ours("urgent", cpu="1", priorityClassName="urgent"))
    site.wait("the victim's deletion", lambda: kubernetes.deleting(victim))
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
    assert not kubernetes.deleting(other)
    assert bridge.stop() == 0
    site.bridge("--preempt-others")
    site.wait("the victim's deletion", lambda: kubernetes.deleting(other))


class Standoff:
    """A preemptor waits for a victim whose deletion is denied."""

    def __init__(self, site, admission, **bridge_options):
        self._site, self._kubernetes = site, site.kubernetes
        self.victim = ours("victim", cpu="1", node="a", namespace=GUARDED)
        self.urgent = ours("urgent", cpu="1", priorityClassName="urgent")
        admission.refusal = DENIED
        self._kubernetes.create(node("a", cpu="1"), self.victim, self.urgent)
        self.bridge = site.bridge(**bridge_options)
        site.wait("a denial", lambda: self.bridge.logged("not this one"))
        assert self._kubernetes.condition(self.victim, "DisruptionTarget")["status"] == "True"

    def assert_spared(self):
        self._site.deployment.outside.event("victim", "Spared", GUARDED)
        assert not self._kubernetes.deleting(self.victim)
        assert self._kubernetes.condition(self.victim, "DisruptionTarget") == {}


def test_a_denied_deletion_is_tried_again_while_the_preemptor_waits(site, kubernetes, admission):
    standoff = Standoff(site, admission)
    admission.refusal = None
    site.wait("the victim's deletion", lambda: kubernetes.deleting(standoff.victim))


def test_a_victim_is_spared_once_its_preemptor_is_gone_and_can_be_chosen_again(site, kubernetes, admission):
    standoff = Standoff(site, admission)
    kubernetes.remove(standoff.urgent)
    standoff.assert_spared()
    admission.refusal = None
    kubernetes.create(standoff.urgent)
    site.wait("the victim's deletion", lambda: kubernetes.deleting(standoff.victim))


@pytest.mark.parametrize("outage", ["bridge", "network"])
def test_a_victim_is_spared_if_its_preemptor_went_unseen(site, kubernetes, admission, relay, outage):
    standoff = Standoff(site, admission, port=relay.port)
    stop, start = (standoff.bridge.kill, site.bridge) if outage == "bridge" else (relay.cut, relay.mend)
    stop()
    kubernetes.remove(standoff.urgent)
    admission.refusal = None
    start()
    standoff.assert_spared()


def test_a_victim_is_spared_once_its_preemptor_has_found_other_room(site, kubernetes, admission):
    standoff = Standoff(site, admission)
    kubernetes.create(node("b", cpu="1"))
    assert site.bound(standoff.urgent) == "b"
    standoff.assert_spared()


def test_a_victim_that_was_never_bound_is_placed_again_instead_of_deleted(site, kubernetes, admission):
    admission.refusal = UNAVAILABLE
    kubernetes.create(node("a", cpu="1"), victim := ours("victim", cpu="1", namespace=GUARDED))
    site.bridge()
    site.wait("an attempt to bind it", lambda: admission.asked)
    kubernetes.create(urgent := ours("urgent", cpu="1", priorityClassName="urgent"))
    assert site.bound(urgent) == "a"
    admission.refusal = None
    site.waiting(victim, "Insufficient cpu")
    kubernetes.create(node("b", cpu="1"))
    assert site.bound(victim) == "b"
    assert kubernetes.condition(victim, "DisruptionTarget") == {}
    assert {each["kind"] for _, each in admission.asked} == {"Binding"}


def test_a_pod_that_waited_for_a_spared_victim_preempts_it_in_its_turn(site, kubernetes, admission):
    standoff = Standoff(site, admission)
    highest = ours("highest", cpu="1", priorityClassName="system-cluster-critical")
    kubernetes.create(highest)
    site.wait("the nomination", lambda: kubernetes.get(highest)["status"].get("nominatedNodeName") == "a")
    kubernetes.remove(standoff.urgent)
    admission.refusal = None
    site.wait("the victim's deletion", lambda: kubernetes.deleting(standoff.victim))
