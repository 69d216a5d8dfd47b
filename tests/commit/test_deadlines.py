import pytest

from asched.commit.committer import Expiry
from asched.state.records import BINDER, INTAKE
from tests.support import manifests as m
from tests.support.rig import Rig


def evicted_by(rig, now):
    rig.now = now
    rig.append(BINDER, *rig.committer.records(now, now))
    return [(name, cause) for name, _, cause in rig.decisions() if cause]


def bound_at_100():
    rig = Rig(m.node("n"), m.pod("job", activeDeadlineSeconds=50), m.pod("service"))
    rig.settle(100)
    return rig


@pytest.mark.parametrize("fails_over", [False, True])
def test_a_pod_is_evicted_once_when_its_deadline_has_passed_since_its_binding(fails_over):
    rig = bound_at_100()
    assert evicted_by(rig, 149.5) == []
    if fails_over:
        rig.start_binder(Expiry())
    assert rig.committer.deadline() <= 150
    assert evicted_by(rig, 150) == evicted_by(rig, 999) == [("job", "DeadlineExceeded")]
    assert (rig["job"].placed, rig.events()[-1]) == (True, ("job", "DeadlineExceeded"))


@pytest.mark.parametrize(("deadline_s", "evicted_at"), [(20, 120), (80, 150), (None, 150)])
def test_a_running_pods_deadline_can_only_be_shortened(deadline_s, evicted_at):
    rig = bound_at_100()
    rig.send(m.pod("job", activeDeadlineSeconds=deadline_s))
    assert (len(evicted_by(rig, evicted_at - 1)), len(evicted_by(rig, evicted_at))) == (0, 1)


def test_the_deadline_of_a_pod_that_came_running_counts_from_its_start_time():
    rig = Rig(m.node("n"))
    status = {"phase": "Running", "startTime": "1970-01-01T01:00:00Z"}
    rig.send(m.pod("job", node="n", activeDeadlineSeconds=50, status=status), wall_time=3640)
    assert (len(evicted_by(rig, 9)), len(evicted_by(rig, 10))) == (0, 1)


def test_a_pod_that_ends_in_time_is_not_evicted():
    rig = bound_at_100()
    rig.finish("job")
    assert evicted_by(rig, 999) == []


def test_under_an_owner_the_kubelet_enforces_the_deadline():
    rig = bound_at_100()
    rig.append(INTAKE, owner="cluster")
    assert evicted_by(rig, 999) == []
