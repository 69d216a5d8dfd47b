import pytest

from asched.commit.heartbeats import Heartbeats
from asched.state.records import NODES, Liveness, SilenceConfirmed
from tests.support import manifests as m
from tests.support.rig import Log, deleted

GRACE_S = 40
ALIVE, SILENT = Liveness("n", silent=False), Liveness("n", silent=True)


class Listener(Log):
    def __init__(self):
        super().__init__()
        self.send(m.node("n"), m.node("never-sends"))
        self.heartbeats = Heartbeats(self.state, GRACE_S, 0)

    def due(self, now):
        records = self.heartbeats.due(now)
        self.append(NODES, *records)
        return records


@pytest.fixture
def log():
    log = Listener()
    log.heartbeats.heard("n", 0)
    assert log.due(0) == [ALIVE]
    return log


def test_only_a_node_that_has_sent_falls_silent_and_is_tainted_until_it_returns(log):
    log.heartbeats.heard("n", 10)
    assert log.due(49.9) == []
    assert log.due(50) == [SILENT, SilenceConfirmed()]
    assert {taint.key for taint in log.state.nodes["n"].all_taints} == {"node.kubernetes.io/unreachable"}
    assert log.state.nodes["never-sends"].all_taints == ()
    log.heartbeats.heard("n", 50.5)
    assert log.due(50.5) == [ALIVE]
    assert log.state.nodes["n"].all_taints == ()


def test_a_manifest_does_not_lift_the_taint_of_a_silent_node(log):
    log.due(GRACE_S)
    log.send(m.node("n", cpu="8"))
    assert log.state.nodes["n"].silent


def test_the_roll_is_called_each_second_and_only_while_a_node_is_silent(log):
    log.due(40)
    assert [log.due(now) for now in (40.5, 41)] == [[], [SilenceConfirmed()]]
    log.heartbeats.heard("n", 41)
    log.due(42)
    assert log.due(43) == []


def test_an_outage_of_ours_gives_every_node_a_new_grace_time(log):
    log.heartbeats.was_deaf(until=500)
    assert (log.due(539), log.due(540)) == ([], [SILENT, SilenceConfirmed()])


@pytest.mark.parametrize(("before", "records"), [(0, [SILENT, SilenceConfirmed()]), (GRACE_S, [SilenceConfirmed()])])
def test_a_successor_listens_for_a_whole_grace_time_before_it_says_anything(log, before, records):
    log.due(before)
    log.heartbeats = Heartbeats(log.state, GRACE_S, 500)
    assert (log.due(539), log.due(540)) == ([], records)


def test_heartbeats_of_unknown_and_deleted_nodes_count_for_nothing(log):
    log.heartbeats.heard("stranger", 1)
    log.send(deleted("Node", "n"), m.node("n"))
    assert (log.due(1), log.due(999), log.state.heartbeats) == ([], [], {})


def test_a_single_heartbeat_that_is_recorded_late_still_ends_in_silence():
    log = Listener()
    log.heartbeats.heard("n", 0)
    assert log.due(GRACE_S) == [ALIVE, SILENT, SilenceConfirmed()]
