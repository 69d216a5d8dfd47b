"""Kubernetes binds one pod at a time, and a gang must still start whole or not at all."""

import json
import signal

import pytest

from asched_services.bridge import gang_start
from tests.bridge.cluster.faults import GUARDED
from tests.bridge.cluster.site import ours
from tests.support.manifests import node
from tests.support.sharing import gang, member

DENIED, UNAVAILABLE = {"code": 403, "message": "not this one"}, {"code": 503, "message": "not now"}
INCOMPLETE = "asched.io/GangIncomplete"
MEMBER = {"cpu": "1", "schedulerName": "asched", "namespace": GUARDED}


def give_up_soon():
    gang_start.GATHER_S = 0.2
    gang_start.MEND_S = 0.5


def never_give_up():
    gang_start.MEND_S = 600


def refusing(name, status, *, rehearsals=False):
    """The bindings of one pod."""

    def refusal(request):
        is_binding = request["name"] == name and request["operation"] == "CREATE"
        return status if is_binding and (rehearsals or not request["dryRun"]) else None

    return refusal


def told(kubernetes, pod):
    return json.loads(kubernetes.get(pod)["metadata"]["annotations"]["asched.io/gang"])


def releases(bridge, name):
    return len(bridge.logged(f"Releasing pod {GUARDED}/{name}"))


@pytest.fixture
def members(kubernetes, admission):
    """Of a gang of three, for which there is room."""
    group, *pods = gang("job", 3, **MEMBER)
    kubernetes.create(node("a", cpu="3"), group, *pods)
    return pods


def test_a_gang_binds_whole_and_its_ranks_and_finished_members_outlast_a_lost_log(open_site, kubernetes, admission):
    site = open_site()
    group, *pods = gang("job", 3, **MEMBER)
    kubernetes.create(node("a", cpu="1"), node("b", cpu="1"), group, *pods)
    bridge = site.bridge()
    site.waiting(pods[0], 'gang "job" needs 3 pods, and 2 would fit')
    assert admission.asked == []
    kubernetes.create(node("c", cpu="1"))
    nodes = [site.bound(each) for each in pods]
    expected = [{"name": "job", "rank": rank, "size": 3, "leader": nodes[0]} for rank in range(3)]
    assert [told(kubernetes, each) for each in pods] == expected

    assert bridge.stop() == 0
    kubernetes.patch(pods[2], {"status": {"phase": "Succeeded"}}, "/status")
    kubernetes.remove(pods[1])
    kubernetes.create(replacement := member("job", "late", **MEMBER))
    site = open_site()
    site.bridge()
    site.bound(replacement)
    assert told(kubernetes, replacement) == expected[1]


def test_no_member_is_bound_while_admission_refuses_one(site, kubernetes, admission, members):
    admission.refusal = refusing("job-2", DENIED, rehearsals=True)
    bridge = site.bridge(patch=give_up_soon)
    site.waiting(members[0], f"pod {GUARDED}/job-2 could not be bound to a")
    site.wait("a second attempt", lambda: releases(bridge, "job-2") > 1)
    assert [kubernetes.node_of(each) for each in members] == [None] * 3
    admission.refusal = None
    assert [site.bound(each) for each in members] == ["a"] * 3


def test_the_bound_members_are_deleted_if_the_last_cannot_follow(site, kubernetes, admission, members):
    admission.refusal = refusing("job-2", DENIED)
    site.bridge(patch=give_up_soon)
    for each in members[:2]:
        site.wait("its deletion", lambda each=each: kubernetes.deleting(each))
        assert kubernetes.condition(each, "DisruptionTarget")["reason"] == "GangStartFailed"
        assert "not this one" in site.event(each, "GangStartFailed")
    site.wait("the last to hold no room", lambda: not site.placement()["job-2"])
    assert not kubernetes.deleting(members[2])

    admission.refusal = None
    kubernetes.remove(*members[:2])
    kubernetes.create(*members[:2])
    assert [site.bound(each) for each in members] == ["a"] * 3
    assert sorted(told(kubernetes, each)["rank"] for each in members) == [0, 1, 2]


@pytest.mark.parametrize("is_replaced", [True, False])
def test_a_member_that_is_deleted_halfway_is_waited_for_even_by_the_next_bridge(
    site, kubernetes, admission, members, is_replaced
):
    admission.refusal = refusing("job-2", UNAVAILABLE)
    bridge = site.bridge(patch=never_give_up)
    assert [site.bound(each) for each in members[:2]] == ["a", "a"]
    kubernetes.remove(members[2])
    marks = lambda: [kubernetes.condition(each, INCOMPLETE).get("message") for each in members[:2]]  # noqa: E731
    site.wait("the marks", lambda: all(marks()))
    assert "job-2 was deleted before it was bound" in marks()[0]
    assert bridge.stop() == 0
    site.bridge(patch=never_give_up if is_replaced else give_up_soon)
    if is_replaced:
        kubernetes.create(replacement := member("job", 3, **MEMBER))
        site.bound(replacement)
        assert marks() == [None, None]
    site.wait("the outcome", lambda: [kubernetes.deleting(each) for each in members[:2]] == [not is_replaced] * 2)


@pytest.mark.parametrize("refusal", [None, DENIED], ids=["finished", "undone"])
def test_a_start_whose_bridge_was_killed_between_two_binds_is_taken_over(site, kubernetes, admission, members, refusal):
    admission.refusal = refusing("job-2", UNAVAILABLE)
    bridge = site.bridge()
    assert [site.bound(each) for each in members[:2]] == ["a", "a"]
    bridge.stop(
        signal.SIGTERM if refusal else signal.SIGKILL
    )  # Both leave it halfway, but a kill costs a lease's time.
    admission.refusal = refusing("job-2", refusal)
    site.bridge(patch=give_up_soon)
    if refusal is None:
        assert site.bound(members[2]) == "a"
    site.wait("the outcome", lambda: [kubernetes.deleting(each) for each in members[:2]] == [bool(refusal)] * 2)


def test_a_gang_that_started_is_left_running_when_its_replacements_fail(site, kubernetes, admission, members):
    bridge = site.bridge(patch=give_up_soon)
    assert [site.bound(each) for each in members] == ["a"] * 3
    admission.refusal = refusing("job-2", DENIED)
    kubernetes.remove(*members[1:])
    site.wait("asched to miss them", lambda: site.held("Pod") == {"job-0"})
    kubernetes.create(*members[1:])
    site.bound(members[1])
    site.wait("a release", lambda: releases(bridge, "job-2"))
    for each in members[:2]:
        assert (kubernetes.deleting(each), kubernetes.condition(each, INCOMPLETE)) == (False, {})


def test_a_victim_gang_goes_whole_on_every_node_even_after_its_preemptor_is_bound(site, kubernetes, admission):
    group, *victims = gang("job", 2, **MEMBER)
    kubernetes.create(node("a", cpu="1"), node("b", cpu="1"), group, *victims)
    site.bridge()
    nodes = [site.bound(each) for each in victims]
    admission.refusal = lambda request: DENIED if request["name"] == "job-1" else None
    on_first = {"kubernetes.io/hostname": nodes[0]}
    kubernetes.create(urgent := ours("urgent", cpu="1", priorityClassName="urgent", nodeSelector=on_first))
    site.wait("the first deletion", lambda: kubernetes.deleting(victims[0]))
    site.wait("the mark on the other node", lambda: kubernetes.condition(victims[1], "DisruptionTarget"))
    kubernetes.remove(victims[0])
    assert site.bound(urgent) == nodes[0]
    admission.refusal = None
    site.wait("the second deletion", lambda: kubernetes.deleting(victims[1]))
