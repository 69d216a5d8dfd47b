"""Pods: templates with the rules of their family, and the running pods and probes made of them."""

import copy
import uuid

from conformance.corpus import Json, manifest
from conformance.generate.affinity import REQUIRED, node_affinity, pod_affinity
from conformance.generate.draft import Draft
from conformance.generate.images import POD_IMAGES
from conformance.generate.labels import APPS, NODE_LABELS, REVISIONS, TIERS, ZONE, expression
from conformance.generate.objects import PRIORITIES
from conformance.generate.oddities import add_pod_oddities
from conformance.generate.ports import add_ports
from conformance.generate.resources import CPUS, MEMORIES, add_resources
from conformance.generate.spread import spread_constraints
from conformance.generate.statuses import resize_status
from conformance.generate.storage import storage_volumes
from conformance.generate.taints import toleration
from conformance.generate.volumes import pod_volume


def pod_labels(draft: Draft) -> Json:
    dice = draft.dice
    return {
        "app": dice.choices(APPS, [5, 3, 1, 1])[0],
        **dice.maybe(0.7, tier=dice.choice(TIERS)),
        **dice.maybe(0.8, rev=dice.choice(REVISIONS)),
    }


def containers_spec(draft: Draft, resident: bool) -> Json:
    dice, images = draft.dice, draft.uses("images")

    def container(name: str) -> Json:
        requests = {"cpu": dice.choice(CPUS[:6]), "memory": dice.choice(MEMORIES[:6])}
        image = dice.choice(POD_IMAGES) if images else "app"
        return {"name": name, "image": image, **dice.maybe(0.9, resources={"requests": requests})}

    elaborate = images or draft.uses("resources") or draft.uses("ports")
    spec = {"containers": [container(f"c{n}") for n in range(dice.choice([1, 1, 2, 3]) if elaborate else 1)]}
    if elaborate and dice.chance(0.4):
        spec["initContainers"] = [
            container(f"init{n}") | dice.maybe(0.45, restartPolicy="Always") for n in range(dice.randint(1, 3))
        ]
    if draft.crowded:
        cpu = dice.choice(["500m", "750m", "1", "1250m"] if resident else ["500m", "1", "1500m", "2", "3", "4"])
        spec["containers"][0]["resources"] = {"requests": {"cpu": cpu, "memory": dice.choice(MEMORIES)}}
    elif not resident and dice.chance(0.025):
        spec["containers"][0]["resources"] = {"requests": {"cpu": dice.choice(["10", "24"]), "memory": "20Gi"}}
    return spec


def pod_template(draft: Draft, resident: bool = False) -> Json:
    """A pod with no name. A resident is one that runs from the start."""
    dice, labels = draft.dice, pod_labels(draft)
    namespace = dice.choice(draft.namespaces) if dice.chance(0.2 if draft.family == "spread" else 0.35) else "default"
    spec, app = containers_spec(draft, resident), labels["app"]
    affinity: Json = {}
    if draft.uses("resources") and not (draft.crowded and resident):
        add_resources(dice, spec)
    if draft.uses("ports"):
        add_ports(dice, spec)
    if draft.uses("volumes"):
        namespace = "default" if dice.chance(0.97) else namespace  # Every claim is in `default`.
        spec["volumes"] = pod_volumes(draft, namespace, resident)
    if "storage" in draft.features:
        spec["volumes"] = storage_volumes(dice, resident)
    if "odd" in draft.features:
        add_pod_oddities(dice, spec, affinity, list(draft.nodes), resident)
    if draft.uses("pod_affinity") and dice.chance(0.45 if resident else 0.85):
        affinity |= pod_affinity(dice, app)
    if not resident:
        add_placement(draft, spec, affinity, app)
    if draft.uses("priorities") and dice.chance(0.9):
        weights = [3, 4, 4, 1, 0.3, 0.3, 0.2] if resident else [0.3, 1, 2, 4, 1, 3, 0.5]
        spec["priorityClassName"] = dice.choices([*PRIORITIES, "system-cluster-critical"], weights)[0]
    metadata: Json = dice.maybe(0.96, labels=labels)
    kinds = ("ReplicaSet", "StatefulSet", "ReplicationController")
    if (owners := [each for each in draft.of_kind(*kinds) if each["metadata"]["name"] == app]) and dice.chance(0.75):
        owner = dice.choice(owners)
        reference = {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": app}
        reference["uid"] = str(uuid.uuid5(uuid.NAMESPACE_OID, owner["kind"] + app))
        metadata["ownerReferences"] = [reference | dice.maybe(0.9, controller=True)]
    return manifest(
        "v1", "Pod", "", namespace, metadata=metadata, spec=spec | ({"affinity": affinity} if affinity else {})
    )


def add_placement(draft: Draft, spec: Json, affinity: Json, app: str) -> None:
    """The rules that matter only while a pod is being scheduled."""
    dice = draft.dice
    if "taints" in draft.features and dice.chance(0.75):
        spec["tolerations"] = dice.several(lambda: toleration(dice), 1, 2, 3, 4)
    if draft.uses("node_affinity"):
        if dice.chance(0.85):
            affinity["nodeAffinity"] = node_affinity(dice, list(draft.nodes), 0.55)
        if dice.chance(0.25):
            labels = dice.some(list(NODE_LABELS), 1, dice.choice([1, 2]))
            spec["nodeSelector"] = {label: dice.choice(NODE_LABELS[label]) for label in labels}
    elif draft.uses("narrow"):  # Few nodes left, so that the family's own filter empties the list.
        spec["nodeSelector"] = dice.choice([{ZONE: dice.choice(draft.zones)}, {"disk": "ssd"}])
    if spec.get("runtimeClassName") == "microvm":  # Its own selector must not be contradicted.
        spec.get("nodeSelector", {}).pop("disk", None)
    if draft.uses("spread") and dice.chance(0.7):
        spec["topologySpreadConstraints"] = spread_constraints(dice, app)
        if draft.family == "spread" and dice.chance(0.15):  # Held to one zone yet spread over all: soon stuck.
            rule = {"topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", "nodeAffinityPolicy": "Ignore"}
            spec["topologySpreadConstraints"] = [spec["topologySpreadConstraints"][0] | rule]
            in_zone = expression(ZONE, "In", [dice.choice(draft.zones)])
            terms = [{"matchExpressions": [each]} for each in (in_zone, expression(ZONE, "DoesNotExist"))]
            affinity["nodeAffinity"] = {REQUIRED: {"nodeSelectorTerms": terms}}
            spec.pop("nodeSelector", None)


def pod_volumes(draft: Draft, namespace: str, resident: bool) -> list[Json]:
    claims = [each["spec"]["claimRef"]["name"] for each in draft.of_kind("PersistentVolume")]
    sources = draft.dice.several(lambda: pod_volume(draft.dice, claims), 1, 1, 2, 2, 3)
    if resident:  # A pod cannot have started with a broken claim.
        usable = [None, *claims] if namespace == "default" else [None]
        sources = [each for each in sources if each.get("persistentVolumeClaim", {}).get("claimName") in usable]
    return [{"name": f"v{number}", **source} for number, source in enumerate(sources)]


def add_running(draft: Draft, template: Json, node: str) -> None:
    pod = copy.deepcopy(template)
    pod["metadata"]["name"] = f"pod-{len(draft.pods)}"
    pod["spec"]["nodeName"] = node
    if "priorities" in draft.features:
        pod["status"] = {"startTime": draft.start_time()}
    if "resize" in draft.features and draft.dice.chance(0.7):
        pod["status"] = resize_status(draft.dice, pod["spec"])
    if draft.dice.chance(0.12 if draft.family == "spread" else 0.03):
        pod["metadata"]["deletionTimestamp"] = "2025-01-02T00:00:00Z"
    elif draft.uses("resources") and draft.dice.chance(0.06):
        pod.setdefault("status", {})["phase"] = draft.dice.choice(["Succeeded", "Failed"])
    draft.pods.append(pod)


def probe(draft: Draft, template: Json, name: str) -> Json:
    pod = copy.deepcopy(template)
    pod["metadata"]["name"] = name
    draft.pods.append(pod)
    return {"probe": pod, **({"startTime": draft.start_time()} if "priorities" in draft.features else {})}
