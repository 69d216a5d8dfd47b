"""Queues divide a fleet by quota, limit and weight, and take back what they have lent."""

from collections import Counter

import pytest

from asched.objects.errors import InvalidError
from asched.objects.parse import parse_manifest
from asched.queue.accounts import Accounts
from asched.state.records import Bind
from tests.support import manifests as m
from tests.support.gpus import gpu_node, gpu_pod
from tests.support.manifests import GPU
from tests.support.rig import Rig, deleted
from tests.support.sharing import gang, in_queue, queue


def jobs(name, count, gpus=1, *, first=0, **fields):
    return [gpu_pod(f"{name}-{n}", gpus, labels=in_queue(name), **fields) for n in range(first, first + count)]


def running(rig):
    return Counter(pod.name.rpartition("-")[0] for pod in rig.state.pods.values() if pod.placed and not pod.evicted)


def shares(rig):
    return {name: each[GPU] / 1000 for name, each in Accounts(rig.state).shares()[0].items()}


def evictions(rig):
    return [(name, cause) for name, _, cause in rig.decisions() if cause]


def let_victims_leave(rig):
    rig.send(*(deleted("Pod", pod.name) for pod in list(rig.state.pods.values()) if pod.evicted))
    rig.settle()


@pytest.mark.parametrize("workers", [("w1",), ("w1", "w2", "w3")])
@pytest.mark.parametrize(
    ("gpus", "quota", "demand", "weights", "expected"),
    [(8, 2, 6, (1, 3), {"a": 3, "b": 5}), (100, 10, 100, (3, 1), {"a": 70, "b": 30})],
)
def test_what_the_quotas_leave_goes_by_weight(gpus, quota, demand, weights, expected, workers):
    queues = [queue(name, quota={GPU: quota}, weight=weight) for name, weight in zip("ab", weights, strict=True)]
    rig = Rig(gpu_node("n", gpus, pods=200), *queues, *jobs("a", demand), *jobs("b", demand), workers=workers)
    rig.settle()
    assert shares(rig) == running(rig) == expected


def test_a_share_is_divided_again_among_the_children():
    tree = [queue("lab"), queue("a", parent="lab", weight=3), queue("b", parent="lab"), queue("c")]
    rig = Rig(gpu_node("n", 16), *tree, *jobs("a", 16), *jobs("b", 16), *jobs("c", 16))
    rig.settle()
    assert running(rig) == {"a": 6, "b": 2, "c": 8}


@pytest.mark.parametrize("idle_queues", [0, 40])
def test_children_divide_their_parents_limit_by_weight(idle_queues):
    tree = [queue("lab", limit={GPU: 8}), queue("a", parent="lab", weight=3), queue("b", parent="lab")]
    rig = Rig(gpu_node("n", 100), *tree, *(queue(f"q{n}") for n in range(idle_queues)), *jobs("b", 9), *jobs("a", 9))
    rig.settle()
    assert running(rig) == {"a": 6, "b": 2}
    assert shares(rig) == {"lab": 8, "a": 6, "b": 2}


def test_many_queues_take_turns_while_there_is_room_and_then_share_by_weight():
    rig = Rig(gpu_node("n", 48), *(queue(f"q{n}") for n in range(40)), queue("a"), queue("b"))
    rig.send(*jobs("b", 20), *jobs("a", 1))
    (loan,) = rig.lend()
    assert loan.pods.index("default/a-0") < loan.pods.index("default/b-19")
    rig.send(*jobs("b", 30, first=20), *jobs("a", 30, first=1))  # What is lent still counts against b.
    rig.commit(rig.propose(loan))
    rig.settle()
    assert running(rig) == {"a": 24, "b": 24}


def test_no_room_stays_idle_for_fairness_sake():
    rig = Rig(gpu_node("n", 4), queue("a", quota={GPU: 3}), queue("b"), *jobs("a", 1, gpus=8), *jobs("b", 4))
    rig.settle()
    assert running(rig) == {"b": 4}


def test_freed_room_goes_to_the_queue_that_is_furthest_below_its_share():
    rig = Rig(gpu_node("n", 4), queue("a"), queue("b"), *jobs("a", 10))
    rig.settle()
    rig.send(*jobs("b", 10))
    rig.settle()
    for number in range(4):
        rig.finish(f"a-{number}")
        rig.settle()
    assert running(rig) == {"a": 2, "b": 2}


def test_queues_that_cannot_run_side_by_side_take_turns():
    rig = Rig(gpu_node("n", 8), queue("a"), queue("b"), *jobs("a", 4, gpus=8), *jobs("b", 4, gpus=8))
    turns = ""
    for _ in range(8):
        rig.settle()
        (pod,) = (pod for pod in rig.state.pods.values() if pod.placed)
        turns += pod.name[0]
        rig.now += 600
        rig.finish(pod.name)
    assert turns == "abababab"


@pytest.mark.parametrize(
    ("pod", "failure"),
    [
        (m.pod("p", namespace="ml"), "OverLimit"),
        (m.pod("p", namespace="ml", labels=in_queue("open")), None),
        (m.pod("p", namespace="web"), None),
        (m.pod("p", namespace="web", labels=in_queue("vision")), "MissingObject"),
        (m.pod("p", namespace="web", labels=in_queue("nowhere")), "MissingObject"),
    ],
)
def test_a_pod_goes_to_the_queue_of_its_label_or_else_of_its_namespace(pod, failure):
    rig = Rig(m.node("n"), queue("vision", namespaces=["ml"], limit={"pods": 0}), queue("open"), pod)
    rig.settle()
    (found,) = rig.state.pods.values()
    assert (found.failure and found.failure.reason, bool(found.node)) == (failure, not failure)


def test_a_pod_starts_when_its_queue_arrives():
    rig = Rig(gpu_node("n", 1), *jobs("a", 1))
    rig.settle()
    assert rig["a-0"].failure.message == 'queue "a" not found'
    rig.send(queue("a"))
    rig.settle()
    assert running(rig) == {"a": 1}


@pytest.mark.parametrize("limited", ["a", "lab"])
def test_a_limit_holds_until_a_pod_ends_or_it_is_raised(limited):
    def tree(limit):
        return [queue(name, **spec, limit={GPU: limit} if name == limited else {}) for name, spec in parents.items()]

    parents = {"lab": {}, "a": {"parent": "lab"}}
    rig = Rig(gpu_node("n", 8), gpu_node("o", 8), *tree(2), *jobs("a", 6))
    rig.settle()
    message = f'queue "{limited}" uses 2 of its limit of 2 {GPU}, and the pod needs 1'
    assert (rig["a-2"].failure.reason, rig["a-2"].failure.message) == ("OverLimit", message)
    rig.finish("a-0")
    assert rig.settle() == ["a-2"]
    rig.send(*tree(4))
    rig.settle()
    assert running(rig) == {"a": 4}


def test_fractions_count_against_a_limit():
    rig = Rig(gpu_node("n", 8), queue("a", limit={GPU: 1}), *jobs("a", 5, gpus=0.3))
    rig.settle()
    assert running(rig) == {"a": 3}
    assert rig["a-3"].failure.message == f'queue "a" uses 900m of its limit of 1 {GPU}, and the pod needs 300m'


def test_a_gang_that_would_pass_a_limit_binds_no_member():
    members = gang("job", 3, resources={GPU: "1"}, labels=in_queue("a"))
    rig = Rig(gpu_node("n", 8), queue("a", limit={GPU: 2}), *members)
    rig.settle()
    assert not running(rig)
    assert rig["job-0"].failure.reason == "OverLimit"


def test_the_binder_rechecks_a_limit():
    pods = [gpu_pod(f"a-{cpu}", 1, cpu=cpu, labels=in_queue("a")) for cpu in "12"]
    rig = Rig(gpu_node("n", 8), queue("a", limit={GPU: 1}), *pods, workers=("w1", "w2"))
    proposals = [rig.propose(loan) for loan in rig.lend()]
    assert [type(step) for each in proposals for step in each.steps] == [Bind, Bind]
    rig.commit(*proposals)
    rig.settle()
    assert running(rig) == {"a": 1}


def lent_to_b(*queues, gpus=4):
    rig = Rig(gpu_node("n", gpus), *(queues or (queue("a", quota={GPU: 2}), queue("b"))), *jobs("b", gpus, cpu="1"))
    rig.settle()
    return rig


def test_a_queue_reclaims_its_quota_for_a_pod_that_also_asks_for_cpu():
    rig = lent_to_b()
    rig.send(*jobs("b", 1, first=4), *jobs("a", 3, cpu="1"))
    rig.settle()
    assert [cause for _, cause in evictions(rig)] == ["Reclaimed"] * 2
    let_victims_leave(rig)
    assert running(rig) == {"a": 2, "b": 2}


def test_reclaim_evicts_no_pod_of_higher_priority():
    rig = lent_to_b()
    rig.send(*jobs("a", 1, priority=-1))
    rig.settle()
    assert evictions(rig) == []


def test_reclaim_takes_no_queue_below_its_quota_if_another_choice_exists():
    queues = [queue("a", quota={GPU: 1}), queue("b", quota={GPU: 1}), queue("c")]
    rig = Rig(gpu_node("n", 2), gpu_node("o", 1), *queues, *jobs("b", 1, gpus=2, node="n"), *jobs("c", 1, node="o"))
    rig.send(*jobs("a", 1))
    rig.settle()
    assert evictions(rig) == [("c-0", "Reclaimed")]


@pytest.mark.parametrize(
    ("rank", "evicts"), [({"priority": 1000}, False), ({"priorityClassName": "system-node-critical"}, True)]
)
def test_only_a_system_class_evicts_from_a_queue_that_is_within_its_quota(rank, evicts):
    rig = lent_to_b(queue("a"), queue("b", quota={GPU: 4}))
    rig.send(*jobs("a", 1, **rank))
    rig.settle()
    assert [cause for _, cause in evictions(rig)] == ["Preempted"] * evicts


def test_priority_still_evicts_within_a_queue():
    rig = lent_to_b(queue("b", quota={GPU: 4}))
    rig.send(*jobs("b", 1, first=4, priority=1))
    rig.settle()
    assert [cause for _, cause in evictions(rig)] == ["Preempted"]


def test_a_gang_reclaims_only_if_it_stays_within_quota_as_a_whole():
    rig = lent_to_b()
    rig.send(*gang("large", 3, resources={GPU: "1"}, labels=in_queue("a")))
    rig.settle()
    assert evictions(rig) == []
    rig.send(*gang("small", 2, resources={GPU: "1"}, labels=in_queue("a")))
    rig.settle()
    let_victims_leave(rig)
    assert running(rig) == {"small": 2, "b": 2}


def test_reclaim_leaves_a_gang_where_single_pods_will_do():
    members = gang("gang", 2, labels=in_queue("b"), resources={GPU: "1"})
    rig = Rig(gpu_node("n", 2), gpu_node("o", 2), *(queue(name, quota={GPU: 2}) for name in "ab"), *members)
    rig.send(*jobs("b", 2))
    rig.settle()
    rig.send(*jobs("a", 2))
    rig.settle()
    let_victims_leave(rig)
    assert running(rig) == {"a": 2, "gang": 2}


@pytest.mark.parametrize("as_gang", [False, True])
@pytest.mark.parametrize("gpus_a_node", [1, 8])
def test_a_quota_is_taken_back_from_a_queue_that_has_filled_their_parents_limit(gpus_a_node, as_gang):
    tree = [queue("lab", limit={GPU: 4}), queue("a", parent="lab", quota={GPU: 2}), queue("b", parent="lab")]
    rig = Rig(*(gpu_node(f"n{n}", gpus_a_node) for n in range(4)), *tree, *jobs("b", 4))
    rig.settle()
    rig.send(*(gang("a", 3, minimum=2, labels=in_queue("a"), resources={GPU: "1"}) if as_gang else jobs("a", 3)))
    rig.settle()
    rig.send(*jobs("b", 2, first=4))
    rig.start_lender("another")
    rig.settle(100)
    assert [cause for _, cause in evictions(rig)] == ["Reclaimed"] * 2
    assert running(rig) == {"b": 2}
    let_victims_leave(rig)
    assert running(rig) == {"a": 2, "b": 2}


def test_priority_alone_evicts_nobody_for_a_limit():
    rig = Rig(gpu_node("n", 8), queue("a", quota={GPU: 1}, limit={GPU: 1}), *jobs("a", 1))
    rig.settle()
    rig.send(*jobs("a", 1, first=1, priority=5))
    rig.settle()
    assert (evictions(rig), rig["a-1"].failure.reason) == ([], "OverLimit")


@pytest.mark.parametrize("resource", ["gpu", "CPU", "requests.cpu", "requests.nvidia.com/gpu"])
def test_a_limit_on_what_no_pod_can_ask_for_is_refused(resource):
    with pytest.raises(InvalidError, match="as a pod requests it"):
        parse_manifest("Queue", queue("a", limit={resource: 1}))


def test_a_pod_reclaims_as_soon_as_a_pod_that_it_may_not_evict_has_ended():
    lent = [*jobs("b", 1, priority=5), *jobs("b", 1, first=1)]
    rig = Rig(gpu_node("n", 2), queue("a", quota={GPU: 2}), queue("b"), *lent)
    rig.settle()
    rig.send(*jobs("a", 1, gpus=2))
    rig.settle()
    rig.finish("b-0")
    rig.settle()
    assert evictions(rig) == [("b-1", "Reclaimed")]


@pytest.mark.parametrize("size", [1, 0.5])
def test_a_pod_reclaims_behind_one_that_is_too_large_for_the_quota(size):
    rig = lent_to_b(queue("a", quota={GPU: 1}), queue("b"))
    on_n = {"nodeSelector": {m.HOSTNAME: "n"}}
    rig.send(gpu_node("o", 1), *jobs("a", 1, node="o"), *jobs("a", 1, 4, first=1), *jobs("a", 1, size, first=2, **on_n))
    rig.settle()
    assert evictions(rig) == []
    rig.finish("a-0")
    rig.settle()
    assert [cause for _, cause in evictions(rig)] == ["Reclaimed"]


@pytest.mark.parametrize(("gpus", "quota_of_b", "starts"), [(1, 0, True), (2, 0, True), (3, 0, False), (1, 7, False)])
def test_a_reservation_beyond_quota_yields_to_a_pod_within_quota(gpus, quota_of_b, starts):
    batch = {"schedulerName": "asched-batch"}
    queues = queue("a", quota={GPU: 2}), queue("b", quota={GPU: quota_of_b})
    rig = Rig(gpu_node("n", 4), *queues, *jobs("b", 3, node="n", **batch), *jobs("b", 1, 4, first=3, **batch))
    rig.settle()
    assert rig["b-3"].reserves
    rig.send(*jobs("a", 1, gpus, **batch))
    rig.settle()
    let_victims_leave(rig)
    assert bool(rig["a-0"].node) == starts


def test_pods_that_wait_for_something_else_than_room_are_no_demand():
    gated = jobs("a", 4, schedulingGates=[{"name": "wait"}])
    rig = Rig(gpu_node("n", 4), queue("a"), queue("b"), *gated, *jobs("b", 6))
    rig.settle()
    assert shares(rig) == {"b": 4}
