"""Hints may wake a pod in vain, but with the offers they must miss nothing."""

from asched.engine.filtering import objections
from asched.queue.fairness import Fairness
from asched.queue.hints import hints_of
from asched.queue.line import Line
from asched.queue.offers import Offers
from tests.engine.histories import CONFIGURATION, World, and_each_feature, for_histories


def failure_of(pod, engine):
    plan = engine.plan(pod)
    return None if engine.best_row(plan) else engine.diagnose(pod, plan).failure


def is_woken(pod, failure, changes, world):
    """By a hint, or by an offer of room on a node that the change has freed."""
    line = Line(CONFIGURATION, world.state.catalog, Fairness(world.state, 1))
    line.add(pod, failure, 1)
    offers = Offers(world.state, CONFIGURATION, line)
    offers.note_freed(changes)
    rows = filter(None, map(world.snapshot.live_row, offers._freed))
    is_offered = any(not objections(world.engine.plan(pod), row, world.snapshot) for row in rows)
    return is_offered or any(line.helped_by(hint, 0) for hint in hints_of(changes))


def nominee_brings_its_disk(failure, changes):
    """The one known miss. A new nomination is no hint, yet on a node whose volume slots are promised to other nominees,
    a pod passes once one more nominee would attach its very disk. The time limit of the unschedulable place covers it.
    """
    return "NodeVolumeLimits" in failure.plugins and any(getattr(new, "nominated", "") for _, new in changes)


def test_a_change_that_makes_a_refused_pod_feasible_wakes_it():
    lifted = set()

    @for_histories(100, sizes=[1, 1, 2, 3])
    @and_each_feature(5, size=1)
    def play(history):
        setting, events = history
        world = World(*setting, probes=12)
        failures = [failure_of(pod, world.engine) for pod in world.probes]
        for event in events:
            changes = world.play(*event)
            before, failures = failures, [failure_of(pod, world.engine) for pod in world.probes]
            for pod, old, new in zip(world.probes, before, failures, strict=True):
                if old and not new and not nominee_brings_its_disk(old, changes):
                    assert is_woken(pod, old, changes, world), (pod, old, changes)
                    lifted.update(old.plugins)

    play()
    filters = {plugin.name for plugin in CONFIGURATION.profiles["default-scheduler"].filters if plugin.wakes_on}
    assert filters - lifted == {"NodeName"}  # No pending pod names a node.
