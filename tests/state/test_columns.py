"""The snapshot's columns of resources."""

import tracemalloc

from asched import Scheduler
from tests.support import manifests as m


def test_resources_that_no_pod_asks_for_cost_no_column():
    scheduler = Scheduler()
    for number in range(500):
        scheduler.apply(m.node(f"plain-{number}"))
    tracemalloc.start()
    try:
        for number in range(30):
            scheduler.apply(m.node(f"odd-{number}", resources={f"example.com/{number}-{n}": 1 for n in range(60)}))
        held_bytes, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held_bytes < 30 * 60 * 500 * 8 / 4


def test_a_resource_is_counted_however_many_others_were_asked_for_since():
    names = [f"example.com/{number}" for number in range(600)]
    scheduler = Scheduler()
    for start in range(0, len(names), 60):
        scheduler.apply(m.node(f"n{start}", pods=200, resources=dict.fromkeys(names[start : start + 60], 2)))
    for turn, fits in enumerate([True, True, False]):
        pods = [m.pod(f"p{turn}-{number}", resources={name: 1}) for number, name in enumerate(names)]
        assert {scheduler.schedule(pod).node is not None for pod in pods} == {fits}
