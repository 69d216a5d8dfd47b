import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from asched.commit.binder import Binder
from asched.engine import reservations
from asched.engine.preemption.rights import Rights
from asched.queue.hints import Interest
from asched.queue.offers import Offers
from asched.snapshot.devices import Layout
from asched.snapshot.held_room import HeldRoom
from asched.state.gangs import Gangs
from asched.state.lifecycle import PodLifecycle
from asched.state.records import BINDER, Bind
from asched.state.state import State
from tests.simulation.audit import ViolationError
from tests.simulation.scenario import Scenario


def test_the_promises_hold_under_faults():
    seen = Counter()
    for seed in range(30):
        print(f"python -m tests.simulation --seed {seed}")
        seen += Scenario(seed).run()
    assert seen.keys() == {
        *("Bound", "DeadlineExceeded", "Deleted", "Preempted", "Reclaimed", "Replaced", "Tainted"),
        *("beside held room", "conflict", "gang", "reservation", "restart", "shared device", "void placement"),
    }


def test_a_seed_gives_the_same_run_in_another_process():
    command, root = [sys.executable, "-m", "tests.simulation", "--seed=7", "--seeds=2"], Path(__file__).parents[2]
    output = subprocess.run(command, cwd=root, capture_output=True, text=True, check=True).stdout
    seen = Scenario(7).run() + Scenario(8).run()
    assert output == f"2 of 2 seeds passed, {', '.join(f'{count} {what}' for what, count in sorted(seen.items()))}\n"


def search(prepare=lambda world: None):
    for seed in range(300):
        scenario = Scenario(seed)
        prepare(scenario.world)
        scenario.run()


def test_a_binder_that_does_not_recheck_is_caught(monkeypatch):
    recheck = Binder._recheck
    monkeypatch.setattr(
        Binder, "_recheck", lambda self, pod, step: step if isinstance(step, Bind) else recheck(self, pod, step)
    )
    with pytest.raises(ViolationError, match=r"no hard rule is broken|overfilled"):
        search()


def test_a_binder_with_no_fence_is_caught():
    with pytest.raises(ViolationError, match=r"no hard rule is broken|one pod, one node|overfilled"):
        search(lambda world: world.fenced.remove(BINDER))


def forgetful(store):
    return lambda self, old, new: None if old is None and new.name == "pod-3" else store(self, old, new)


def step_by_step(place):
    def broken(self, placement):
        with pytest.MonkeyPatch.context() as patch:
            pending = [step for step in placement if (pod := self.by_key.get(step.key)) and pod.uid == step.uid]
            if is_split := len(pending) < len(placement) and isinstance(placement[0], Bind):
                patch.setattr(Gangs, "would_split", lambda *_: False)
            place(self, tuple(pending) if is_split else placement)

    return broken


def without_limits(init):
    def broken(self, *args):
        init(self, *args)
        obstacle = self.engine.obstacle
        self.engine.obstacle = lambda pod: None if (found := obstacle(pod)) and found.reason == "OverLimit" else found

    return broken


def without_departed(restore):
    return lambda self, head, objects, _: restore(self, head, objects, ())


@pytest.mark.parametrize(
    ("kind", "method", "broken", "promise"),
    [
        pytest.param(Interest, "is_helped_by", lambda *_: False, "no wake-up is missed|still nominated", id="no hints"),
        pytest.param(Offers, "note_freed", lambda *_: None, "no wake-up is missed", id="no offers"),
        pytest.param(reservations, "_best", lambda *_: None, "every pod that could fit starts", id="no reservations"),
        pytest.param(HeldRoom, "against", lambda *_: [], "held room is kept", id="no held room"),
        pytest.param(Layout, "tightest", lambda *_: 0, "never overfilled", id="one device for all"),
        pytest.param(State, "after_nodes", property(lambda _: 0, lambda *_: None), "order", id="no waiting for nodes"),
        pytest.param(PodLifecycle, "store", forgetful(PodLifecycle.store), "nothing is lost", id="a lost pod"),
        pytest.param(State, "restore", without_departed(State.restore), "followers agree", id="half a checkpoint"),
    ],
)
def test_other_faults_are_caught(monkeypatch, kind, method, broken, promise):
    monkeypatch.setattr(kind, method, broken, raising=False)
    with pytest.raises(ViolationError, match=promise):
        search()


@pytest.mark.parametrize(
    ("kind", "method", "broken", "promise"),
    [
        pytest.param(Gangs, "would_split", lambda *_: False, "all or nothing", id="no count of a gang's members"),
        pytest.param(PodLifecycle, "place", step_by_step(PodLifecycle.place), "all or nothing", id="no void placement"),
        pytest.param(Binder, "__init__", without_limits(Binder.__init__), "limits hold", id="no recheck of limits"),
        pytest.param(Rights, "_spare", lambda _, pod: {pod.key}, "a victim gang goes whole", id="no whole victims"),
    ],
)
def test_faults_with_gangs_and_queues_are_caught(monkeypatch, kind, method, broken, promise):
    monkeypatch.setattr(kind, method, broken)
    with pytest.raises(ViolationError, match=promise):
        for seed in range(300):
            scenario = Scenario(seed)
            scenario.has_gangs = scenario.has_queues = True
            scenario.storm()
