"""The workloads, as manifests that are the same for every scheduler."""

import csv
import random
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks import releases
from benchmarks.manifests import (
    EBS,
    HOST,
    MIB,
    ZONE,
    Manifest,
    deletion,
    manifest,
    node,
    node_affinity,
    node_name,
    pod,
    preferred,
    required,
    spread,
)

OPENB_NODES, OPENB_PODS = "openb_node_list_all_node.csv", "openb_pod_list_gpuspec33.csv"
OPENB_SOURCE = "the folder data/csv of https://github.com/hkust-adsl/kubernetes-scheduler-simulator"


@dataclass
class Workload:
    nodes: list[Manifest]
    pending: list[Manifest]  # The pods that are timed.
    running: list[Manifest] = field(default_factory=list)
    objects: list[Manifest] = field(default_factory=list)
    changes: dict[int, list[Manifest]] = field(default_factory=dict)
    """By a pending pod's place in the list: the objects and deletions that come just before it, on the clock."""

    def arrive(self, pod: Manifest, after: list[Manifest]) -> None:
        self.changes[len(self.pending)] = after
        self.pending.append(pod)

    def cluster(self) -> list[Manifest]:
        """All that exists before the clock starts."""
        return self.objects + self.nodes + self.running


def uniform(
    nodes: int, pods: int, spec: Callable[[int], Manifest], app: Callable[[int], str] = lambda _: "web"
) -> Workload:
    """Equal nodes, a running pod on every fifth, and pending pods that differ only by `spec`."""
    return Workload(
        nodes=[node(i) for i in range(nodes)],
        running=[pod(f"old-{i}", "old", nodeName=node_name(i)) for i in range(0, nodes, 5)],
        pending=[pod(f"pod-{i}", app(i), **spec(i)) for i in range(pods)],
    )


def anti_affinity(nodes: int, pods: int) -> Workload:
    def app(i: int) -> str:
        return f"web-{i // max(1, nodes // 2)}"

    return uniform(nodes, pods, lambda i: required("podAntiAffinity", app(i), HOST), app)


def with_volumes(nodes: int, pods: int, source: Callable[[int], Manifest], migrated: bool | None) -> Workload:
    """One bound claim a pod. `migrated` is None where nodes have no CSINode."""
    work = uniform(
        nodes, pods, lambda i: {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": f"claim-{i}"}}]}
    )
    for i in range(pods):
        modes, size = {"accessModes": ["ReadOnlyMany"]}, {"storage": "1Gi"}
        owner = {"claimRef": {"namespace": "default", "name": f"claim-{i}"}}
        claim = manifest(
            "PersistentVolumeClaim",
            f"claim-{i}",
            spec=modes | {"resources": {"requests": size}, "volumeName": f"pv-{i}"},
        )
        claim["metadata"] |= {"namespace": "default", "annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
        work.objects += [
            manifest("PersistentVolume", f"pv-{i}", spec=modes | owner | {"capacity": size} | source(i)),
            claim,
        ]
    for each in work.nodes if migrated is not None else []:
        name = each["metadata"]["name"]
        drivers = [{"name": EBS, "nodeID": name, "allocatable": {"count": 39}}]
        limits = manifest("CSINode", name, "storage.k8s.io/v1", spec={"drivers": drivers})
        if migrated:
            limits["metadata"]["annotations"] = {
                "storage.alpha.kubernetes.io/migrated-plugins": "kubernetes.io/aws-ebs"
            }
        work.objects.append(limits)
    return work


def in_tree(i: int) -> Manifest:
    return {"awsElasticBlockStore": {"volumeID": f"vol-{i}"}}


def unique(nodes: int, pods: int) -> Workload:
    """No two pods ask for the same resources, so nothing computed for one fits the next."""
    return uniform(
        nodes, pods, lambda i: {"requests": {"cpu": f"{50 + i * 7 % 400}m", "memory": f"{200_000 + i * 13}Ki"}}
    )


def mixed(nodes: int, pods: int) -> Workload:
    """Interleaved apps of about 20 replicas, each with its own size, image and rule, on unequal nodes."""
    rng = random.Random(7)
    images = [(f"registry.example/app-{i}:v1", rng.randint(20, 1500) * MIB) for i in range(200)]
    fleet = [node(i, *rng.choice([("8", "32Gi"), ("16", "64Gi"), ("32", "128Gi")])) for i in range(nodes)]
    for each in fleet:
        each["status"]["images"] = [{"names": [name], "sizeBytes": size} for name, size in rng.sample(images, 20)]
        if rng.random() < 0.1:
            each["spec"] = {"taints": [{"key": "dedicated", "value": "batch", "effect": "NoSchedule"}]}
    rules: list[Callable[[str], Manifest]] = [
        lambda app: {},
        lambda app: {"tolerations": [{"key": "dedicated", "operator": "Exists"}]},
        lambda app: node_affinity(ZONE, ["zone-0", "zone-1"]),
        lambda app: required("podAntiAffinity", app, HOST),
        lambda app: preferred("podAntiAffinity", app, HOST),
        lambda app: spread(app, ZONE, "DoNotSchedule", 1),
        lambda app: spread(app, HOST, "ScheduleAnyway", 1),
    ]
    apps = []
    for i in range(max(1, pods // 20)):
        size = {"cpu": f"{rng.randint(1, 20) * 50}m", "memory": f"{rng.randint(1, 32) * 64}Mi"}
        apps.append((f"app-{i}", size, rng.choice(images)[0], rng.choice(rules)(f"app-{i}")))
    picks = (rng.choice(apps) for _ in range(pods))
    return Workload(
        fleet, [pod(f"pod-{i}", app, size, image, **rule) for i, (app, size, image, rule) in enumerate(picks)]
    )


def charts(nodes: int, pods: int) -> Workload:
    """Helm releases, tenants and jobs, with as many pods running as arrive. Before every other arrival, a pod ends."""
    rng = random.Random(7)
    work = Workload([node(i, "16", "64Gi") for i in range(nodes)], [])
    teams = [f"team-{i}" for i in range(max(1, pods // 200))]
    work.objects += map(releases.namespace, teams)
    drivers = [{"name": EBS, "nodeID": "id", "allocatable": {"count": 39}}]
    work.objects += [
        manifest("CSINode", node_name(i), "storage.k8s.io/v1", spec={"drivers": drivers}) for i in range(nodes)
    ]
    kinds: list[Callable[[str], releases.Release]] = [
        *[lambda name: releases.deployment(name, rng.choice(teams))] * 4,
        *[releases.tenant] * 3,
        *[lambda name: releases.stateful_set(name, rng.choice(teams))] * 2,
        lambda name: releases.exclusive_job(name, teams[0]),
    ]
    installed = [kinds[i % len(kinds)](f"app-{i}") for i in range(max(1, pods // 5))]
    for release in installed:
        release.spec["requests"] = {"cpu": f"{rng.randint(1, 10) * 50}m", "memory": f"{rng.randint(1, 16) * 64}Mi"}
        work.objects += release.objects
    for number in range(2 * pods):
        place = rng.randrange(len(installed))
        release = installed[place]
        is_job = release.owner[1] == "Job"
        home = place // len(kinds) % nodes if is_job else rng.randrange(nodes)  # No two jobs run on one node.
        spec: Manifest = {"nodeName": node_name(home)} if number < pods else {}
        if release.owner[1] == "StatefulSet":
            storage, uses = releases.bound_claim(release, number, work.nodes[home]["metadata"]["labels"][ZONE])
            work.objects += storage
            spec |= uses
        (work.running if number < pods else work.pending).append(release.pod(number, **spec))
    work.changes = {2 * i: [deletion(each)] for i, each in enumerate(rng.sample(work.running, pods // 2))}
    return work


def openb(folder: Path) -> Workload:
    """A production GPU cluster, all its tasks at once. A share of a GPU counts as a whole one, so not all fit."""
    fleet, tasks = [], []
    with (folder / OPENB_NODES).open() as rows:
        for i, row in enumerate(csv.DictReader(rows)):
            gpus = {"nvidia.com/gpu": row["gpu"]} if row["model"] else {}
            fleet.append(node(i, f"{row['cpu_milli']}m", f"{row['memory_mib']}Mi", row["sn"], **gpus))
            fleet[-1]["metadata"]["labels"] |= {"gpu-model": row["model"]} if gpus else {}
    with (folder / OPENB_PODS).open() as rows:
        for row in csv.DictReader(rows):
            size = {"cpu": f"{row['cpu_milli']}m", "memory": f"{row['memory_mib']}Mi"}
            size |= {"nvidia.com/gpu": row["num_gpu"]} if row["num_gpu"] != "0" else {}
            rule = node_affinity("gpu-model", row["gpu_spec"].split("|")) if row["gpu_spec"] else {}
            tasks.append(pod(row["name"], row["qos"].lower(), size, **rule))
    return Workload(fleet, tasks)


SYNTHETIC: dict[str, Callable[[int, int], Workload]] = {
    "basic": lambda n, p: uniform(n, p, lambda _: {}),
    "anti-affinity": anti_affinity,
    "secrets": lambda n, p: uniform(n, p, lambda _: {"volumes": [{"name": "key", "secret": {"secretName": "key"}}]}),
    "in-tree-pvs": lambda n, p: with_volumes(n, p, in_tree, None),
    "migrated-pvs": lambda n, p: with_volumes(n, p, in_tree, True),
    "csi-pvs": lambda n, p: with_volumes(n, p, lambda i: {"csi": {"driver": EBS, "volumeHandle": f"vol-{i}"}}, False),
    "pod-affinity": lambda n, p: uniform(n, p, lambda _: required("podAffinity", "web", ZONE)),
    "node-affinity": lambda n, p: uniform(n, p, lambda _: node_affinity(ZONE, ["zone-0", "zone-1"])),
    "topology-spread": lambda n, p: uniform(n, p, lambda _: spread("web", ZONE, "DoNotSchedule", 5)),
    "unique": unique,
    "mixed": mixed,
    "charts": charts,
}


def build(name: str, nodes: int, pods: int, openb_folder: Path | None = None) -> Workload:
    """The trace has a size of its own."""
    return openb(openb_folder) if name == "openb" and openb_folder else SYNTHETIC[name](nodes, pods)
