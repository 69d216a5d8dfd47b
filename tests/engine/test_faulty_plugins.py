"""A plugin that raises fails that pod alone. Both plugins here share a module, so the blame must look closer."""

from typing import ClassVar

import pytest

from asched.framework.plugin import FrameworkPlugin
from asched.framework.rules import Check, RelativeScore, Score
from asched.objects.pod import HostPort
from asched.snapshot.columns import Reads
from asched.snapshot.holdings import hold_of_ports
from asched.snapshot.snapshot import Snapshot
from tests.support.clusters import Simulation, scheduler_with
from tests.support.manifests import configuration, node, pod, profile


class RaisingCheck(Check, frozen=True):
    reads: ClassVar[Reads] = Reads.PODS

    def one(self, row, snapshot):
        raise RuntimeError("boom")


class RaisingInTrial(Check, frozen=True):
    """Refuses a node with pods, and raises once preemption has taken them away."""

    evictable: ClassVar[bool] = True
    reason: ClassVar[str] = "node(s) were occupied"

    def one(self, row, snapshot):
        if not row.pods:
            raise RuntimeError("boom")
        return False


class RaisingScore(Score, frozen=True):
    reads: ClassVar[Reads] = Reads.NODE

    def one(self, row, snapshot):
        raise RuntimeError("boom")


class RaisingRelativeScore(RelativeScore, frozen=True):
    def among(self, snapshot, feasible):
        raise RuntimeError("boom")


class Faulty(FrameworkPlugin):
    name = "Faulty"
    points = ("filter", "score")

    def checks(self, pod, snapshot):
        if (fault := pod.shape.labels.get("fault")) == "plugin":
            raise RuntimeError("boom")
        return {"check": [RaisingCheck()], "trial": [RaisingInTrial()]}.get(fault, ())

    def score(self, pod, snapshot):
        return {"score": RaisingScore(), "ranking": RaisingRelativeScore()}.get(pod.shape.labels.get("fault"))


class Innocent(FrameworkPlugin):
    name = "Innocent"
    points = ("filter", "score")


FAULTS = pytest.mark.parametrize("fault", ["plugin", "check", "trial", "score", "ranking"])
CLUSTER = node("a"), pod("old", node="a", cpu="1", host_port=80)


def config(*plugins):
    return configuration(profile(multiPoint={"enabled": [{"name": f"{__name__}:{name}"} for name in plugins]}))


def contents(snapshot):
    rows = {name: (row.pods, row.free) for name, row in snapshot.row_named.items()}
    holders = snapshot.ports.clashes(hold_of_ports((HostPort(80, "TCP", "0.0.0.0"),)), snapshot.width)
    return rows, snapshot.priorities, bool(snapshot.held), snapshot.free("cpu").tolist(), holders.tolist()


@FAULTS
@pytest.mark.parametrize("order", [("Faulty", "Innocent"), ("Innocent", "Faulty")])
def test_it_fails_that_pod_alone_is_named_and_leaves_the_snapshot_intact(fault, order):
    pods = pod("before", cpu="1"), pod("cursed", labels={"fault": fault}, priority=1), pod("after", cpu="2")
    simulation = Simulation(*CLUSTER, *pods, config=config(*order))
    assert simulation.waiting == {"cursed": ("SchedulerError", "plugin Faulty failed: RuntimeError('boom')")}
    assert (simulation.bound, simulation.evicted) == ({"before": "a", "after": "a"}, [])
    assert contents(simulation.worker.snapshot) == contents(Snapshot.of(simulation.state))


@FAULTS
def test_scheduler_lets_the_exception_through_and_stays_usable(fault):
    scheduler, probe = scheduler_with(*CLUSTER, config=config("Faulty")), pod("new", cpu="1")
    before = scheduler.explain(probe)
    with pytest.raises(RuntimeError, match="boom"):
        scheduler.explain(pod("cursed", labels={"fault": fault}, priority=1))
    assert scheduler.explain(probe) == before
