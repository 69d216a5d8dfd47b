"""Changes to the cluster between probes."""

import json

from conformance.corpus import Json
from conformance.generate.draft import Draft
from conformance.generate.nodes import new_node, node_amounts, node_images, node_labels, node_spec
from conformance.generate.pods import pod_labels
from conformance.generate.taints import taints


def mutation(draft: Draft) -> Json:
    makers = [delete_pod, edit_pod, edit_node, delete_node, add_node, edit_object]
    while True:
        if step := draft.dice.choices(makers, [4, 4, 8, 1.5, 2, 1.5])[0](draft):
            return step


def some_pod(draft: Draft) -> Json | None:
    """Often a recent probe, since it bears most on the next one."""
    return draft.dice.choice(draft.pods[-4:] if draft.dice.chance(0.5) else draft.pods) if draft.pods else None


def delete_pod(draft: Draft) -> Json | None:
    if pod := some_pod(draft):
        draft.pods.remove(pod)
    return pod and {"delete": pod}


def edit_pod(draft: Draft) -> Json | None:
    pod = some_pod(draft)
    # Label keys are merged into selectors once, at creation: a manifest cannot show the old values.
    if not pod or "LabelKeys" in json.dumps(pod) or "phase" in pod.get("status", {}):
        return None
    if draft.dice.chance(0.3 if "spread" in draft.features else 0.1):
        return {"edit": pod, "metadata": {"deletionTimestamp": "2025-01-02T00:00:00Z"}}
    return {"edit": pod, "metadata": {"labels": pod_labels(draft)}}


def edit_node(draft: Draft) -> Json:
    name = draft.dice.choice(list(draft.nodes))
    node = draft.nodes[name]
    parts = ["labels", "amounts", *(part for part in ("taints", "images") * 2 if part in draft.features)]
    part = draft.dice.choice(parts)
    if part == "labels":
        node["metadata"]["labels"] = node_labels(draft, name)
    elif part == "taints":
        node["spec"] = draft.dice.choice([node_spec(draft), {"taints": taints(draft.dice)}])
    elif part == "images":
        node["status"].pop("images", None)
        node["status"] |= node_images(draft)
    else:
        node["status"] = node_amounts(draft) | {k: v for k, v in node["status"].items() if k == "images"}
    return {"apply": node}


def delete_node(draft: Draft) -> Json | None:
    """Its pods stay behind, and count again if the node returns."""
    if len(draft.nodes) <= 4 or "nominations" in draft.features:  # asched ends the nominations on a deleted node.
        return None
    draft.deleted_nodes.append(draft.dice.choice(list(draft.nodes)))
    return {"delete": draft.nodes.pop(draft.deleted_nodes[-1])}


def add_node(draft: Draft) -> Json | None:
    if len(draft.nodes) >= 20:
        return None
    returning = draft.deleted_nodes and draft.dice.chance(0.7)
    name = draft.deleted_nodes.pop() if returning else f"node-{len(draft.nodes) + len(draft.deleted_nodes)}"
    draft.nodes[name] = new_node(draft, name)
    return {"apply": draft.nodes[name]}


def edit_object(draft: Draft) -> Json | None:
    kinds = ["Service", "ReplicaSet", "PodDisruptionBudget", "CSINode", "VolumeAttachment", "CSIStorageCapacity"]
    candidates = draft.of_kind(*kinds, *(["Namespace"] if "pod_affinity" in draft.features else []))
    if not candidates:
        return None
    chosen = draft.dice.choice(candidates)
    if chosen["kind"] == "Namespace":
        was_prod = chosen["metadata"].get("labels") == {"env": "prod"}
        chosen["metadata"]["labels"] = {"env": "test" if was_prod else "prod"}
    elif chosen["kind"] == "PodDisruptionBudget":
        chosen["status"] = {"disruptionsAllowed": 0 if chosen["status"]["disruptionsAllowed"] else 3}
    else:
        draft.objects.remove(chosen)
        return {"delete": chosen}
    return {"apply": chosen}
