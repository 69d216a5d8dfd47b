"""Puts a scenario together: a cluster, then probes mixed with changes to it.

Where a probe lands is not known here, so a step may name a pod that is gone; the recorder drops such steps.
"""

import copy
import json
import uuid
from datetime import datetime, timedelta

from conformance.corpus import Json, manifest
from conformance.generate.affinity import REQUIRED, node_affinity, pod_affinity, pod_selector
from conformance.generate.configuration import configuration
from conformance.generate.dice import Dice
from conformance.generate.families import FAMILIES
from conformance.generate.images import NODE_IMAGES, POD_IMAGES
from conformance.generate.labels import (
    APPS,
    BETA_ZONE,
    CSI_ZONES,
    HOST,
    NAMESPACES,
    NODE_LABELS,
    REGION,
    REVISIONS,
    TIERS,
    ZONE,
    ZONES,
    expression,
)
from conformance.generate.ports import add_ports
from conformance.generate.resources import CPUS, FPGA, GPU, MEMORIES, RUNTIMES, add_resources
from conformance.generate.spread import spread_constraints, workload
from conformance.generate.taints import taints, toleration
from conformance.generate.volumes import DRIVERS, claim, csi_node, persistent_volume, pod_volume

PRIORITIES = {"scavenger": -10, "low": 10, "normal": 100, "high": 1000, "patient": 5000, "top": 1_000_000}


class Builder:
    """Builds one scenario, and tracks the objects that a later step may change."""

    def __init__(self, seed: int, family: str, number: int) -> None:
        self.dice = dice = Dice(f"{seed}/{family}/{number}")
        self.family, self.number, self.features = family, number, FAMILIES[family]
        # Preemption happens only in a full cluster.
        self.crowded = family == "preemption" or (family == "mixed" and number % 3 == 1)
        self.zones = dice.some(ZONES, 2, 4)
        self.namespaces = NAMESPACES if "pod_affinity" in self.features or "spread" in self.features else ["default"]
        self.start_offsets_s = dice.sample(range(86_400), 1000)  # Distinct, as they break preemption's ties.
        self.nodes: dict[str, Json] = {}
        self.deleted_nodes: list[str] = []
        self.objects: list[Json] = []
        self.pods: list[Json] = []

    def uses(self, feature: str) -> bool:
        return self.dice.chance(self.features.get(feature, 0))

    def of_kind(self, *kinds: str) -> list[Json]:
        return [each for each in self.objects if each["kind"] in kinds]

    def start_time(self) -> str:
        return (datetime(2025, 1, 1) + timedelta(seconds=self.start_offsets_s.pop())).isoformat() + "Z"

    def build(self) -> Json:
        dice = self.dice
        config = configuration(dice, self.number) if self.uses("config") else None
        sizes = [(4, 8)] if self.crowded else [(4, 7), (6, 12), (8, 20)]
        for number in range(dice.randint(*dice.choice(sizes))):
            self.nodes[f"node-{number}"] = self.node(f"node-{number}")
        self.add_objects()
        templates = [self.template() for _ in range(5)]
        for node in self.nodes:
            for _ in range(dice.randint(3, 5) if self.crowded else dice.choice([0, 1, 1, 2, 3])):
                reused = not self.crowded and dice.chance(0.4)
                self.add_running(dice.choice(templates) if reused else self.template(resident=True), node)
        objects = copy.deepcopy([*self.objects, *self.nodes.values(), *self.pods])
        steps, template = [], templates[0]
        for number in range(dice.randint(21, 25)):
            if number and dice.chance(0.25):
                steps.append(copy.deepcopy(self.mutation()))
                continue
            steps.append(self.probe(template, f"probe-{number}"))
            if dice.chance(0.48):
                templates.append(self.template())
                template = dice.choice(templates) if dice.chance(0.3) else templates[-1]
        return {"name": f"{self.family}-{self.number}", "config": config, "objects": objects, "steps": steps}

    # Nodes

    def node(self, name: str) -> Json:
        node = manifest("v1", "Node", name, metadata={"labels": self.node_labels(name)})
        return node | {"spec": self.node_spec(), "status": self.node_amounts() | self.node_images()}

    def node_labels(self, name: str) -> Json:
        dice = self.dice
        choices = NODE_LABELS | {ZONE: self.zones}
        labels = {label: dice.choice(values) for label, values in choices.items() if dice.chance(0.86)}
        if dice.chance(0.96):
            labels[HOST] = name
        if zone := labels.get(ZONE):
            labels[REGION] = zone[:-2]
            if "volumes" in self.features:
                labels |= dict.fromkeys(CSI_ZONES + ((BETA_ZONE,) if dice.chance(0.3) else ()), zone)
        return labels

    def node_spec(self) -> Json:
        spec = self.dice.maybe(0.8, taints=taints(self.dice)) if self.uses("taints") else {}
        return spec | (self.dice.maybe(0.15, unschedulable=True) if self.uses("taints") else {})

    def node_amounts(self) -> Json:
        dice = self.dice
        amounts = {
            "cpu": dice.choice(["3", "4", "3920m", "5"] if self.crowded else ["2", "4", "7910m", "8", "12", "32"]),
            "memory": dice.choice(["6Gi", "8Gi", "7629484Ki", "16Gi", "30G", "64Gi"]),
            "pods": dice.choice(["4", "5", "110", "110", "110"]) if self.crowded else "110",
        }
        if "resources" in self.features:
            extras = {
                GPU: ["0", "1", "4", "8"], FPGA: ["1", "2"], "hugepages-2Mi": ["256Mi", "2Gi"],
                "hugepages-1Gi": ["0", "4Gi"], "pods": ["3", "5", "8", "110"],
            }  # fmt: skip
            amounts |= {name: dice.choice(values) for name, values in extras.items() if dice.chance(0.45)}
            if dice.chance(0.8):
                amounts["ephemeral-storage"] = dice.choice(["18Gi", "50G", "95551679124"])
            if dice.chance(0.05):
                del amounts[dice.choice(["cpu", "memory"])]
        both = {"capacity": amounts | {"cpu": "64", "memory": "128Gi"}, "allocatable": amounts}
        return dice.choice([{"capacity": amounts}, {"allocatable": amounts}, both])

    def node_images(self) -> Json:
        held = self.dice.some(NODE_IMAGES, 0, 6) if self.uses("images") else []
        return {"images": [{"names": names, "sizeBytes": size} for names, size in held]} if held else {}

    # Other objects

    def add_objects(self) -> None:
        dice, add = self.dice, self.objects.append
        for name in self.namespaces:
            labels = dice.maybe(0.8, labels={"env": dice.choice(["prod", "test"])})
            add(manifest("v1", "Namespace", name, metadata=labels))
        if "resources" in self.features:
            for name, body in RUNTIMES.items():
                add(manifest("node.k8s.io/v1", "RuntimeClass", name, handler=name, **body))
        if "priorities" in self.features:
            default = dice.choice([None, "low", "normal"])
            for name, value in PRIORITIES.items():
                extras: Json = {"globalDefault": True} if name == default else {}
                extras |= {"preemptionPolicy": "Never"} if name == "patient" else {}
                add(manifest("scheduling.k8s.io/v1", "PriorityClass", name, value=value, **extras))
            for app in dice.some(APPS, 1, 4):
                spec = {"minAvailable": 1, **dice.maybe(0.95, selector=pod_selector(dice, app))}
                namespace = dice.choice(["default"] * 5 + ["team-a"])
                add(
                    manifest("policy/v1", "PodDisruptionBudget", app, namespace, spec=spec, status=self.budget_status())
                )
        if "spread" in self.features:
            for app in APPS:
                for kind in dice.some(
                    ["Service", "Service", "ReplicaSet", "StatefulSet", "ReplicationController"], 1, 2
                ):
                    if not any(each["metadata"]["name"] == app for each in self.of_kind(kind)):
                        add(workload(dice, kind, app, dice.choice(["default"] * 7 + ["team-a"])))
        if "volumes" in self.features:
            add(manifest("storage.k8s.io/v1", "StorageClass", "standard", provisioner=DRIVERS[0]))
            for number in range(12 if self.family == "volumes" else 5):
                self.objects += persistent_volume(dice, number, self.zones, list(self.nodes))
            prebound = claim("prebound", volumeName="pv-0")  # Names its volume, but is not yet marked as bound.
            del prebound["metadata"]["annotations"], prebound["status"]
            self.objects += [claim("unbound", storageClassName="standard"), claim("classless"), prebound]
            add(claim("dangling", volumeName="absent"))
            add(claim("lost", volumeName="absent") | {"status": {"phase": "Lost"}})
            self.objects += [csi_node(dice, node) for node in self.nodes if dice.chance(0.9)]

    def budget_status(self) -> Json:
        status: Json = {"disruptionsAllowed": self.dice.choice([0, 0, 0, 1, 1, 2])}
        evicted = {f"pod-{number}": "2025-01-02T00:00:00Z" for number in self.dice.sample(range(16), 4)}
        return status | self.dice.maybe(0.2, disruptedPods=evicted)

    # Pods

    def pod_labels(self) -> Json:
        dice = self.dice
        return {
            "app": dice.choices(APPS, [5, 3, 1, 1])[0],
            **dice.maybe(0.7, tier=dice.choice(TIERS)),
            **dice.maybe(0.8, rev=dice.choice(REVISIONS)),
        }

    def containers(self, resident: bool) -> Json:
        dice, images = self.dice, self.uses("images")

        def container(name: str) -> Json:
            requests = {"cpu": dice.choice(CPUS[:6]), "memory": dice.choice(MEMORIES[:6])}
            image = dice.choice(POD_IMAGES) if images else "app"
            return {"name": name, "image": image, **dice.maybe(0.9, resources={"requests": requests})}

        elaborate = images or self.uses("resources") or self.uses("ports")
        spec = {"containers": [container(f"c{n}") for n in range(dice.choice([1, 1, 2, 3]) if elaborate else 1)]}
        if elaborate and dice.chance(0.4):
            spec["initContainers"] = [
                container(f"init{n}") | dice.maybe(0.45, restartPolicy="Always") for n in range(dice.randint(1, 3))
            ]
        if self.crowded:
            cpu = dice.choice(["500m", "750m", "1", "1250m"] if resident else ["500m", "1", "1500m", "2", "3", "4"])
            spec["containers"][0]["resources"] = {"requests": {"cpu": cpu, "memory": dice.choice(MEMORIES)}}
        elif not resident and dice.chance(0.025):
            spec["containers"][0]["resources"] = {"requests": {"cpu": dice.choice(["10", "24"]), "memory": "20Gi"}}
        return spec

    def template(self, resident: bool = False) -> Json:
        """A pod with no name. A resident is one that runs from the start."""
        dice, labels = self.dice, self.pod_labels()
        namespace = dice.choice(self.namespaces) if dice.chance(0.2 if self.family == "spread" else 0.35) else "default"
        spec, app = self.containers(resident), labels["app"]
        affinity: Json = {}
        if self.uses("resources") and not (self.crowded and resident):
            add_resources(dice, spec)
        if self.uses("ports"):
            add_ports(dice, spec)
        if self.uses("volumes"):
            namespace = "default" if dice.chance(0.97) else namespace  # Every claim is in `default`.
            spec["volumes"] = self.volumes(namespace, resident)
        if self.uses("pod_affinity") and dice.chance(0.45 if resident else 0.85):
            affinity |= pod_affinity(dice, app)
        if not resident:
            self.add_placement(spec, affinity, app)
        if self.uses("priorities") and dice.chance(0.9):
            weights = [3, 4, 4, 1, 0.3, 0.3, 0.2] if resident else [0.3, 1, 2, 4, 1, 3, 0.5]
            spec["priorityClassName"] = dice.choices([*PRIORITIES, "system-cluster-critical"], weights)[0]
        metadata: Json = dice.maybe(0.96, labels=labels)
        kinds = ("ReplicaSet", "StatefulSet", "ReplicationController")
        if (owners := [each for each in self.of_kind(*kinds) if each["metadata"]["name"] == app]) and dice.chance(0.75):
            owner = dice.choice(owners)
            reference = {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": app}
            reference["uid"] = str(uuid.uuid5(uuid.NAMESPACE_OID, owner["kind"] + app))
            metadata["ownerReferences"] = [reference | dice.maybe(0.9, controller=True)]
        return manifest(
            "v1", "Pod", "", namespace, metadata=metadata, spec=spec | ({"affinity": affinity} if affinity else {})
        )

    def add_placement(self, spec: Json, affinity: Json, app: str) -> None:
        """The rules that matter only while a pod is being scheduled."""
        dice = self.dice
        if "taints" in self.features and dice.chance(0.75):
            spec["tolerations"] = dice.several(lambda: toleration(dice), 1, 2, 3, 4)
        if self.uses("node_affinity"):
            if dice.chance(0.85):
                affinity["nodeAffinity"] = node_affinity(dice, list(self.nodes), 0.55)
            if dice.chance(0.25):
                labels = dice.some(list(NODE_LABELS), 1, dice.choice([1, 2]))
                spec["nodeSelector"] = {label: dice.choice(NODE_LABELS[label]) for label in labels}
        elif self.uses("narrow"):  # Few nodes left, so that the family's own filter empties the list.
            spec["nodeSelector"] = dice.choice([{ZONE: dice.choice(self.zones)}, {"disk": "ssd"}])
        if spec.get("runtimeClassName") == "microvm":  # Its own selector must not be contradicted.
            spec.get("nodeSelector", {}).pop("disk", None)
        if self.uses("spread") and dice.chance(0.7):
            spec["topologySpreadConstraints"] = spread_constraints(dice, app)
            if self.family == "spread" and dice.chance(0.15):  # Held to one zone yet spread over all: soon stuck.
                rule = {"topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", "nodeAffinityPolicy": "Ignore"}
                spec["topologySpreadConstraints"] = [spec["topologySpreadConstraints"][0] | rule]
                in_zone = expression(ZONE, "In", [dice.choice(self.zones)])
                terms = [{"matchExpressions": [each]} for each in (in_zone, expression(ZONE, "DoesNotExist"))]
                affinity["nodeAffinity"] = {REQUIRED: {"nodeSelectorTerms": terms}}
                spec.pop("nodeSelector", None)

    def volumes(self, namespace: str, resident: bool) -> list[Json]:
        claims = [each["spec"]["claimRef"]["name"] for each in self.of_kind("PersistentVolume")]
        sources = self.dice.several(lambda: pod_volume(self.dice, claims), 1, 1, 2, 2, 3)
        if resident:  # A pod cannot have started with a broken claim.
            usable = [None, *claims] if namespace == "default" else [None]
            sources = [each for each in sources if each.get("persistentVolumeClaim", {}).get("claimName") in usable]
        return [{"name": f"v{number}", **source} for number, source in enumerate(sources)]

    def add_running(self, template: Json, node: str) -> None:
        pod = copy.deepcopy(template)
        pod["metadata"]["name"] = f"pod-{len(self.pods)}"
        pod["spec"]["nodeName"] = node
        if "priorities" in self.features:
            pod["status"] = {"startTime": self.start_time()}
        if self.dice.chance(0.12 if self.family == "spread" else 0.03):
            pod["metadata"]["deletionTimestamp"] = "2025-01-02T00:00:00Z"
        elif self.uses("resources") and self.dice.chance(0.06):
            pod.setdefault("status", {})["phase"] = self.dice.choice(["Succeeded", "Failed"])
        self.pods.append(pod)

    # Steps

    def probe(self, template: Json, name: str) -> Json:
        pod = copy.deepcopy(template)
        pod["metadata"]["name"] = name
        self.pods.append(pod)
        return {"probe": pod, **({"startTime": self.start_time()} if "priorities" in self.features else {})}

    def mutation(self) -> Json:
        makers = [self.delete_pod, self.edit_pod, self.edit_node, self.delete_node, self.add_node, self.edit_object]
        while True:
            if step := self.dice.choices(makers, [4, 4, 8, 1.5, 2, 1.5])[0]():
                return step

    def some_pod(self) -> Json | None:
        """Often a recent probe, since it bears most on the next one."""
        return self.dice.choice(self.pods[-4:] if self.dice.chance(0.5) else self.pods) if self.pods else None

    def delete_pod(self) -> Json | None:
        if pod := self.some_pod():
            self.pods.remove(pod)
        return pod and {"delete": pod}

    def edit_pod(self) -> Json | None:
        pod = self.some_pod()
        # Label keys are merged into selectors once, at creation: a manifest cannot show the old values.
        if not pod or "LabelKeys" in json.dumps(pod) or "phase" in pod.get("status", {}):
            return None
        if self.dice.chance(0.3 if "spread" in self.features else 0.1):
            return {"edit": pod, "metadata": {"deletionTimestamp": "2025-01-02T00:00:00Z"}}
        return {"edit": pod, "metadata": {"labels": self.pod_labels()}}

    def edit_node(self) -> Json:
        name = self.dice.choice(list(self.nodes))
        node = self.nodes[name]
        parts = ["labels", "amounts", *(part for part in ("taints", "images") * 2 if part in self.features)]
        part = self.dice.choice(parts)
        if part == "labels":
            node["metadata"]["labels"] = self.node_labels(name)
        elif part == "taints":
            node["spec"] = self.dice.choice([self.node_spec(), {"taints": taints(self.dice)}])
        elif part == "images":
            node["status"].pop("images", None)
            node["status"] |= self.node_images()
        else:
            node["status"] = self.node_amounts() | {k: v for k, v in node["status"].items() if k == "images"}
        return {"apply": node}

    def delete_node(self) -> Json | None:
        """Its pods stay behind, and count again if the node returns."""
        if len(self.nodes) <= 4:
            return None
        self.deleted_nodes.append(self.dice.choice(list(self.nodes)))
        return {"delete": self.nodes.pop(self.deleted_nodes[-1])}

    def add_node(self) -> Json | None:
        if len(self.nodes) >= 20:
            return None
        returning = self.deleted_nodes and self.dice.chance(0.7)
        name = self.deleted_nodes.pop() if returning else f"node-{len(self.nodes) + len(self.deleted_nodes)}"
        self.nodes[name] = self.node(name)
        return {"apply": self.nodes[name]}

    def edit_object(self) -> Json | None:
        kinds = ["Service", "ReplicaSet", "PodDisruptionBudget", "CSINode"]
        candidates = self.of_kind(*kinds, *(["Namespace"] if "pod_affinity" in self.features else []))
        if not candidates:
            return None
        chosen = self.dice.choice(candidates)
        if chosen["kind"] == "Namespace":
            was_prod = chosen["metadata"].get("labels") == {"env": "prod"}
            chosen["metadata"]["labels"] = {"env": "test" if was_prod else "prod"}
        elif chosen["kind"] == "PodDisruptionBudget":
            chosen["status"] = {"disruptionsAllowed": 0 if chosen["status"]["disruptionsAllowed"] else 3}
        else:
            self.objects.remove(chosen)
            return {"delete": chosen}
        return {"apply": chosen}


def scenario(seed: int, family: str, number: int) -> Json:
    return Builder(seed, family, number).build()
