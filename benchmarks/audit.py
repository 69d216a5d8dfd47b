"""Replays bindings in order, and reports each that broke a hard rule when it was made.

It shares no code with asched. It knows the rules that the workloads use: resources, pod count, taints, host ports,
node affinity (In), required pod affinity and anti-affinity, and hard spread over matchLabels, all in one namespace
and with no deletions.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

from benchmarks.manifests import Manifest, name_of
from benchmarks.workloads import Workload

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
SKEWED = "exceeds maxSkew"
MILLI = {"m": 1, "": 1000, "Ki": 1000 << 10, "Mi": 1000 << 20, "Gi": 1000 << 30}


@cache
def milli(quantity: str) -> int:
    digits, unit = re.findall(r"(\d+)(\w*)", quantity)[0]
    return int(digits) * MILLI[unit]


def terms(pod: Manifest, kind: str) -> Any:
    return pod["spec"].get("affinity", {}).get(kind, {}).get(REQUIRED, [])


def label_of(term: Manifest) -> tuple[str, str]:
    (label,) = term["labelSelector"]["matchLabels"].items()
    return label


def demands(pod: Manifest) -> Counter[str]:
    total = Counter({"pods": 1000})
    for container in pod["spec"]["containers"]:
        total.update({name: milli(value) for name, value in container["resources"]["requests"].items()})
    return total


def host_ports(pod: Manifest) -> set[int]:
    return {port["hostPort"] for container in pod["spec"]["containers"] for port in container.get("ports", [])}


class Auditor:
    def __init__(self, work: Workload) -> None:
        self.nodes = {node["metadata"]["name"]: node for node in work.nodes}
        self.domains: dict[str, set[str]] = defaultdict(set)
        for node in work.nodes:
            for key, value in node["metadata"]["labels"].items():
                self.domains[key].add(value)
        self.used: dict[str, Counter[str]] = defaultdict(Counter)
        self.ports: dict[str, set[int]] = defaultdict(set)
        # Both are keyed by (pod label, topology key), and count per domain.
        self.carrying: dict[Any, Counter[str]] = defaultdict(Counter)
        self.repelling: dict[Any, Counter[str]] = defaultdict(Counter)
        for pod in work.running:
            self.place(pod, pod["spec"]["nodeName"])

    def place(self, pod: Manifest, name: str) -> None:
        labels = self.nodes[name]["metadata"]["labels"]
        self.used[name].update(demands(pod))
        self.ports[name] |= host_ports(pod)
        for label in pod["metadata"]["labels"].items():
            for key, value in labels.items():
                self.carrying[label, key][value] += 1
        for term in terms(pod, "podAntiAffinity"):
            self.repelling[label_of(term), term["topologyKey"]][labels[term["topologyKey"]]] += 1

    def broken_rules(self, pod: Manifest, name: str) -> Iterator[str]:
        node, spec = self.nodes[name], pod["spec"]
        labels, own = node["metadata"]["labels"], pod["metadata"]["labels"].items()
        for resource, amount in demands(pod).items():
            if amount and self.used[name][resource] + amount > milli(node["status"]["allocatable"].get(resource, "0")):
                yield f"overcommits {resource}"
        if self.ports[name] & host_ports(pod):
            yield "takes a used host port"
        tolerated = {toleration.get("key") for toleration in spec.get("tolerations", [])}
        if any(taint["key"] not in tolerated for taint in node.get("spec", {}).get("taints", [])):
            yield "ignores a taint"
        if wanted := terms(pod, "nodeAffinity"):
            (rule,) = wanted["nodeSelectorTerms"][0]["matchExpressions"]
            if labels.get(rule["key"]) not in rule["values"]:
                yield "breaks node affinity"
        for term in terms(pod, "podAntiAffinity"):
            if self.carrying[label_of(term), term["topologyKey"]][labels[term["topologyKey"]]]:
                yield "breaks its anti-affinity"
        if any(self.repelling[label, key][value] for label in own for key, value in labels.items()):
            yield "breaks another pod's anti-affinity"
        for term in terms(pod, "podAffinity"):
            counts = self.carrying[label_of(term), term["topologyKey"]]
            if not counts[labels[term["topologyKey"]]] and (counts or label_of(term) not in own):
                yield "breaks its affinity"
        if self.exceeds_skew(pod, name, arriving=1):
            yield SKEWED

    def exceeds_skew(self, pod: Manifest, name: str, arriving: int) -> bool:
        labels = self.nodes[name]["metadata"]["labels"]
        for term in pod["spec"].get("topologySpreadConstraints", []):
            if term["whenUnsatisfiable"] == "DoNotSchedule":
                key = term["topologyKey"]
                counts = self.carrying[label_of(term), key]
                least = min(counts[domain] for domain in self.domains[key])
                if counts[labels[key]] + arriving - least > term["maxSkew"]:
                    return True
        return False


def audit(work: Workload, bindings: Iterable[tuple[str, str]], exact_order: bool = True) -> list[str]:
    """Faults in `bindings`, which are (pod name, node name) in commit order. A repeat of the same pair is allowed.

    kube-scheduler stores its bindings concurrently, so their order is only roughly that of its decisions. Skew is the
    one rule here that a swap can seem to break: without `exact_order` it is judged on the final placement.
    """
    auditor, pods = Auditor(work), {name_of(pod): pod for pod in work.pending}
    placed: dict[str, str] = {}
    faults = []
    for name, node in bindings:
        if name not in pods:
            faults.append(f"{name} on {node} is not a pod that should be bound")
        elif node not in auditor.nodes:
            faults.append(f"{name} on {node} names an unknown node")
        elif name not in placed:
            rules = [rule for rule in auditor.broken_rules(pods[name], node) if exact_order or rule != SKEWED]
            faults += [f"{name} on {node} {rule}" for rule in rules]
            auditor.place(pods[name], node)
            placed[name] = node
        elif placed[name] != node:
            faults.append(f"{name} is bound to both {placed[name]} and {node}")
    if not exact_order:
        skewed = [name for name, node in placed.items() if auditor.exceeds_skew(pods[name], node, arriving=0)]
        faults += [f"{name} on {placed[name]} {SKEWED}" for name in skewed]
    return faults + list(_left_behind(auditor, [pod for name, pod in pods.items() if name not in placed]))


def _left_behind(auditor: Auditor, pods: list[Manifest]) -> Iterator[str]:
    verdicts: dict[str, str | None] = {}  # Pods left over mostly share a few shapes.
    for pod in pods:
        shape = repr((pod["spec"], pod["metadata"]["labels"]))
        if shape not in verdicts:
            verdicts[shape] = next((node for node in auditor.nodes if not any(auditor.broken_rules(pod, node))), None)
        if verdicts[shape]:
            yield f"{name_of(pod)} is left pending though it fits on {verdicts[shape]}"
