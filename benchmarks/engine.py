"""Times `Scheduler.schedule` in this process, and the changes between pods."""

import gc
import json
import time
from dataclasses import dataclass

from benchmarks.audit import audit
from benchmarks.manifests import is_deletion, name_of
from benchmarks.workloads import Workload


@dataclass(frozen=True)
class EngineResult:
    bound: int
    us_per_pod: float
    faults: list[str]


def measure(work: Workload) -> EngineResult:
    from asched import Scheduler  # Late, so that no other measurement's process loads it.

    pending = json.loads(json.dumps(work.pending))  # No two pods share an object, as after real decoding.
    changes = [work.changes.get(place, ()) for place in range(len(pending))]
    nodes = []
    gc.freeze()  # These copies are the benchmark's, so the collector's walks over them must not count.
    try:
        scheduler = Scheduler()
        for each in work.cluster():
            scheduler.apply(each)
        began = time.perf_counter()
        for each, before in zip(pending, changes, strict=True):
            for change in before:
                if is_deletion(change):
                    scheduler.delete(change["object"])
                else:
                    scheduler.apply(change)
            nodes.append(scheduler.schedule(each).node)
        elapsed_s = time.perf_counter() - began
    finally:
        gc.unfreeze()
    bindings = [(name_of(each), node) for each, node in zip(pending, nodes, strict=True) if node]
    return EngineResult(len(bindings), 1e6 * elapsed_s / len(pending), audit(work, bindings))
