"""A gang starts whole or not at all, in each of its four spellings."""

import json
from collections import Counter

import pytest
from msgspec.structs import replace

from asched import Scheduler
from asched.bus.messages import binding_annotations
from asched.state.records import BINDER, Bind, Sweep
from asched.state.state import State
from tests.support import manifests as m
from tests.support.rig import Rig, deleted
from tests.support.sharing import PREFERRED_TOPOLOGY, REQUIRED_TOPOLOGY, gang, group, member

INDEX = "batch.kubernetes.io/job-completion-index"


def nodes(count, cpu="1", **fields):
    return [m.node(f"n{number}", cpu=cpu, **fields) for number in range(count)]


def bound(rig):
    return sorted(pod.name for pod in rig.state.pods.values() if pod.placed and not pod.terminating)


def told(rig, name):
    return json.loads(binding_annotations(rig[name], rig[name].binding)["asched.io/gang"])


def pod_group(api_version, **spec):
    return [m.manifest("PodGroup", "job", spec=spec) | {"apiVersion": api_version}]


def kubernetes(version, **spec):
    return pod_group(f"scheduling.k8s.io/{version}", schedulingPolicy={"gang": {"minCount": 3}}, **spec)


JOINS_KUBERNETES = {"schedulingGroup": {"podGroupName": "job"}}
JOINS_VOLCANO = {"metadata": {"annotations": {"scheduling.k8s.io/group-name": "job"}}}
JOINS_KUEUE = {
    "labels": {"kueue.x-k8s.io/pod-group-name": "job"},
    "metadata": {"annotations": {"kueue.x-k8s.io/pod-group-total-count": "3"}},
}
SPELLINGS = {
    "Coscheduling": ([group("job", 3)], {"labels": {"scheduling.x-k8s.io/pod-group": "job"}}),
    "Kubernetes v1alpha2": (kubernetes("v1alpha2"), JOINS_KUBERNETES),
    "Kubernetes v1beta1": (kubernetes("v1beta1"), JOINS_KUBERNETES),
    "Volcano": (pod_group("scheduling.volcano.sh/v1beta1", minMember=3), JOINS_VOLCANO),
    "Kueue": ([], JOINS_KUEUE),
}


@pytest.mark.parametrize(("groups", "joins"), SPELLINGS.values(), ids=SPELLINGS)
def test_a_gang_holds_nothing_until_all_fit_and_is_then_bound_in_a_row(groups, joins):
    rig = Rig(*nodes(2), *groups, *(m.pod(f"job-{number}", cpu="1", **joins) for number in range(3)))
    rig.settle()
    assert bound(rig) == []
    assert {rig[f"job-{number}"].failure.message.partition(" preemption")[0] for number in range(3)} == {
        'gang "job" needs 3 pods, and 2 would fit. Next is job-2: 0/2 nodes are available: 2 Insufficient cpu.'
    }
    rig.send(m.node("new", cpu="1"))
    rig.settle()
    assert [rig[f"job-{number}"].binding for number in range(3)] == [1, 2, 3]
    leader = rig["job-0"].node
    assert told(rig, "job-2") == {"name": "job", "rank": 2, "size": 3, "leader": leader}


def test_members_wait_for_their_group_and_for_each_other():
    rig = Rig(*nodes(3), member("job", 0))
    rig.settle()
    assert (rig["job-0"].failure.reason, rig["job-0"].failure.message) == ("MissingObject", 'podgroup "job" not found')
    rig.send(group("job", 2))
    rig.settle()
    assert rig["job-0"].failure.message == 'gang "job" needs 2 pods, and only 1 is known'
    rig.send(member("job", 1))
    rig.settle()
    assert bound(rig) == ["job-0", "job-1"]


@pytest.mark.parametrize(
    ("groups", "joins", "field"),
    [
        (pod_group("scheduling.volcano.sh/v1beta1", minMember=3, subGroupPolicy=[{}]), JOINS_VOLCANO, "subGroupPolicy"),
        (kubernetes("v1beta1", resourceClaims=[{}]), JOINS_KUBERNETES, "resourceClaims"),
        (kubernetes("v1beta1", priorityClassName="high"), JOINS_KUBERNETES, "priorityClassName"),
        ([], {"workloadRef": {"name": "job", "podGroup": "workers"}}, "workloadRef"),
    ],
)
def test_a_field_that_is_not_honoured_is_named(groups, joins, field):
    rig = Rig(*nodes(3), *groups, *(m.pod(f"job-{number}", **joins) for number in range(3)))
    rig.settle()
    assert all(pod.failure.reason == "Unsupported" and field in pod.failure.message for pod in rig.state.pods.values())


def test_members_above_the_minimum_bind_singly_as_they_fit():
    rig = Rig(*nodes(3), *gang("job", 5, minimum=2, cpu="1"))
    rig.settle()
    assert bound(rig) == ["job-0", "job-1", "job-2"]
    rig.send(m.node("new", cpu="1"))
    rig.settle()
    assert told(rig, "job-3")["rank"] == 3


@pytest.mark.parametrize("is_swept", [False, True])
def test_members_that_have_succeeded_count(is_swept):
    rig = Rig(*nodes(4), *gang("job", 5, minimum=4, cpu="1"))
    rig.settle()
    rig.send(*(m.node(f"n{number}", cpu="1", unschedulable=True) for number in range(4)))
    for number in range(4):
        rig.finish(f"job-{number}")
    if is_swept:
        rig.append(BINDER, Sweep(1, 0))
        assert "job-0" not in rig
    restored = State()
    restored.restore(rig.state.head(), rig.state.objects(), ())
    assert restored.catalog.gangs.short(rig["job-4"]) is None
    rig.send(m.node("new", cpu="1"))
    rig.settle()
    assert bound(rig) == ["job-4"]


def test_members_may_differ_and_have_rules_about_each_other():
    near_server = m.affinity(m.pod_term({"role": "server"}))
    members = [member("job", 0, cpu="1", affinity=near_server), member("job", 1, cpu="3", labels={"role": "server"})]
    rig = Rig(m.node("small", cpu="3"), m.node("large", cpu="4", labels={"a": "b"}), group("job", 2), *members)
    rig.settle()
    assert {rig["job-0"].node, rig["job-1"].node} == {"large"}


def test_a_small_member_does_not_take_the_only_node_of_a_large_one():
    members = [member("job", 0, cpu="1"), member("job", 1, cpu="8")]
    rig = Rig(m.node("small", cpu="1"), m.node("large", cpu="8"), group("job", 2), *members)
    rig.settle()
    assert (rig["job-0"].node, rig["job-1"].node) == ("small", "large")


def test_ranks_go_by_name_in_numeric_order_and_a_replacement_takes_the_vacant_one():
    rig = Rig(*nodes(3), group("job", 3), *(member("job", number, cpu="1") for number in (10, 9, 100)))
    rig.settle()
    assert [told(rig, f"job-{number}")["rank"] for number in (9, 10, 100)] == [0, 1, 2]
    rig.finish("job-9", "Failed")
    rig.send(member("job", 200, cpu="1"))
    rig.settle()
    assert told(rig, "job-200") == {"name": "job", "rank": 0, "size": 3, "leader": rig["job-200"].node}


def test_ranks_go_by_completion_index_where_there_is_one():
    members = [member("job", name, labels={INDEX: str(index)}) for index, name in enumerate("cab")]
    rig = Rig(*nodes(1), group("job", 3), *members)
    rig.settle()
    assert [told(rig, f"job-{name}")["rank"] for name in "cab"] == [0, 1, 2]


def test_the_replacement_in_a_gang_that_has_started_goes_first():
    rig = Rig(*nodes(2), *gang("job", 2, cpu="1"), m.pod("earlier", cpu="1"))
    rig.settle()
    rig.send(member("job", 2, cpu="1", schedulingGates=[{"name": "wait"}]))
    rig.settle()
    rig.finish("job-1", "Failed")
    rig.send(member("job", 2, cpu="1"))
    rig.settle()
    assert bound(rig) == ["job-0", "job-2"]


def racks(**sizes):
    return [m.node(f"{rack}{n}", cpu="1", labels={"rack": rack}) for rack, size in sizes.items() for n in range(size)]


def used_racks(rig):
    return Counter(rig[name].node[0] for name in bound(rig) if name.startswith("job"))


@pytest.mark.parametrize(
    ("annotation", "size", "expected"),
    [
        (REQUIRED_TOPOLOGY, 2, {"b": 2}),
        (REQUIRED_TOPOLOGY, 3, {"c": 3}),
        (REQUIRED_TOPOLOGY, 6, {}),
        (PREFERRED_TOPOLOGY, 3, {"c": 3}),
        (PREFERRED_TOPOLOGY, 7, {"a": 5, "b": 2}),
    ],
)
def test_a_gang_takes_the_tightest_domain_or_as_few_as_it_can(annotation, size, expected):
    rig = Rig(
        *racks(a=5, b=2, c=3), m.node("x", cpu="8"), *gang("job", size, cpu="1", annotations={annotation: "rack"})
    )
    rig.settle()
    assert used_racks(rig) == expected


def test_a_later_member_stays_in_its_gangs_domain():
    rig = Rig(*racks(a=2), *gang("job", 3, minimum=2, cpu="1", annotations={REQUIRED_TOPOLOGY: "rack"}))
    rig.settle()
    rig.send(*racks(b=1))
    rig.settle()
    assert used_racks(rig) == {"a": 2}
    rig.send(*racks(a=3))
    rig.settle()
    assert used_racks(rig) == {"a": 3}


def evicted(rig):
    return sorted(name for name, _, cause in rig.decisions() if cause == "Preempted")


def let_victims_leave(rig):
    rig.send(*(deleted("Pod", pod.name) for pod in list(rig.state.pods.values()) if pod.evicted))
    rig.settle()


@pytest.mark.parametrize(("size", "victims"), [(2, ["low-0", "low-1"]), (3, [])])
def test_a_gang_evicts_only_if_it_then_fits_whole(size, victims):
    running = [m.pod(f"low-{number}", cpu="1", node=f"n{number}") for number in range(2)]
    rig = Rig(
        *nodes(3), *running, m.pod("top", cpu="1", node="n2", priority=9), *gang("job", size, cpu="1", priority=5)
    )
    rig.settle()
    assert evicted(rig) == victims
    let_victims_leave(rig)
    assert [name for name in bound(rig) if name.startswith("job")] == [f"job-{n}" for n in range(len(victims))]


def test_the_room_of_a_victim_that_leaves_early_is_held_for_the_gang():
    running = [m.pod(f"low-{number}", cpu="1", node=f"n{number}") for number in range(2)]
    rig = Rig(*nodes(2), *running, *gang("job", 2, cpu="1", priority=5), m.pod("other", cpu="1"))
    rig.settle()
    rig.send(deleted("Pod", "low-0"))
    rig.settle(30)
    assert bound(rig) == []
    let_victims_leave(rig)
    assert bound(rig) == ["job-0", "job-1"]


@pytest.mark.parametrize(("minimum", "victims"), [(2, 1), (3, 3)])
def test_a_victim_gang_loses_its_spare_members_or_else_all(minimum, victims):
    rig = Rig(*nodes(3), *gang("job", 3, minimum=minimum, cpu="1"))
    rig.settle()
    rig.send(m.pod("urgent", cpu="1", priority=5))
    rig.settle()
    assert len(evicted(rig)) == victims


def test_a_single_pod_is_evicted_rather_than_a_whole_gang():
    rig = Rig(*nodes(3), *gang("job", 2, cpu="1"), m.pod("single", cpu="1"))
    rig.settle()
    rig.send(m.pod("urgent", cpu="1", priority=5))
    rig.settle()
    assert evicted(rig) == ["single"]


def test_a_gang_reserves_nodes_and_short_pods_backfill_them():
    batch = {"cpu": "1", "schedulerName": "asched-batch"}
    rig = Rig(*nodes(3), m.pod("running", node="n0", activeDeadlineSeconds=600, **batch), *gang("job", 3, **batch))
    rig.settle()
    rig.send(m.pod("long", activeDeadlineSeconds=900, **batch), m.pod("short", activeDeadlineSeconds=300, **batch))
    rig.settle()
    assert bound(rig) == ["running", "short"]
    rig.finish("short")
    rig.finish("running")
    rig.settle()
    assert bound(rig) == ["job-0", "job-1", "job-2"]


def test_a_gang_that_could_never_fit_holds_no_room():
    batch = {"cpu": "1", "schedulerName": "asched-batch"}
    rig = Rig(*nodes(2), m.pod("running", node="n0", **batch), *gang("job", 3, **batch))
    rig.settle()
    rig.send(m.pod("later", **batch))
    rig.settle(5)
    assert bound(rig) == ["later", "running"]


@pytest.mark.parametrize("is_judged", [False, True], ids=["before the binder's check", "between check and commit"])
def test_no_member_is_bound_if_one_is_deleted_during_the_commit(is_judged):
    rig = Rig(*nodes(3), *gang("job", 3, cpu="1"))
    proposal = rig.propose()
    outcomes = rig.binder.judge([proposal]) if is_judged else None
    rig.send(deleted("Pod", "job-1"))
    rig.append(BINDER, *(outcomes or rig.binder.judge([proposal])))
    rig.settle()
    assert bound(rig) == []


def test_no_member_is_bound_if_the_minimum_rises_during_the_commit():
    rig = Rig(*nodes(3), *gang("job", 2, cpu="1"))
    outcomes = rig.binder.judge([rig.propose()])
    rig.send(group("job", 3))
    rig.append(BINDER, *outcomes)
    rig.settle()
    assert bound(rig) == []


def test_the_binder_refuses_part_of_a_gang():
    rig = Rig(*nodes(3), *gang("job", 3, cpu="1"))
    proposal = rig.propose()
    (outcome,) = rig.commit(replace(proposal, placements=[proposal.placements[0][:2]]))
    assert not any(isinstance(step, Bind) for step in outcome.steps)


def test_of_two_gangs_that_workers_send_to_the_same_nodes_one_runs():
    rig = Rig(*nodes(3), *gang("a", 2, cpu="1"), *gang("b", 2, cpu="999m"), workers=("w1", "w2"))
    proposals = [rig.propose(loan) for loan in rig.lend()]
    assert len(proposals) == 2
    rig.commit(*proposals)
    rig.settle()
    assert bound(rig) == ["a-0", "a-1"]


def test_scheduler_places_a_gang_with_its_last_member():
    scheduler = Scheduler()
    head, first, last = gang("job", 2, cpu="1")
    for each in (*nodes(2), head):
        scheduler.apply(each)
    assert scheduler.schedule(first).node is None
    assert {scheduler.schedule(last).node, scheduler.schedule(first).node} == {"n0", "n1"}


def test_members_that_must_share_a_node_find_the_one_that_holds_them_all():
    together = {"labels": {"app": "job"}, "affinity": m.affinity(m.pod_term({"app": "job"}))}
    cluster = [m.node("large", cpu="8"), m.pod("x", cpu="5", node="large"), m.node("small", cpu="2")]
    rig = Rig(*cluster, *gang("job", 3, cpu="1", **together))
    rig.settle()
    assert {rig[f"job-{number}"].node for number in range(3)} == {"large"}


@pytest.mark.parametrize("annotation", [REQUIRED_TOPOLOGY, PREFERRED_TOPOLOGY])
def test_a_gang_evicts_in_the_domain_where_that_costs_least(annotation):
    cluster = [m.node(f"n{n}", cpu="1", zone=f"z{n // 2}") for n in range(4)]
    cluster += [m.pod(f"x{n}", cpu="1", node=f"n{n}", priority=each) for n, each in enumerate((3, 0, 1, 1))]
    rig = Rig(*cluster, *gang("job", 2, cpu="1", priority=5, annotations={annotation: m.ZONE}))
    rig.settle()
    assert bound(rig) == ["x0", "x1"]


def test_a_gang_evicts_in_several_domains_if_it_only_prefers_one():
    cluster = [m.node(f"n{n}", cpu="1", zone=f"z{n // 2}") for n in range(4)]
    cluster += [m.pod(f"x{n}", cpu="1", node=f"n{n}", priority=each) for n, each in enumerate((9, 0, 9, 0))]
    rig = Rig(*cluster, *gang("job", 2, cpu="1", priority=5, annotations={PREFERRED_TOPOLOGY: m.ZONE}))
    rig.settle()
    assert bound(rig) == ["x0", "x2"]


def test_a_member_gets_the_rank_of_its_index_after_the_others_are_swept():
    members = [member("job", n, cpu=cpu, labels={INDEX: str(n)}) for n, cpu in enumerate("112")]
    rig = Rig(*nodes(2), group("job", 2), *members)
    rig.settle()
    rig.finish("job-0")
    rig.finish("job-1")
    rig.append(BINDER, Sweep(1e9, 0, ()))
    rig.send(m.node("large"))
    rig.settle()
    assert told(rig, "job-2")["rank"] == 2


def test_members_that_fit_only_when_packed_are_placed():
    rig = Rig(*nodes(2, cpu="6"), group("job", 5), *(member("job", n, cpu=cpu) for n, cpu in enumerate("33222")))
    rig.settle()
    assert len(bound(rig)) == 5


def test_members_that_trickle_in_add_a_few_steps_each_to_log():
    rig = Rig(*nodes(3, cpu="100"), group("job", 100))
    steps = []
    rig.observers.append(lambda entry, _: steps.extend(s for each in entry.records for s in getattr(each, "steps", ())))
    for number in range(100):
        rig.send(member("job", number, cpu="1"))
        rig.settle()
    assert len(bound(rig)) == 100
    assert len(steps) < 10 * 100
