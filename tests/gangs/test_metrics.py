"""The metrics of queues, from the state machines alone."""

from asched_services.queue_metrics import MOST_QUEUES, MOST_RESOURCES, QueueMeter
from tests.support import manifests as m
from tests.support.rig import Rig, deleted
from tests.support.sharing import in_queue, queue


def metered(*manifests):
    rig = Rig(*manifests)
    meter = QueueMeter(rig.state)
    rig.observers.append(meter.observe)

    def samples(name):
        families = meter.families(rig.queue.fairness.accounts)
        return [(each.labels, each.value) for family in families for each in family.samples if each.name == name]

    return rig, samples


def test_a_reclaim_counts_against_the_victims_queue_and_those_above_it():
    queues = queue("a", quota={"cpu": 1}), queue("org"), queue("b", parent="org")
    rig, samples = metered(m.node("n", cpu="1"), *queues, m.pod("lent", cpu="1", node="n", labels=in_queue("b")))
    rig.send(m.pod("owner", cpu="1", labels=in_queue("a")))
    rig.settle()
    counts = {labels["queue"]: value for labels, value in samples("asched_queue_reclaimed_pods_total")}
    assert counts == {"a": 0, "default": 0, "org": 1, "b": 1}
    rig.send(deleted("Queue", "b"))
    assert "b" not in {labels["queue"] for labels, _ in samples("asched_queue_reclaimed_pods_total")}


def test_the_series_are_bounded_and_keep_the_upper_queues():
    quota = {f"example.com/r{number}": 1 for number in range(2 * MOST_RESOURCES)}
    teams = [queue(f"a{number}", parent="z") for number in range(MOST_QUEUES)]
    _, samples = metered(*teams, queue("z", quota=quota))
    labels = [labels for labels, _ in samples("asched_queue_used")]
    assert len({each["queue"] for each in labels} | {"z"}) == MOST_QUEUES
    assert len({each["resource"] for each in labels}) <= MOST_RESOURCES


def test_without_a_queue_only_the_gangs_are_counted():
    _, samples = metered(m.node("n"), m.pod("web"))
    assert (samples("asched_waiting_gangs"), samples("asched_queue_used")) == ([({}, 0)], [])
