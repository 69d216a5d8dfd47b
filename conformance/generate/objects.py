"""The objects beside nodes and pods: namespaces, classes, budgets, workloads and storage."""

from conformance.corpus import Json, manifest
from conformance.generate.affinity import pod_selector
from conformance.generate.draft import Draft
from conformance.generate.labels import APPS
from conformance.generate.resources import RUNTIMES
from conformance.generate.spread import workload
from conformance.generate.storage import add_storage
from conformance.generate.volumes import DRIVERS, claim, csi_node, persistent_volume

PRIORITIES = {"scavenger": -10, "low": 10, "normal": 100, "high": 1000, "patient": 5000, "top": 1_000_000}


def add_objects(draft: Draft) -> None:
    dice, add = draft.dice, draft.objects.append
    for name in draft.namespaces:
        labels = dice.maybe(0.8, labels={"env": dice.choice(["prod", "test"])})
        add(manifest("v1", "Namespace", name, metadata=labels))
    if "resources" in draft.features:
        for name, body in RUNTIMES.items():
            add(manifest("node.k8s.io/v1", "RuntimeClass", name, handler=name, **body))
    if "priorities" in draft.features:
        default = dice.choice([None, "low", "normal"])
        for name, value in PRIORITIES.items():
            extras: Json = {"globalDefault": True} if name == default else {}
            extras |= {"preemptionPolicy": "Never"} if name == "patient" else {}
            add(manifest("scheduling.k8s.io/v1", "PriorityClass", name, value=value, **extras))
        for app in dice.some(APPS, 1, 4):
            spec = {"minAvailable": 1, **dice.maybe(0.95, selector=pod_selector(dice, app))}
            namespace = dice.choice(["default"] * 5 + ["team-a"])
            add(manifest("policy/v1", "PodDisruptionBudget", app, namespace, spec=spec, status=budget_status(draft)))
    if "spread" in draft.features:
        for app in APPS:
            for kind in dice.some(["Service", "Service", "ReplicaSet", "StatefulSet", "ReplicationController"], 1, 2):
                if not any(each["metadata"]["name"] == app for each in draft.of_kind(kind)):
                    add(workload(dice, kind, app, dice.choice(["default"] * 7 + ["team-a"])))
    if "storage" in draft.features:
        add_storage(draft)
    if "volumes" in draft.features:
        add(manifest("storage.k8s.io/v1", "StorageClass", "standard", provisioner=DRIVERS[0]))
        for number in range(12 if draft.family == "volumes" else 5):
            draft.objects += persistent_volume(dice, number, draft.zones, list(draft.nodes))
        prebound = claim("prebound", volumeName="pv-0")  # Names its volume, but is not yet marked as bound.
        del prebound["metadata"]["annotations"], prebound["status"]
        draft.objects += [claim("unbound", storageClassName="standard"), claim("classless"), prebound]
        add(claim("dangling", volumeName="absent"))
        add(claim("lost", volumeName="absent") | {"status": {"phase": "Lost"}})
        draft.objects += [csi_node(dice, node) for node in draft.nodes if dice.chance(0.9)]


def budget_status(draft: Draft) -> Json:
    status: Json = {"disruptionsAllowed": draft.dice.choice([0, 0, 0, 1, 1, 2])}
    evicted = {f"pod-{number}": "2025-01-02T00:00:00Z" for number in draft.dice.sample(range(16), 4)}
    return status | draft.dice.maybe(0.2, disruptedPods=evicted)
