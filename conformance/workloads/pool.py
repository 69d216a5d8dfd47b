"""A random workload, with nodes and volumes of its own.

Only equal pods compete for a pool. So how many of them stay pending does not depend on the order in which they are
created, nor on how ties are broken, and neither is under a scenario's control.
"""

from typing import Any

from conformance.corpus import Json, manifest
from conformance.generate.dice import Dice

SCENARIO = "scenario"
"""The label of all that a scenario has outside its namespace."""
FLAKY = "example.com/flaky"
"""On a pod template: some of its pods never become ready."""
DRIVER = "disk.example.com"
NO_PROVISIONER = "kubernetes.io/no-provisioner"
HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
SCALABLE = ("Deployment", "ReplicaSet", "ReplicationController", "StatefulSet")
_KINDS = (*SCALABLE, "Deployment", "StatefulSet", "Job", "CronJob", "Pod")
_API_VERSIONS = {"ReplicationController": "v1", "Job": "batch/v1", "CronJob": "batch/v1"}


def containers(dice: Dice) -> Json:
    """The fields of a pod's spec that say how large it is."""

    def container(name: str, *sizes: int) -> Json:
        milli = dice.choice(sizes)
        requests = {"requests": {"cpu": f"{milli}m"}}
        limits = {"limits": {"cpu": f"{milli * dice.choice((1, 2))}m"}}
        return {"name": name, "image": "app:1", "resources": dice.choice(({}, requests, limits, requests | limits))}

    spec: Json = {"containers": [container(f"app-{number}", 300, 450, 700) for number in range(dice.choice((1, 1, 2)))]}
    if dice.chance(0.25):
        spec["initContainers"] = [container("init", 200) | dice.maybe(0.5, restartPolicy="Always")]
    if dice.chance(0.1):
        spec["resources"] = {dice.choice(("requests", "limits")): {"cpu": "3500m"}}
    return spec


def workload(kind: str, name: str, namespace: str, template: Json, **spec: Any) -> Json:
    labels = template["metadata"]["labels"]
    if kind in ("Job", "CronJob"):
        template = template | {"spec": template["spec"] | {"restartPolicy": "Never"}}
    else:
        spec["selector"] = labels if kind == "ReplicationController" else {"matchLabels": labels}
    spec["template"] = template
    if kind == "CronJob":
        spec = {"schedule": "0 0 1 1 *", "suspend": spec.pop("suspend", False), "jobTemplate": {"spec": spec}}
    return manifest(_API_VERSIONS.get(kind, "apps/v1"), kind, name, namespace, spec=spec)


class Pool:
    def __init__(self, dice: Dice, namespace: str, app: str) -> None:
        self._dice = dice
        self.namespace = namespace
        self.app = app
        self.name = f"{namespace}-{app}"
        self.kind = dice.choice(_KINDS)
        self.has_storage = dice.chance(0.55)
        self.is_ordered = self.kind == "StatefulSet" and not self.has_storage and dice.chance(0.4)
        self.keeps_apart = not self.has_storage and dice.chance(0.4)
        self._is_tainted = dice.chance(0.2)
        self._attach_limit = dice.choice((None, 1, 2)) if self.has_storage else None
        self.nodes = [self._node(f"{self.name}-{number}") for number in range(dice.randint(1, 3))]
        self.surroundings = [each for node in self.nodes for each in (node, *self.csi_node(node["metadata"]["name"]))]
        """What is there before the workload."""
        self.objects: list[Json] = []
        """The workload comes last."""
        self.template = self._template()
        claim_templates = self._add_storage() if self.has_storage else []
        self._add_workload(claim_templates)

    def _cluster_wide(self, api_version: str, kind: str, name: str, **body: Any) -> Json:
        labels = {SCENARIO: self.namespace} | body.pop("labels", {})
        return manifest(api_version, kind, name, metadata={"labels": labels}, **body)

    def _node(self, name: str) -> Json:
        dice = self._dice
        labels = {"pool": self.name, HOSTNAME: name, ZONE: dice.choice("ab")}
        spec = dice.maybe(0.15, unschedulable=True)
        if self._is_tainted:
            spec["taints"] = [{"key": "dedicated", "effect": "NoSchedule"}]
        size = {"cpu": dice.choice(("1", "2", "4")), "memory": "2Gi", "pods": "6"}
        status = {"capacity": size, "allocatable": size, "conditions": [{"type": "Ready", "status": "True"}]}
        return self._cluster_wide("v1", "Node", name, labels=labels, spec=spec, status=status)

    def csi_node(self, name: str) -> list[Json]:
        if self._attach_limit is None:
            return []
        driver = {"name": DRIVER, "nodeID": name, "allocatable": {"count": self._attach_limit}}
        return [self._cluster_wide("storage.k8s.io/v1", "CSINode", name, spec={"drivers": [driver]})]

    def _template(self) -> Json:
        dice = self._dice
        labels = {"app": self.app}
        spec = containers(dice) | {"nodeSelector": {"pool": self.name}}
        if self._is_tainted:
            spec["tolerations"] = [{"key": "dedicated", "operator": "Exists"}]
        term = {"labelSelector": {"matchLabels": labels}, "topologyKey": HOSTNAME}
        if self.keeps_apart and dice.chance(0.3):
            spec["affinity"] = {"podAntiAffinity": {REQUIRED: [term]}}
        elif self.keeps_apart:
            hard = {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
            spec["topologySpreadConstraints"] = [term | hard | dice.maybe(0.6, nodeTaintsPolicy="Honor")]
        flaky = dice.maybe(0 if self.is_ordered else 0.4, annotations={FLAKY: "true"})
        return {"metadata": {"labels": labels} | flaky, "spec": spec}

    def _add_storage(self) -> list[Json]:
        """Returns a StatefulSet's claim templates."""
        dice = self._dice
        form = dice.choice(("ephemeral", "shared", *["template"] * 4 * (self.kind == "StatefulSet")))
        claim: Json = {
            "accessModes": ["ReadWriteMany" if form == "shared" else "ReadWriteOnce"],
            "resources": {"requests": {"storage": dice.choice(("2Gi", "2Gi", "3Gi"))}},
        }
        supply = dice.choice(
            ("default", "default", "provisioned", "provisioned", "static", "static", "static", "absent")
        )
        if supply != "default":
            claim["storageClassName"] = self.name
        if supply in ("provisioned", "static"):
            self._add_class(provisions=supply == "provisioned")
            claim |= dice.maybe(0.15 if supply == "static" else 0, volumeAttributesClassName="gold")
            count = dice.randint(1, 5) if supply == "static" else dice.choice((0, 0, 1))
            is_local = supply == "static" and dice.chance(0.5) and (form != "shared" or count == 1)
            volumes = [self._volume(number, claim, is_local=is_local) for number in range(count)]
            self.surroundings += volumes
            if volumes and form == "shared" and dice.chance(0.5):
                claim["volumeName"] = dice.choice(volumes)["metadata"]["name"]
        if form == "shared" and supply in ("default", "absent") and dice.chance(0.6):
            self._reserve_volume(claim)
        if form == "template":
            return [{"metadata": {"name": "data"}, "spec": claim}]
        if form == "shared":
            self.objects.append(manifest("v1", "PersistentVolumeClaim", self.app, self.namespace, spec=claim))
            source: Json = {"persistentVolumeClaim": {"claimName": self.app}}
        else:
            source = {"ephemeral": {"volumeClaimTemplate": {"spec": claim}}}
        self.template["spec"]["volumes"] = [{"name": "data"} | source]
        return []

    def _add_class(self, *, provisions: bool) -> None:
        dice = self._dice
        zones = [{"matchLabelExpressions": [{"key": ZONE, "values": ["a"]}]}]
        body = {
            "provisioner": DRIVER if provisions else NO_PROVISIONER,
            "volumeBindingMode": dice.choice(("Immediate", "WaitForFirstConsumer")),
        }
        has_zones = provisions and dice.chance(0.3)
        body |= {"allowedTopologies": zones} if has_zones else {}
        self.surroundings.append(self._cluster_wide("storage.k8s.io/v1", "StorageClass", self.name, **body))

    def _volume(self, number: int, claim: Json, *, is_local: bool = False) -> Json:
        """Each has another size, so that the closest fit is one."""
        dice = self._dice
        name = f"{self.name}-{number}"
        spec = {
            "capacity": {"storage": f"{number + 2}Gi"},
            "csi": {"driver": DRIVER, "volumeHandle": name},
            **{
                key: claim[key]
                for key in ("accessModes", "storageClassName", "volumeAttributesClassName")
                if key in claim
            },
        }
        stale = {"namespace": self.namespace, "name": self.app, "uid": "00000000-0000-0000-0000-000000000000"}
        flaws = (
            {"volumeMode": "Block"},
            {"accessModes": ["ReadOnlyMany"]},
            {"accessModes": ["ReadWriteOnce", "ReadWriteMany"]},
            {"volumeAttributesClassName": "silver"},
            {"claimRef": stale},
        )
        spec |= dice.choice(flaws) if dice.chance(0.3) else {}
        if is_local:
            on = {"key": HOSTNAME, "operator": "In", "values": [dice.choice(self.nodes)["metadata"]["name"]]}
            spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [{"matchExpressions": [on]}]}}
        return self._cluster_wide("v1", "PersistentVolume", name, spec=spec)

    def _reserve_volume(self, claim: Json) -> None:
        """It has no class. Any claim without one could take it if it were free, another scenario's too."""
        volume = self._volume(0, {"accessModes": claim["accessModes"]})
        volume["spec"].setdefault("claimRef", {"namespace": self.namespace, "name": self.app})
        claim |= self._dice.maybe(0.4, volumeName=volume["metadata"]["name"])
        self.surroundings.append(volume)

    def _add_workload(self, claim_templates: list[Json]) -> None:
        dice = self._dice
        if self.kind == "Pod":
            for number in range(dice.randint(1, 4)):
                naming = dice.choice(({"name": f"{self.app}-{number}"}, {"generateName": f"{self.app}-"}))
                metadata = self.template["metadata"] | naming | {"namespace": self.namespace}
                self.objects.append(
                    {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": self.template["spec"]}
                )
            return
        if self.kind in SCALABLE:
            spec = dice.maybe(0.9, replicas=dice.choice((0, 1, 2, 3, 4, 5, 6)))
            spec |= dice.maybe(0.15 if self.kind == "Deployment" else 0, paused=True)
        else:
            spec = dice.maybe(0.8, parallelism=dice.randint(1, 5)) | dice.maybe(0.15, suspend=True)
            spec |= dice.maybe(0.6, completions=dice.randint(1, 6), **dice.maybe(0.5, completionMode="Indexed"))
        if self.kind == "StatefulSet":
            spec |= {"podManagementPolicy": "OrderedReady" if self.is_ordered else "Parallel"}
            spec |= {"volumeClaimTemplates": claim_templates} | dice.maybe(0.2, ordinals={"start": 3})
        if self.kind in SCALABLE and not self.has_storage and dice.chance(0.4):
            target = {"apiVersion": _API_VERSIONS.get(self.kind, "apps/v1"), "kind": self.kind, "name": self.app}
            least = dice.randint(1, 5)
            bounds = {"scaleTargetRef": target, "minReplicas": least, "maxReplicas": least + dice.randint(0, 2)}
            self.objects.append(
                manifest("autoscaling/v2", "HorizontalPodAutoscaler", self.app, self.namespace, spec=bounds)
            )
        self.objects.append(workload(self.kind, self.app, self.namespace, self.template, **spec))
