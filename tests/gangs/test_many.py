"""Four workers place gangs on a cluster that holds a third of them."""

from collections import Counter, defaultdict
from random import Random

import pytest

from asched.state.records import INTAKE, NODES, Bind, Outcome
from tests.simulation.load import CONFIGURATION
from tests.simulation.messages import Finished, GroupSent, NodeSent, PodSent
from tests.simulation.processes import start_services
from tests.simulation.world import Observer, World

GANGS, NODE_MILLI = 200, 32_000


class Fleet(Observer):
    """Each gang runs for a while, and then all its members end."""

    def __init__(self, *, batch):
        random = Random(0)
        self.sizes = {f"gang{number}": random.randint(2, 32) for number in range(GANGS)}
        self.milli = {gang: random.choice((1000, 2000, 4000)) for gang in self.sizes}
        self.started, self.used, self.most_running = set(), Counter(), 0
        self._running = set()
        self.world = world = World(0, CONFIGURATION, self)
        start_services(world, workers=4, copies=1)
        total_milli = sum(size * self.milli[gang] for gang, size in self.sizes.items())
        world.inboxes[NODES] += [NodeSent(f"node-{n}", NODE_MILLI) for n in range(total_milli // 3 // NODE_MILLI)]
        world.run(2)
        members = [
            PodSent(f"{gang}-{rank}", f"{gang}-{rank}", self.milli[gang], gang=gang, batch=batch)
            for gang, size in self.sizes.items()
            for rank in range(size)
        ]
        random.shuffle(members)
        world.inboxes[INTAKE] += [*(GroupSent(*each) for each in self.sizes.items()), *members]
        world.send(INTAKE, None)

    def appended(self, position, entry):
        bound = defaultdict(list)
        for step in (step for record in entry.records if isinstance(record, Outcome) for step in record.steps):
            if isinstance(step, Bind):
                bound[step.uid.partition("-")[0]].append(step)
        for gang, binds in bound.items():
            assert len(binds) == self.sizes[gang] and gang not in self.started
            self.started.add(gang)
            self._running.add(gang)
            for bind in binds:
                self.used[bind.node] += self.milli[gang]
                assert self.used[bind.node] <= NODE_MILLI
            self.world.after(self.world.random.choice((1, 1.5, 2)), self._end, gang, binds)
        self.most_running = max(self.most_running, len(self._running))

    def _end(self, gang, binds):
        self._running.remove(gang)
        for bind in binds:
            self.used[bind.node] -= self.milli[gang]
            self.world.store(NODES, Finished(bind.uid, bind.uid, bind.node))


@pytest.mark.parametrize("batch", [False, True], ids=["default-scheduler", "asched-batch"])
def test_no_gang_is_partly_bound_and_all_run(batch):
    fleet = Fleet(batch=batch)
    while len(fleet.started) < GANGS:
        assert fleet.world.now < 20, "some gangs never start"
        fleet.world.run(0.5)
    assert GANGS / 4 < fleet.most_running < GANGS * 2 / 3
