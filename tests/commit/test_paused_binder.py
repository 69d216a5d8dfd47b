import pytest

from asched.state.records import BINDER, INTAKE, NODES
from tests.simulation.audit import ViolationError
from tests.simulation.messages import NodeSent, PodSent, Term
from tests.simulation.processes import start_services
from tests.simulation.scenario import Scenario
from tests.simulation.world import LEASE_S
from tests.support.manifests import HOSTNAME


def race(*, fenced):
    """The binder checks `one` for the only node and pauses. Its successor gives that node to `two`, which repels it."""
    scenario = Scenario(0)
    world, one = scenario.world, PodSent("one", "1", app="db", repels=Term("db", HOSTNAME))
    if not fenced:
        world.fenced.remove(BINDER)
    start_services(world, workers=2, copies=2)
    scenario.send(NODES, NodeSent("a", 4000))
    world.run(2)
    binder = next(each for each in world.processes if each.address == BINDER and each.active)
    binder.stall_s = 3 * LEASE_S
    scenario.send(INTAKE, one)
    world.run(LEASE_S / 4)
    scenario.send(INTAKE, one._replace(name="two", uid="2", priority=1))
    world.run(4 * LEASE_S)
    scenario.send(NODES, NodeSent("b", 4000))
    world.run(3)
    return scenario.audit.model.decisions


def test_a_binder_that_pauses_between_check_and_commit_cannot_put_rivals_on_one_node():
    assert race(fenced=True) == [("2", "a", ""), ("1", "b", "")]


def test_without_the_fence_it_does():
    with pytest.raises(ViolationError, match="one on a breaks its anti-affinity"):
        race(fenced=False)
