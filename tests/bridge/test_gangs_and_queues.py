"""What the bridge passes on of gangs and queues, and what asched makes of it."""

import json

import pytest
from msgspec import Raw

from asched.objects.gangs import Rank
from asched.objects.parse import parse_manifest
from asched.objects.parse.kinds import kind_of
from asched.objects.pod import Failure, Reservation
from asched.state.records import BINDER, INTAKE, Adopt, Fail, Outcome, Preempt, Sweep
from asched_services.bridge.gang_starts import first_commit
from asched_services.bridge.stripping import Stripper
from asched_services.queries.views import pod_view
from tests.bridge.test_stripping import as_admitted, as_intake_reads
from tests.gangs.test_gangs import INDEX, JOINS_KUBERNETES, JOINS_KUEUE, SPELLINGS, nodes
from tests.support.manifests import container, manifest, pod
from tests.support.rig import Rig, deleted
from tests.support.sharing import REQUIRED_TOPOLOGY, gang, group, in_queue, member, queue

OURS = {"schedulerName": "asched"}
DONE = {"node": "n0", "status": {"phase": "Succeeded"}}


def stripped(source):
    """As an item of a list, which need not name its kind or its version."""
    record = kind_of(source["kind"], source["apiVersion"]).record.__name__
    item = {key: value for key, value in as_admitted(source).items() if key not in ("kind", "apiVersion")}
    return Stripper({"asched"}, own_victims=True, other_victims=True).strip(record, Raw(json.dumps(item)))


def ranked(rank):
    return {"annotations": {"asched.io/gang": json.dumps({"name": "job", "rank": rank, "size": 3, "leader": "n0"})}}


@pytest.mark.parametrize(("groups", "joins"), SPELLINGS.values(), ids=SPELLINGS)
def test_stripping_changes_nothing_that_gangs_and_queues_are_read_from(groups, joins):
    notes = {REQUIRED_TOPOLOGY: "rack", INDEX: "2", "kueue.x-k8s.io/podset-group-name": "x"}
    first = pod("job-0", **OURS, **joins)
    first["metadata"]["annotations"] = first["metadata"].get("annotations", {}) | notes
    others = [pod("old", workloadRef={"name": "w"}, **OURS), group("job", 2, annotations=notes)]
    for source in (*groups, first, *others, queue("q", parent="p", weight=2, quota={"cpu": 1}, namespaces=["ml"])):
        assert as_intake_reads(stripped(source)) == parse_manifest(source["kind"], as_admitted(source))


def test_a_pod_whose_gang_cannot_be_read_waits_or_if_it_runs_still_counts():
    assert "total-count" in stripped(pod("a", labels=JOINS_KUEUE["labels"], **OURS)).refusal
    assert as_intake_reads(stripped(pod("a", labels=JOINS_KUEUE["labels"], node="n0"))).placed


def test_a_running_pod_that_is_too_large_to_keep_stays_in_its_gang_and_its_queue():
    huge = container(ports=[{"hostPort": port} for port in range(1, 20_000)])
    parsed = as_intake_reads(stripped(pod("a", node="n0", containers=[huge], labels=in_queue("q"), **JOINS_KUBERNETES)))
    assert (parsed.gang.gang, parsed.shape.labels) == ("default/job", in_queue("q"))


def test_of_the_pods_that_succeeded_only_members_that_ran_to_their_end_are_passed_on():
    assert as_intake_reads(stripped(member("job", 0, **DONE))).phase == "Succeeded"
    assert not stripped(member("job", 0, metadata={"deletionTimestamp": "t"}, **DONE)).manifest
    assert not stripped(pod("web", **DONE)).manifest


def test_an_unreadable_queue_admits_nothing_and_keeps_its_place_and_its_quota():
    source = queue("q", parent="p", weight="x", quota={"cpu": 2, "memory": "lots"}, namespaces=["ml", "Not one"])
    closed = as_intake_reads(seen := stripped(source))
    assert (closed.limit, closed.quota, closed.parent, closed.namespaces) == ({"pods": 0}, {"cpu": 2000}, "p", ("ml",))
    assert "spec.weight" in seen.refusal


@pytest.mark.parametrize(
    ("details", "rank"),
    [
        ({"node": "n0", "metadata": ranked(2)}, Rank(2, 3, "n0")),
        ({"node": "n0", "metadata": ranked(-1)}, None),
        ({"metadata": ranked(2), **OURS}, None),
    ],
    ids=["running", "unreadable", "pending"],
)
def test_only_a_running_member_states_its_rank(details, rank):
    assert as_intake_reads(stripped(member("job", 0, **details))).rank == rank


def test_a_member_whose_binding_was_recovered_gets_its_rank_back_from_the_cluster():
    rig = Rig(*nodes(1), member("job", 0, uid="u"))
    rig.append(BINDER, Adopt("default/job-0", "u", "n0", 7))
    rig.send(member("job", 0, uid="u", node="n0", metadata=ranked(2)))
    assert rig["job-0"].rank.rank == 2


def test_a_succeeded_member_stays_until_the_owner_deletes_it():
    rig = Rig(*nodes(1), group("job", 3), member("job", 0, **DONE), member("job", 1))
    rig.now = 10
    rig.append(INTAKE, owner="cluster")
    rig.append(BINDER, sweep := Sweep(5, 0))
    assert rig.state.catalog.gangs.of(rig["job-0"]).lacks(rig["job-1"]) == 2
    assert not rig.state.lifecycle.has_expired(sweep)
    rig.send(deleted("Pod", "job-0"), owner="cluster")
    assert rig.state.catalog.gangs.of(rig["job-1"]).lacks(rig["job-1"]) == 3


def test_a_recovered_victim_of_reclaim_can_be_spared():
    rig = Rig(*nodes(1), pod("web", uid="u", node="n0"))
    rig.append(BINDER, Adopt("default/web", "u", "n0", 0, "Reclaimed"))
    rig.report("n0", manifest("Pod", "web"), "SPARED")
    assert not rig["web"].evicted


def test_a_nomination_that_becomes_a_reservation_of_the_same_node_is_announced():
    rig = Rig(*nodes(1), pod("web", uid="u"))
    step = "default/web", "u", Failure("Unschedulable", "full"), "n0"
    for each in (Preempt(*step, ()), Fail(*step, Reservation(1, 1, 1, 1))):
        rig.state.fold([Outcome("", 0, 0, [(each,)], 1)])
    assert [notice.pod.reserves for notice in rig.state.outputs.notices] == [False, True]


@pytest.mark.parametrize("lost", range(3))
def test_a_gang_that_lost_a_member_is_never_taken_for_one_that_is_starting(lost):
    def first():
        views = [pod_view(each, rig.state.catalog) for each in rig.state.pods.values() if each.rank]
        return {view.metadata.name for view in views if view.metadata.uid in first_commit(views, 3)}

    rig = Rig(*nodes(3), *gang("job", 4, minimum=3, cpu="1"))
    rig.settle()
    assert first() == {"job-0", "job-1", "job-2"}
    rig.send(deleted("Pod", f"job-{lost}"))
    assert first() == set()
    rig.settle()
    assert (rig["job-3"].rank.rank, first()) == (lost, set())
