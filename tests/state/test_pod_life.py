"""What the fold makes of producers' messages, nodes' reports and the binder's commits, and what it tells the world."""

import pytest

from asched.objects.pod import Failure
from asched.state import lifecycle as pods
from asched.state.admission import admitted
from asched.state.records import BINDER, Bind, Fail, Outcome, Sweep
from asched.state.state import State
from tests.support import manifests as m
from tests.support.rig import Log, Rig, deleted

BOUND = ("web", "n", "")
CANCELLED = {"deletionTimestamp": "2025-01-01T00:00:00Z"}


def web(**fields):
    return m.pod("web", **{"uid": "1", "cpu": "4"} | fields)


def status(name="web", uid=None, **fields):
    return m.manifest("Pod", name, uid=uid, status=fields)


def commit(log, *steps):
    log.append(BINDER, Outcome("token", 0, 0, [(step,) for step in steps], len(steps)))


def has_room(rig, node="n"):
    """Whether a pod that needs the whole node gets it."""
    rig.send(m.pod("probe", cpu="4", nodeSelector={m.HOSTNAME: node}))
    rig.settle()
    return rig["probe"].node == node


def everything(log):
    return log.state.objects(), dict(log.state.lifecycle.departed), log.decisions(), log.events()


@pytest.fixture
def rig():
    """`web` fills the node `n`, where asched bound it."""
    rig = Rig(m.node("n"), web())
    rig.settle()
    assert rig.decisions() == [BOUND]
    return rig


# Identity


def test_a_pod_is_its_namespace_and_name():
    rig = Rig(m.pod("web"), m.pod("web", namespace="default"), m.pod("web", namespace="other"))
    assert list(rig.state.pods) == ["default/web", "other/web"]


def test_another_uid_replaces_the_pod_and_evicts_the_old_one(rig):
    rig.send(web(uid="2"))
    rig.settle()
    told = [(each.sequence, each.pod.uid, each.cause) for each in rig.state.outputs.decisions]
    assert told == [(1, "1", ""), (2, "1", "Replaced"), (3, "2", "")]
    assert rig.events() == [("web", "Replaced")]


@pytest.mark.parametrize("uid", [None, "1"])
def test_a_delete_evicts_the_pod_and_frees_its_room(rig, uid):
    rig.send(deleted("Pod", "web", uid))
    assert (rig.decisions(), rig.events()) == ([BOUND, ("web", "n", "Deleted")], [("web", "Deleted")])
    assert "web" not in rig and has_room(rig)


@pytest.mark.parametrize("message", [deleted("Pod", "web"), web(metadata=CANCELLED)])
def test_a_pending_pod_goes_at_once_and_no_node_is_told(message):
    rig = Rig(web(), message)
    assert ("web" in rig, rig.decisions(), rig.events()) == (False, [], [("web", "Deleted")])


@pytest.mark.parametrize(
    "message",
    [
        pytest.param(web(), id="the same pod"),
        pytest.param(web(uid=None), id="the same with no uid"),
        pytest.param(web(node="n"), id="the same with its node"),
        pytest.param(web(status={"phase": "Pending"}), id="the same with a stale phase"),
        pytest.param(m.node("n"), id="the same node"),
        pytest.param(deleted("Pod", "web", "stale"), id="a delete with a stale uid"),
        pytest.param(deleted("Pod", "stranger"), id="a delete of nothing"),
    ],
)
def test_what_is_known_or_stale_changes_nothing(rig, message):
    rig.report("n", status(phase="Running"))
    before = everything(rig)
    rig.now = 5
    rig.send(message)
    assert everything(rig) == before


def test_a_pending_pod_that_is_sent_again_keeps_its_uid_and_its_reason():
    rig = Rig(m.priority_class("gold", 5), pod := m.pod("web", priorityClassName="gold"))
    rig.settle()
    before = everything(rig)
    rig.send(pod)
    assert everything(rig) == before and rig["web"].failure


def test_an_update_without_a_node_name_never_unbinds(rig):
    rig.send(web(labels={"new": "label"}))
    assert (rig["web"].node, rig["web"].shape.labels, rig.decisions()) == ("n", {"new": "label"}, [BOUND])


ENDINGS = {
    "finished": lambda rig: rig.finish("web"),
    "deleted": lambda rig: rig.send(deleted("Pod", "web")),
    "replaced": lambda rig: rig.send(web(uid="2")),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_no_late_message_revives_a_pod(rig, ending):
    ENDINGS[ending](rig)
    before = everything(rig)
    rig.send(web(), web(node="n", status={"phase": "Running"}))
    rig.report("n", status(uid="1", phase="Running"))
    rig.release("web", "n", sequence=1)
    commit(rig, Bind("default/web", "1", "n"))
    assert everything(rig) == before


def test_an_outcome_and_then_the_uid_are_kept_until_their_time_is_up(rig):
    rig.now = 100
    rig.finish("web")
    rig.now = 200
    assert not rig.state.lifecycle.has_expired(Sweep(100, 0))
    rig.append(BINDER, Sweep(100, 0))
    assert rig["web"].phase == "Succeeded"
    assert rig.state.lifecycle.has_expired(Sweep(101, 0))
    rig.append(BINDER, Sweep(101, 200))
    rig.send(web())
    assert "web" not in rig
    rig.append(BINDER, Sweep(101, 201))
    rig.send(web())
    assert rig["web"].pending
    assert (rig.decisions(), rig.events()) == ([BOUND], [("web", "Succeeded")])


def test_a_pod_can_be_updated_after_another_with_its_uid_went(rig):
    rig.send(m.pod("twin", uid="1"), deleted("Pod", "twin"), web(metadata=CANCELLED))
    assert rig["web"].deleting


# Pods that others placed


def test_a_pod_with_a_node_name_runs_there_even_before_the_node_is_known():
    rig = Rig(web(node="n", priorityClassName="unknown", schedulerName="unknown", claims=["unknown"]), m.node("n"))
    assert (rig.settle(), rig.decisions(), rig.events()) == ([], [], [])
    assert not has_room(rig)


def test_its_node_is_told_nothing_when_such_a_pod_is_deleted():
    assert Rig(m.node("n"), web(node="n"), deleted("Pod", "web")).decisions() == []


def test_a_commit_is_void_if_someone_else_placed_the_pod_meanwhile():
    rig = Rig(m.node("n"), web())
    outcomes = rig.binder.judge([rig.propose()])
    rig.send(web(node="elsewhere"))
    rig.append(BINDER, *outcomes)
    assert (rig["web"].node, rig.decisions()) == ("elsewhere", [])
    assert has_room(rig)


def test_a_pod_that_is_said_to_run_elsewhere_is_evicted_from_our_node(rig):
    rig.send(web(node="elsewhere"))
    assert (rig["web"].node, rig.decisions()) == ("elsewhere", [BOUND, ("web", "n", "Replaced")])
    assert has_room(rig)


# Ending


def test_a_cancelled_pod_is_evicted_once_and_holds_its_room_until_it_ends(rig):
    rig.send(web(metadata=CANCELLED), web(metadata=CANCELLED), web())
    assert rig["web"].deleting and not has_room(rig)
    rig.finish("web", "Failed")
    rig.send(deleted("Pod", "web"))
    rig.settle(1)
    assert rig.decisions() == [BOUND, ("web", "n", "Deleted"), ("probe", "n", "")]
    assert rig.events() == [("web", "Cancelled"), ("probe", "FailedScheduling"), ("web", "Failed")]


@pytest.mark.parametrize("leave", [ENDINGS["finished"], ENDINGS["deleted"], lambda rig: rig.release("web")])
def test_a_victim_holds_its_room_until_it_leaves_and_is_not_queued_again(rig, leave):
    rig.send(m.pod("urgent", cpu="4", priority=10))
    rig.settle()
    assert rig.events() == [("urgent", "FailedScheduling"), ("web", "Preempted")]
    assert (rig.settle(60), rig["urgent"].node, rig["urgent"].nominated) == (["urgent"], "", "n")
    leave(rig)
    rig.send(m.node("spare"))
    rig.settle(10)
    assert rig.decisions() == [BOUND, ("web", "n", "Preempted"), ("urgent", "n", "")]


def test_a_report_of_running_that_crosses_an_eviction_leaves_its_reason(rig):
    rig.send(m.pod("urgent", cpu="4", priority=10))
    rig.settle()
    rig.finish("web", "Running")
    assert (rig["web"].phase, rig["web"].reason) == ("Running", "Preempted")


@pytest.mark.parametrize("phase", ["Succeeded", "Failed"])
def test_a_pod_that_its_node_ends_holds_nothing_and_is_not_evicted(rig, phase):
    rig.finish("web", phase)
    assert (rig["web"].phase, rig.decisions(), rig.events()) == (phase, [BOUND], [("web", phase)])
    assert has_room(rig)


def test_a_pod_that_its_producer_ends_is_evicted(rig):
    rig.send(web(status={"phase": "Failed"}))
    assert (rig.decisions(), rig.events()) == ([BOUND, ("web", "n", "Deleted")], [("web", "Failed")])
    assert has_room(rig)


@pytest.mark.parametrize("node", [None, "n"])
def test_a_pod_that_arrives_finished_is_not_scheduled_and_holds_nothing(node):
    rig = Rig(m.node("n"), web(node=node, status={"phase": "Succeeded"}))
    assert rig.settle() == [] and has_room(rig)


def test_a_pending_pod_that_is_ended_does_not_give_its_last_failure_as_the_outcome():
    rig = Rig(web())
    rig.settle()
    rig.send(web(status={"phase": "Succeeded"}))
    assert (rig["web"].failure, rig.state.outputs.notices[-1].message) == (None, "Succeeded")


# Waiting


@pytest.mark.parametrize(
    ("wish", "name", "arrivals"),
    [
        ({"priorityClassName": "gold"}, "gold", [m.priority_class("gold", 5)]),
        ({"runtimeClassName": "vm"}, "vm", [m.manifest("RuntimeClass", "vm", handler="vm")]),
        ({"claims": ["data"]}, "data", [m.volume("disk"), m.claim("data", volume="disk")]),
        ({"schedulerName": "mine"}, "mine", []),
    ],
)
def test_a_pod_that_names_something_unknown_waits_and_says_so(wish, name, arrivals):
    rig = Rig(m.node("n"), web(**wish))
    rig.settle()
    assert (rig["web"].failure.reason, rig.events()) == ("MissingObject", [("web", "FailedScheduling")])
    assert f'"{name}" not found' in rig["web"].failure.message
    rig.send(*arrivals)
    rig.settle(1)
    assert rig.decisions() == ([BOUND] if arrivals else [])


@pytest.mark.parametrize(
    ("wish", "priority"),
    [
        ({"priorityClassName": "gold", "priority": 7}, 7),
        ({"runtimeClassName": "vm", "overhead": {"memory": "1Mi"}}, 0),
        ({"priorityClassName": "system-cluster-critical"}, 2_000_000_000),
        ({"priorityClassName": "system-node-critical"}, 2_000_001_000),
    ],
)
def test_a_dumped_pod_and_a_system_pod_need_no_class(wish, priority):
    rig = Rig(m.node("n"), web(**wish))
    rig.settle()
    assert (rig.decisions(), rig["web"].shape.priority) == ([BOUND], priority)


def test_a_new_class_is_tried_only_on_the_pods_that_name_it(monkeypatch):
    log = Log()
    log.send(m.pod("gold", priorityClassName="gold"), m.pod("tin", priorityClassName="tin"))
    tried = []
    monkeypatch.setattr(pods, "admitted", lambda pod, catalog: tried.append(pod.name) or admitted(pod, catalog))
    log.send(m.priority_class("other", 1), m.priority_class("gold", 2), m.priority_class("gold", 3))
    assert (tried, log["gold"].shape.priority) == (["gold"], 2)


def test_classes_supply_their_defaults():
    runtime = m.manifest("RuntimeClass", "vm", handler="vm", overhead={"podFixed": {"cpu": "1"}})
    rig = Rig(m.node("n"), m.priority_class("usual", 3, globalDefault=True), runtime, web(runtimeClassName="vm"))
    rig.settle()
    assert rig["web"].shape.priority == 3
    assert "Insufficient cpu" in rig["web"].failure.message


@pytest.mark.parametrize(
    "change",
    [deleted("PriorityClass", "gold"), m.priority_class("gold", 0), deleted("RuntimeClass", "vm")],
    ids=["priority deleted", "priority changed", "runtime deleted"],
)
def test_new_labels_leave_a_pod_what_its_classes_gave_it(change):
    runtime = m.manifest("RuntimeClass", "vm", handler="vm", overhead={"podFixed": {"cpu": "1"}})
    wishes = {"cpu": "3", "priorityClassName": "gold", "runtimeClassName": "vm"}
    rig = Rig(m.node("n"), m.priority_class("gold", 1000), runtime, web(**wishes))
    rig.settle()
    rig.send(change, web(labels={"tier": "front"}, **wishes), m.pod("lesser", cpu="1", priority=1))
    rig.settle()
    assert (rig.decisions(), rig["web"].shape.labels) == ([BOUND], {"tier": "front"})


def test_the_first_failure_is_always_announced_and_only_later_changes_are_limited():
    log = Log()
    log.send(web())
    for log.now, message in [(0, "first"), (1, "too soon"), (10, "second"), (99, "second")]:
        commit(log, Fail("default/web", "1", Failure("Unschedulable", message)))
        assert log["web"].failure.message == message
    assert [each.message for each in log.state.outputs.notices] == ["first", "second"]


def test_the_payload_reaches_the_binding():
    rig = Rig(m.node("n"), web(metadata={"annotations": {"asched.io/payload": "run this"}}))
    rig.settle()
    assert [each.pod.payload for each in rig.state.outputs.decisions] == ["run this"]


# A node's side


def test_a_nodes_status_creates_it():
    rig = Rig(web())
    rig.report("n", m.node("n"))
    rig.settle()
    assert rig.decisions() == [BOUND]


def test_a_nodes_status_leaves_the_operators_cordon_taints_and_labels():
    rig = Rig(m.node("n", labels={"rack": "7"}, taints=[m.taint("gpu")], unschedulable=True))
    before = rig.state.nodes["n"]
    rig.report("n", m.node("n", cpu="8", labels={"rack": "8"}))
    node = rig.state.nodes["n"]
    assert (node.labels, node.taints, node.unschedulable) == (before.labels, before.taints, True)
    assert node.status.allocatable["cpu"] == 2 * before.status.allocatable["cpu"]


def test_a_pods_status_changes_only_its_phase_reason_and_message(rig):
    shape = rig["web"].shape
    rig.report("n", web(cpu="1", labels={"a": "b"}, status={"phase": "Running", "reason": "Up", "message": "well"}))
    pod = rig["web"]
    assert (pod.phase, pod.reason, pod.message, pod.shape, pod.node) == ("Running", "Up", "well", shape, "n")
    assert (rig.decisions(), rig.events()) == ([BOUND], [("web", "Running")])


@pytest.mark.parametrize(
    "report",
    [
        pytest.param(lambda rig: rig.report("other", status(phase="Failed")), id="a status from another node"),
        pytest.param(lambda rig: rig.report("n", status("stranger", phase="Running")), id="of an unknown pod"),
        pytest.param(lambda rig: rig.report("n", status(uid="2", phase="Failed")), id="of another uid"),
        pytest.param(lambda rig: rig.release("web", node="other"), id="a release from another node"),
        pytest.param(lambda rig: rig.release("web", sequence=2), id="of another binding"),
    ],
)
def test_a_report_that_is_not_about_the_nodes_own_binding_changes_nothing(rig, report):
    before = everything(rig)
    report(rig)
    assert everything(rig) == before


def test_a_released_pod_is_bound_anew_and_a_repeated_release_changes_nothing(rig):
    rig.report("n", status(phase="Running"))
    rig.release("web")
    assert (rig["web"].pending, rig["web"].phase, rig.events()[-1]) == (True, "", ("web", "Released"))
    rig.settle(1)
    before = everything(rig)
    rig.release("web", sequence=1)
    assert everything(rig) == before
    assert (rig.decisions(), rig["web"].binding) == ([BOUND, BOUND], 2)


# Outputs and checkpoints


def test_outputs_are_kept_until_the_binder_says_that_they_are_published(rig):
    rig.send(deleted("Pod", "web"))
    rig.append(BINDER, cursor=1)
    assert (rig.decisions(), rig.events()) == ([("web", "n", "Deleted")], [("web", "Deleted")])
    rig.append(BINDER, cursor=2, noticed=1)
    assert (rig.decisions(), rig.events()) == ([], [])


def test_a_restored_state_forgets_finished_pods_as_the_original_does():
    log = Log()
    log.send(m.pod("late", node="n"), m.pod("early", node="n", priorityClassName="gold"))
    for log.now, name in [(1, "early"), (5, "late")]:
        log.finish(name)
    log.send(m.priority_class("gold", 5))
    restored = State()
    restored.restore(log.state.head(), log.state.objects(), log.state.lifecycle.departed.items())
    for state in (log.state, restored):
        state.fold([Sweep(3, 0)])
        assert list(state.pods) == ["default/late"]


def test_under_an_owner_a_victim_that_is_released_is_queued_again():
    rig = Rig(m.node("n", cpu="1"), m.pod("low", cpu="1"))
    rig.settle()
    rig.send(m.pod("urgent", cpu="1", priority=10), owner="kubernetes")
    rig.settle()
    assert rig["low"].evicted
    rig.release("low")
    assert rig["low"].pending
