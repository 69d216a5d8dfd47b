"""Turns generated scenarios into recorded ones, which hold kube-scheduler's answers."""

import copy
from contextlib import suppress

from conformance import corpus
from conformance.cluster import Cluster, RetriedError
from conformance.corpus import Json, key

RESTARTS = 4


def record(cluster: Cluster, scenario: Json) -> Json:
    """Play the scenario, starting over if the scheduler retried a probe before it could be removed."""
    for _ in range(RESTARTS):
        with suppress(RetriedError):
            return _play(cluster, scenario)
    return _play(cluster, scenario)


def _play(cluster: Cluster, scenario: Json) -> Json:
    cluster.reset(scenario)
    steps = []
    for step in scenario["steps"]:
        if target := step.get("edit") or step.get("delete"):
            if not (current := cluster.live.get(key(target))):
                continue  # A probe that did not fit, or a victim.
            edited = current | {"metadata": current["metadata"] | step.get("metadata", {})}
            step = {"apply": edited} if "edit" in step else {"delete": current}
        steps.append(cluster.play(step))
        if preemption := steps[-1].get("expect", {}).get("preemption"):
            # Whether a nomination there survives is not compared. No barrier shows that a pending pod has gone.
            if nominee := cluster.live.get(("Pod", "default", f"nominee-{preemption['node']}")):
                cluster.stop_scheduler()
                steps.append(cluster.play({"delete": nominee}))
            for victim in preemption["victims"]:
                namespace, name = victim.split("/")
                steps.append(cluster.play({"delete": cluster.live["Pod", namespace, name]}))
            steps.append(cluster.play({"apply": corpus.running(step, preemption["node"])}))
        elif "probe" in step:
            steps += [{"apply": each} for each in cluster.marked]
    return copy.deepcopy(scenario | {"steps": steps})
