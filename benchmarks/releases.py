"""The objects and pods that popular Helm charts and operators generate, with the labels that they really carry."""

from collections.abc import Callable
from dataclasses import dataclass, field

from benchmarks.manifests import EBS, HOST, REQUIRED, ZONE, Manifest, manifest, pod, selected_nodes

JOB_NAME = "batch.kubernetes.io/job-name"
POD_NAME = "statefulset.kubernetes.io/pod-name"
Labels = dict[str, str]


@dataclass
class Release:
    """One workload's objects, and its pods by number."""

    name: str
    namespace: str
    owner: tuple[str, str]
    """The `apiVersion` and kind of the controller, which has the release's name."""
    labels: Labels
    objects: list[Manifest] = field(default_factory=list)
    spec: Manifest = field(default_factory=dict)
    own_labels: Callable[[str, int], Labels] = lambda name, number: {}
    """Those of one pod alone."""

    def pod(self, number: int, **spec: object) -> Manifest:
        name = f"{self.name}-{number}"
        api, kind = self.owner
        owner = {"apiVersion": api, "kind": kind, "name": self.name, "uid": f"uid-{self.name}", "controller": True}
        result = pod(name, "", **self.spec | spec)
        labels = self.labels | self.own_labels(name, number)
        result["metadata"] |= {"namespace": self.namespace, "labels": labels, "ownerReferences": [owner]}
        return result

    def within(self, kind: str, name: str, api: str = "v1", **spec: object) -> Manifest:
        """An object in the release's namespace."""
        result = manifest(kind, name, api, spec=spec)
        result["metadata"]["namespace"] = self.namespace
        return result

    def service(self, name: str, selector: Labels) -> Manifest:
        return self.within("Service", name, selector=selector, clusterIP="None", ports=[{"port": 80}])

    def controller(self, selector: Labels) -> Manifest:
        api, kind = self.owner
        template = {"metadata": {"labels": self.labels}, "spec": pod("", "")["spec"]}
        return self.within(kind, self.name, api, selector={"matchLabels": selector}, template=template)

    def budget(self, selector: Labels) -> Manifest:
        spec = {"maxUnavailable": 1, "selector": {"matchLabels": selector}}
        return self.within("PodDisruptionBudget", self.name, "policy/v1", **spec)


def namespace(name: str) -> Manifest:
    result = manifest("Namespace", name)
    result["metadata"]["labels"] = {"kubernetes.io/metadata.name": name}
    return result


def selector_labels(chart: str, instance: str) -> Labels:
    """Only one of the three tells a release from the chart's others."""
    prefix = "app.kubernetes.io"
    return {f"{prefix}/component": "primary", f"{prefix}/instance": instance, f"{prefix}/name": chart}


def chart_labels(chart: str, instance: str) -> Labels:
    unselected = {"app.kubernetes.io/managed-by": "Helm", "helm.sh/chart": f"{chart}-1.2.3"}
    return selector_labels(chart, instance) | unselected


def soft_anti_affinity(term: Manifest) -> Manifest:
    terms = [{"weight": 100, "podAffinityTerm": term | {"topologyKey": HOST}}]
    return {"affinity": {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": terms}}}


def deployment(name: str, where: str = "default", instance: str = "") -> Release:
    """With a Service and a budget. Its pods spread by the default constraints."""
    selector = selector_labels("nginx", instance or name)
    revision = {"pod-template-hash": name}
    release = Release(name, where, ("apps/v1", "ReplicaSet"), chart_labels("nginx", instance or name) | revision)
    release.objects = [
        release.service(name, selector),
        release.controller(selector | revision),
        release.budget(selector),
    ]
    return release


def tenant(name: str) -> Release:
    """A namespace of its own, in which the labels are those of every other tenant."""
    release = Release(name, name, ("apps/v1", "ReplicaSet"), {"app": "web"})
    release.objects = [namespace(name), release.service("web", release.labels), release.controller(release.labels)]
    return release


def stateful_set(name: str, where: str = "default") -> Release:
    """With two Services and a budget. Its pods prefer to stay apart, and each has labels of its own."""
    selector = selector_labels("postgresql", name)
    labels = chart_labels("postgresql", name) | {"controller-revision-hash": f"{name}-1"}
    release = Release(name, where, ("apps/v1", "StatefulSet"), labels)
    release.spec = soft_anti_affinity({"labelSelector": {"matchLabels": selector}})
    release.own_labels = lambda own, number: {POD_NAME: own, "apps.kubernetes.io/pod-index": str(number)}
    services = [release.service(each, selector) for each in (name, f"{name}-hl")]
    release.objects = [*services, release.controller(selector), release.budget(selector)]
    return release


def bound_claim(release: Release, number: int, zone: str) -> tuple[list[Manifest], Manifest]:
    """A volume in one zone with its claim, and the part of a pod's spec that uses them."""
    name = f"data-{release.name}-{number}"
    modes, size = ["ReadWriteOnce"], {"storage": "8Gi"}
    claim = release.within(
        "PersistentVolumeClaim", name, accessModes=modes, resources={"requests": size}, volumeName=name
    )
    claim["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
    spec = {
        "accessModes": modes,
        "capacity": size,
        "claimRef": {"namespace": release.namespace, "name": name},
        "csi": {"driver": EBS, "volumeHandle": name},
        "nodeAffinity": {"required": selected_nodes(ZONE, [zone])},
    }
    uses = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]}
    return [manifest("PersistentVolume", name, spec=spec), claim], uses


def indexed_job(name: str, where: str = "default") -> Release:
    release = Release(name, where, ("batch/v1", "Job"), {JOB_NAME: name, "batch.kubernetes.io/controller-uid": name})
    release.own_labels = lambda own, number: {"batch.kubernetes.io/job-completion-index": str(number)}
    return release


def exclusive_job(name: str, where: str = "default", key: str = HOST) -> Release:
    """It keeps every other job out of its domains."""
    release = indexed_job(name, where)
    others = [{"key": JOB_NAME, "operator": "Exists"}, {"key": JOB_NAME, "operator": "NotIn", "values": [name]}]
    terms = [{"labelSelector": {"matchExpressions": others}, "topologyKey": key}]
    release.spec = {"affinity": {"podAntiAffinity": {REQUIRED: terms}}}
    return release
