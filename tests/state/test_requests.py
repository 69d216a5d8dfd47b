"""Patches, gentle cancels and evictions, which name a pod, and the fate that the fold keeps of each pod."""

import json
import random

import pytest

from asched.objects.errors import InvalidError
from asched.objects.parse import parse_message
from asched.state import fates
from asched.state.records import NODES, Liveness
from asched_services.queries.fate import fate_of
from tests.support import manifests as m
from tests.support.rig import Rig, deleted

WEB = {"app": "web"}


def cancel(name, uid=None):
    return m.manifest("Pod", name, uid=uid, metadata={"deletionTimestamp": "2025-01-01T00:00:00Z"})


def evict(name, **more):
    return {"type": "EVICT", "object": m.manifest("Pod", name, **more)}


def patch(kind, name, *, overwrite=True, **more):
    return {"type": "PATCH", "overwrite": overwrite, "object": m.manifest(kind, name, **more)}


def parsed(message):
    return parse_message(json.dumps(message).encode(), nodes=message.get("object", message)["kind"] == "Node")[0]


def fate(rig, name, uid=""):
    return fate_of(rig.state, f"default/{name}", uid, for_tenant=False)


def replicas(count, *others):
    rig = Rig(m.node("n"), *others, *(m.pod(f"web-{index}", labels=WEB) for index in range(count)))
    rig.settle()
    return rig


def evicted(rig):
    return [name for name, _, cause in rig.decisions() if cause == "Drained"]


def evict_all(rig):
    rig.send(*(evict(pod.name) for pod in list(rig.state.pods.values())))
    return evicted(rig)


# Cancels


def test_a_cancel_by_name_evicts_a_placed_pod_which_keeps_its_spec_and_its_room():
    rig = Rig(m.node("n"), m.priority_class("high", 5), m.pod("web", cpu="4", priorityClassName="high"))
    rig.settle()
    before = rig["web"]
    rig.send(cancel("web"), cancel("web"), m.pod("next", cpu="4"))
    rig.settle()
    assert rig.decisions() == [("web", "n", ""), ("web", "n", "Deleted")]
    assert (rig["web"].shape, fate(rig, "web").outcome) == (before.shape, "Terminating")
    rig.finish("web", "Failed")
    rig.settle(60)
    assert rig["next"].node == "n"


def test_a_cancel_removes_a_pod_that_holds_no_room_and_passes_over_any_other_uid_or_name():
    rig = replicas(1, m.pod("huge", cpu="99"), m.pod("kept", uid="new"))
    rig.finish("web-0")
    rig.send(cancel("web-0"), cancel("huge"), cancel("kept", uid="old"), cancel("absent"))
    assert [(pod.name, pod.terminating) for pod in rig.state.pods.values()] == [("kept", False)]
    assert fate(rig, "absent").outcome == "Unknown"


@pytest.mark.parametrize("message", [m.manifest("Pod", "web"), cancel("web") | {"spec": {"nodeName": "n"}}])
def test_only_a_pod_with_a_deletion_timestamp_and_no_spec_is_a_cancel(message):
    assert parsed(message).error.field == "spec.containers"


# Patches


def test_a_pod_patch_changes_only_the_labels_that_it_names_and_placement_sees_them():
    near = m.pod("near", affinity=m.affinity(m.pod_term({"tier": "front"})))
    rig = Rig(m.node("n"), m.priority_class("high", 5), near)
    rig.send(m.pod("web", labels=WEB | {"old": "x"}, priorityClassName="high"))
    rig.settle()
    rig.send(patch("Pod", "web", labels={"tier": "front", "old": None}))
    rig.settle(60)
    assert (rig["web"].shape.labels, rig["web"].shape.priority) == (WEB | {"tier": "front"}, 5)
    assert rig.decisions() == [("web", "n", ""), ("near", "n", "")]


def test_a_pod_patch_that_may_not_overwrite_does_nothing_and_says_so_until_the_next_update():
    rig = replicas(1)
    rig.send(patch("Pod", "web-0", labels={"new": "1", "app": "db"}, overwrite=False))
    assert (rig["web-0"].shape.labels, fate(rig, "web-0").rejection.field) == (WEB, "metadata.labels[app]")
    rig.send(patch("Pod", "web-0", labels=WEB, overwrite=False))
    assert fate(rig, "web-0").rejection is None


@pytest.mark.parametrize(
    ("given", "left"),
    [
        ({"taints": [{"key": "a", "$patch": "delete"}]}, ["node.kubernetes.io/unschedulable:NoSchedule="]),
        (
            {"taints": [{"key": "a", "effect": "NoExecute", "$patch": "delete"}], "unschedulable": False},
            ["a:NoSchedule=1"],
        ),
        (
            {"taints": [{"key": "a", "value": "2", "effect": "NoSchedule"}], "unschedulable": False},
            ["a:NoSchedule=2", "a:NoExecute=1"],
        ),
    ],
)
def test_a_node_patch_merges_taints_by_key_and_effect(given, left):
    taints = [{"key": "a", "value": "1", "effect": effect} for effect in ("NoSchedule", "NoExecute")]
    node = parsed(m.node("n", taints=[*taints, m.taint("node.kubernetes.io/unschedulable")], images={"a:1": 5}))
    patched = parsed(patch("Node", "n", spec=given)).applied_to(node)
    assert [f"{each.key}:{each.effect}={each.value}" for each in patched.taints] == left
    assert (patched.labels, patched.status) == (node.labels, node.status)


def test_a_null_beside_a_removed_label_does_not_hide_the_removal():
    message = patch("Node", "n", labels={m.HOSTNAME: None}, spec={"taints": None, "unschedulable": None})
    assert parsed(message).applied_to(parsed(m.node("n"))).labels == {}


def test_a_node_patch_needs_the_node_with_its_uid():
    node = parsed(m.manifest("Node", "n", uid="new"))
    for known in (None, node):
        with pytest.raises(InvalidError, match="no such node"):
            parsed(patch("Node", "n", uid="old")).applied_to(known)


@pytest.mark.parametrize(
    ("message", "text"),
    [
        (patch("Node", "n", status={"allocatable": {}}), "unknown field status"),
        (patch("Node", "n", metadata={"annotations": {}}), "metadata: object contains unknown field annotations"),
        (patch("Node", "n", labels={"a b": "c"}), "metadata.labels: 'a b' is not a key"),
        (patch("Node", "n", spec={"taints": [{"key": "a"}]}), "spec.taints[0].effect"),
        (patch("Node", "n", spec={"taints": [{"key": "a", "$patch": "replace"}]}), "spec.taints[0].$patch"),
        (patch("Pod", "web", spec={"priority": 5}), "unknown field spec"),
        (patch("Pod", "web", labels={"asched.io/queue": "other"}), "send the whole pod again"),
        (patch("Service", "web"), "kind: 'Service' must be one of Node, Pod"),
        ({"type": "EVICT", "object": m.manifest("Service", "web")}, "kind: 'Service' must be one of Pod"),
    ],
)
def test_what_cannot_be_patched_is_refused_by_name(message, text):
    assert text in str(parsed(message).error)


# Evictions


@pytest.mark.parametrize(
    ("budgets", "count"),
    [
        pytest.param([], 4, id="no budget"),
        pytest.param([m.budget("b", WEB, minAvailable=3)], 1, id="a minimum"),
        pytest.param([m.budget("b", WEB, minAvailable="26%")], 2, id="a percentage rounds up"),
        pytest.param([m.budget("b", WEB, maxUnavailable=3)], 3, id="a maximum"),
        pytest.param([m.budget("b", WEB, minAvailable=4, allowed=2)], 2, id="a status decides"),
        pytest.param([m.budget("b", {}, maxUnavailable=1)], 1, id="an empty selector covers the namespace"),
        pytest.param([m.budget("b", WEB, minAvailable=4, namespace="other")], 4, id="another namespace"),
        pytest.param([m.budget(name, WEB, minAvailable=1) for name in "ab"], 0, id="two budgets"),
    ],
)
def test_evictions_stop_where_the_budget_does(budgets, count):
    rig = replicas(4, *budgets)
    assert len(evict_all(rig)) == count
    assert len(evict_all(rig)) == count
    assert ("disruption budget" in str(fate(rig, "web-3").rejection)) == (count < 4)


@pytest.mark.parametrize("selector", [WEB, {}])
def test_a_budget_allows_the_next_eviction_only_once_a_replacement_runs(selector):
    rig = replicas(2, m.budget("b", selector, maxUnavailable=1))
    for name in ("web-0", "web-1"):
        rig.finish(name, "Running")
    rig.append(NODES, Liveness("n", silent=False))
    assert evict_all(rig) == ["web-0"]
    rig.send(deleted("Pod", "web-0"), evict("web-1"), m.pod("web-2", labels=WEB), evict("web-1"))
    rig.settle()
    rig.send(evict("web-1"))
    assert (rig["web-2"].node, evicted(rig)) == ("n", ["web-0"])
    rig.finish("web-2", "Running")
    rig.send(evict("web-1"))
    assert (evicted(rig), fate(rig, "web-1").rejection) == (["web-0", "web-1"], None)


@pytest.mark.parametrize(
    ("spec", "goes"),
    [
        ({"minAvailable": 1}, True),
        ({"minAvailable": 2}, False),
        ({"minAvailable": 2, "unhealthyPodEvictionPolicy": "AlwaysAllow"}, True),
    ],
)
def test_a_pod_on_a_silent_node_may_go_if_the_others_meet_the_budget(spec, goes):
    rig = replicas(1, m.budget("b", WEB, **spec), m.node("x", unschedulable=True), m.pod("lost", labels=WEB, node="x"))
    rig.append(NODES, Liveness("x", silent=True))
    rig.send(evict("web-0"), evict("lost"))
    assert evicted(rig) == ["lost"] * goes


def test_an_eviction_counts_only_for_the_binding_that_it_quotes():
    rig = replicas(1, m.pod("huge", cpu="99"))
    rig.send(evict("web-0", metadata={"annotations": {"asched.io/sequence": "9"}}), evict("huge"))
    assert (evicted(rig), rig["huge"].pending) == ([], True)


def test_a_process_that_counts_afresh_evicts_the_same_pods_as_one_that_keeps_count():
    keeping, fresh = (Rig(m.node("n"), m.budget("b", WEB, maxUnavailable="30%")) for _ in range(2))
    choose = random.Random(1).choice
    refused = set()
    for _ in range(300):
        name = f"web-{choose(range(12))}"
        messages = [evict(name), evict(name), cancel(name), deleted("Pod", name), *[m.pod(name, labels=WEB)] * 5]
        messages += [patch("Pod", name, labels={"app": "db"}), m.budget("b", choose([WEB, {}]), maxUnavailable="30%")]
        message = choose(messages)
        fresh.state._requests._disruptions._census = None
        for rig in (keeping, fresh):
            rig.send(message)
            rig.settle()
        refused |= set(keeping.state.lifecycle.fates.refusals)
    assert evicted(keeping) and refused
    assert keeping.decisions() == fresh.decisions()


# Fates


def test_the_fate_of_a_pod_outlasts_it():
    rig = replicas(2, m.pod("huge", cpu="99"), m.pod("static", node="n"), m.pod("job", uid="1"))
    rig.finish("web-1")
    assert [fate(rig, name).outcome for name in ("huge", "web-0", "static")] == ["Pending", "Bound", "Running"]
    rig.send(*(deleted("Pod", name) for name in ("web-0", "web-1", "static")), m.pod("job", uid="2"))
    found = [fate(rig, "web-0"), fate(rig, "web-1"), fate(rig, "static"), fate(rig, "job", uid="1")]
    assert [each.outcome for each in found] == ["Deleted", "Succeeded", "Deleted", "Replaced"]
    assert all(each.node == "n" and each.removed and not each.pod for each in found)
    assert (fate(rig, "job").uid, fate(rig, "job", uid="0").outcome) == ("2", "Unknown")


def test_the_oldest_fate_is_forgotten_first(monkeypatch):
    monkeypatch.setattr(fates, "REMEMBERED", 2)
    rig = replicas(3)
    rig.send(*(deleted("Pod", f"web-{index}") for index in range(3)))
    assert [fate(rig, f"web-{index}").outcome for index in range(3)] == ["Unknown", "Deleted", "Deleted"]
