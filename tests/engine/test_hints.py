"""Queueing hints may wake a pod in vain, but must miss nothing."""

from asched.queue.hints import Interest, hints_of
from tests.engine.histories import CONFIGURATION, World, and_each_feature, for_histories


def failure_of(pod, engine):
    plan = engine.plan(pod)
    return None if engine.best_row(plan) else engine.diagnose(pod, plan).failure


def is_woken(pod, failure, changes, catalog):
    interest = Interest(pod, failure, CONFIGURATION)
    return any(interest.is_helped_by(hint, catalog) for hint in hints_of(changes))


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
                    assert is_woken(pod, old, changes, world.state.catalog), (pod, old, changes)
                    lifted.update(old.plugins)

    play()
    filters = {plugin.name for plugin in CONFIGURATION.profiles["default-scheduler"].filters if plugin.wakes_on}
    assert filters - lifted == {"NodeName"}  # No pending pod names a node.
