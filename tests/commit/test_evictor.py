from math import inf

import pytest
from msgspec.structs import replace

from asched.commit.evictor import Evictor
from asched.state.records import BINDER, INTAKE, NODES, Adopt, Liveness, SilenceConfirmed
from tests.support import manifests as m
from tests.support.rig import Rig, deleted

DOWN_S = 300
DRAIN, UNREACHABLE = m.taint("drain", "NoExecute"), "node.kubernetes.io/unreachable"
TAINTED, LOST = [("web", "n", "Tainted")], [("web", "n", "NodeLost")]


class Fleet(Rig):
    def __init__(self, *messages):
        super().__init__(*messages)
        self.take_over()
        self.observers.append(lambda entry, changes: self.evictor.observe(entry, changes, self.now))

    def take_over(self):
        self.evictor = Evictor(self.state, self.binder.snapshot, DOWN_S, self.now)

    def until(self, now, *, confirmed=False):
        """Every eviction up to this time."""
        self.now = now
        if confirmed:
            self.append(NODES, SilenceConfirmed())
        if self.evictor.deadline() <= now:
            self.append(BINDER, *self.evictor.due(now))
        return self.decisions()


def web(*keys, seconds=None, **fields):
    tolerations = [{"key": key, "operator": "Exists", "effect": "NoExecute"} for key in keys]
    timed = {} if seconds is None else {"tolerationSeconds": seconds}
    return m.pod("web", node="n", tolerations=[each | timed for each in tolerations], **fields)


def ready(status):
    return m.manifest("Node", "n", status={"conditions": [{"type": "Ready", "status": status}]})


@pytest.mark.parametrize(
    ("pod", "node", "after_s"),
    [
        pytest.param(web(), m.node("n", taints=[DRAIN]), 0, id="no toleration"),
        pytest.param(web("drain", seconds=30), m.node("n", taints=[DRAIN]), 30, id="the pod's own time"),
        pytest.param(web("drain", seconds=-5), m.node("n", taints=[DRAIN]), 0, id="a negative time"),
        pytest.param(web(), ready("False"), DOWN_S, id="a node that is not ready"),
    ],
)
def test_a_taint_evicts_when_the_toleration_ends_and_the_pod_keeps_its_room(pod, node, after_s):
    fleet = Fleet(m.node("n"), pod)
    fleet.now = 100
    fleet.send(node)
    assert fleet.evictor.deadline() == 100 + after_s
    assert fleet.until(100 + after_s) == fleet.until(9999) == TAINTED
    assert fleet["web"].placed
    assert fleet.events() == [("web", "Tainted")]


@pytest.mark.parametrize(("pod", "taint"), [(web("drain"), DRAIN), (web(), m.taint("drain", "NoSchedule"))])
def test_a_tolerated_taint_or_a_milder_one_evicts_nobody(pod, taint):
    assert Fleet(pod, m.node("n", taints=[taint])).evictor.deadline() == inf


@pytest.mark.parametrize(
    ("change", "deadline"),
    [
        pytest.param([m.node("n", cpu="8", taints=[DRAIN])], 30, id="other changes to the node keep the clock"),
        pytest.param([web("drain", seconds=30, labels={"a": "b"})], 30, id="so do other changes to the pod"),
        pytest.param([m.node("n"), m.node("n", taints=[DRAIN])], 50, id="a taint that returns starts anew"),
        pytest.param([web("drain", seconds=30, uid="new")], 50, id="so does a new pod of the same name"),
        pytest.param([web("drain", seconds=40)], 40, id="a longer toleration counts"),
        pytest.param([web("drain", seconds=25)], 25, id="so does a shorter one"),
    ],
)
def test_a_change_moves_the_eviction_only_where_it_should(change, deadline):
    fleet = Fleet(m.node("n", taints=[DRAIN]), web("drain", seconds=30))
    fleet.now = 20
    fleet.send(*change)
    assert fleet.until(deadline - 0.001) == []
    assert fleet.until(deadline) == TAINTED


def test_a_pod_that_came_late_keeps_its_time_when_another_taint_is_added():
    fleet = Fleet(m.node("n", taints=[DRAIN]))
    fleet.now = 20
    fleet.send(web("drain", "other", seconds=30), m.node("n", taints=[DRAIN, m.taint("other", "NoExecute")]))
    assert (fleet.until(49), fleet.until(50)) == ([], TAINTED)


@pytest.mark.parametrize("change", [m.node("n"), deleted("Node", "n"), deleted("Pod", "web")])
def test_nobody_is_evicted_once_the_taint_the_node_or_the_pod_is_gone(change):
    fleet = Fleet(m.node("n", taints=[DRAIN]), web("drain", seconds=30))
    fleet.send(change)
    assert fleet.until(30) == []


def test_after_a_failover_an_eviction_is_late_and_never_early():
    fleet = Fleet(m.node("n", taints=[DRAIN]), web("drain", seconds=30))
    fleet.now = 20
    fleet.take_over()
    assert (fleet.until(49), fleet.until(50)) == ([], TAINTED)


@pytest.mark.parametrize(("pod", "after_s"), [(web(), DOWN_S), (web(UNREACHABLE, seconds=7), 7)])
def test_a_silent_node_loses_its_pods_on_time(pod, after_s):
    fleet = Fleet(m.node("n"), pod)
    fleet.append(NODES, Liveness("n", silent=True))
    assert fleet.until(after_s - 0.001, confirmed=True) == []
    assert fleet.until(after_s, confirmed=True) == LOST
    assert (fleet["web"].phase, fleet["web"].reason, fleet.events()) == ("Failed", "NodeLost", [("web", "NodeLost")])


def test_no_pod_is_lost_while_the_nodes_service_is_away():
    fleet = Fleet(m.node("n"), web())
    fleet.append(NODES, Liveness("n", silent=True))
    assert fleet.until(9999) == []
    fleet.append(NODES, Liveness("n", silent=False))
    assert fleet.until(9999, confirmed=True) == []


def test_a_node_that_speaks_up_between_check_and_commit_keeps_its_pods():
    fleet = Fleet(m.node("n"), web())
    fleet.append(NODES, Liveness("n", silent=True))
    fleet.now = DOWN_S
    fleet.append(NODES, SilenceConfirmed())
    (loss,) = fleet.evictor.due(DOWN_S)
    fleet.append(NODES, Liveness("n", silent=False))
    fleet.append(BINDER, loss)
    assert (fleet.decisions(), fleet["web"].placed) == ([], True)


def test_an_evicted_pod_ends_when_its_node_is_lost_with_no_second_eviction():
    fleet = Fleet(m.node("n", taints=[DRAIN]), web())
    fleet.until(0)
    fleet.append(NODES, Liveness("n", silent=True))
    assert fleet.until(DOWN_S, confirmed=True) == TAINTED
    assert (fleet["web"].phase, fleet["web"].reason) == ("Failed", "NodeLost")


def test_a_node_that_sends_heartbeats_again_but_is_still_unreachable_has_its_pods_evicted():
    fleet = Fleet(ready("Unknown"))
    fleet.append(NODES, Liveness("n", silent=True))
    fleet.send(web())
    fleet.append(NODES, Liveness("n", silent=False))
    assert fleet.until(DOWN_S) == TAINTED


def test_more_evictions_than_fit_an_entry_all_come():
    fleet = Fleet(m.node("n", taints=[DRAIN]), *(m.pod(f"pod-{number}", node="n") for number in range(300)))
    assert 0 < len(fleet.until(0)) < 300 == len(fleet.until(0))


def test_pods_that_come_and_go_leave_no_timers_and_the_one_that_stays_is_evicted_on_time():
    fleet = Fleet(m.node("n", taints=[DRAIN]), web("drain", seconds=1000))
    job = fleet["web"]
    for number in range(5000):
        fleet.append(INTAKE, replace(job, key=f"default/job-{number}", uid=f"job-{number}"))
        fleet.send(deleted("Pod", f"job-{number}"))
    assert sum(map(len, fleet.evictor._timers)) < 2000
    assert (fleet.until(999), fleet.until(1000)) == ([], TAINTED)


@pytest.mark.parametrize(
    ("pod", "after_s"),
    [
        pytest.param(web(), DOWN_S, id="no toleration"),
        pytest.param(web(UNREACHABLE, seconds=30), 30, id="the pod's own time"),
        pytest.param(web(UNREACHABLE), DOWN_S, id="a toleration without end"),
    ],
)
@pytest.mark.parametrize("failover", [False, True])
def test_a_deleted_nodes_pods_end_as_lost(pod, after_s, failover):
    fleet = Fleet(m.node("n"), pod)
    fleet.send(deleted("Node", "n"))
    if failover:
        fleet.take_over()
    assert fleet.binder.sweep(0, 1, 1) == []
    assert fleet.until(after_s - 1) == []
    assert fleet.until(after_s) == LOST
    assert (fleet["web"].phase, fleet["web"].message) == ("Failed", "Node n was deleted")
    fleet.append(BINDER, *fleet.binder.sweep(0, 1, 1))
    assert not fleet.state.deleted_nodes


def test_a_deleted_node_that_returns_in_time_keeps_its_pods():
    fleet = Fleet(m.node("n"), web())
    fleet.send(deleted("Node", "n"))
    overtaken = fleet.evictor.due(DOWN_S)
    fleet.send(m.node("n"))
    fleet.append(BINDER, *overtaken)
    assert len(overtaken) == 1
    assert fleet.until(9999) == []


def test_a_pod_waits_any_time_for_a_node_that_was_never_reported():
    assert Fleet(web()).until(9999) == []


def test_nothing_is_evicted_while_the_prefix_has_an_owner():
    fleet = Fleet(m.node("n", taints=[DRAIN]), web())
    fleet.append(INTAKE, owner="kubernetes")
    assert fleet.evictor.deadline() == inf
    assert fleet.evictor.due(9999) == []
    fleet.append(INTAKE, owner="")
    assert fleet.until(9999) == TAINTED


def test_a_pod_has_one_timer_however_many_taints_it_tolerates_for_a_time():
    keys = [f"taint-{index}" for index in range(256)]
    tolerations = [
        {"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 1000 - index}
        for index, key in enumerate(keys)
    ]
    fleet = Fleet(m.node("n", taints=[m.taint(key, "NoExecute") for key in keys]))
    fleet.send(m.pod("web", node="n", tolerations=tolerations))
    assert fleet.until(744) == []
    assert fleet.until(745) == TAINTED
    assert "taint-255" in fleet["web"].message
    assert fleet.evictor.deadline() == inf


def test_a_spared_victim_is_evicted_for_a_taint_that_came_meanwhile():
    fleet = Fleet(m.node("n", cpu="1"), web(cpu="1"), m.pod("urgent", cpu="1", priority=9))
    fleet.settle()
    fleet.send(m.node("n", cpu="1", taints=[DRAIN]))
    fleet.report("n", m.manifest("Pod", "web"), "SPARED")
    assert fleet.until(1) == [("web", "n", "Preempted"), *TAINTED]


def test_a_pod_that_is_adopted_on_a_lost_node_ends_as_on_a_deleted_one():
    fleet = Fleet(m.pod("web", uid="1"))
    fleet.append(BINDER, Adopt("default/web", "1", "n", 1))
    fleet.take_over()
    assert fleet.until(DOWN_S) == LOST
