"""Replays bindings in order, and reports each that broke a hard rule when it was made.

It shares no code with asched. It knows the rules that the workloads use: resources, pod count, taints, host ports,
node selectors and affinity, the nodes that a bound volume reaches, required anti-affinity, and over matchLabels
required affinity and hard spread. Terms apply within their pod's namespace.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

from benchmarks.manifests import GROUP_LABEL, REQUIRED, Manifest, is_deletion, name_of
from benchmarks.workloads import Workload

Labels = dict[str, str]
SKEWED = "exceeds maxSkew"
MILLI = {"m": 1, "": 1000, "Ki": 1000 << 10, "Mi": 1000 << 20, "Gi": 1000 << 30}


@cache
def milli(quantity: str) -> int:
    digits, unit = re.findall(r"(\d+)(\w*)", quantity)[0]
    return int(digits) * MILLI[unit]


def terms(pod: Manifest, kind: str) -> Any:
    return pod["spec"].get("affinity", {}).get(kind, {}).get(REQUIRED, [])


def namespace_of(each: Manifest) -> str:
    return each["metadata"].get("namespace", "default")


def meets(labels: Labels, expressions: list[Manifest]) -> bool:
    for rule in expressions:
        found = labels.get(rule["key"]) in rule["values"] if "values" in rule else rule["key"] in labels
        if found != (rule["operator"] in ("In", "Exists")):
            return False
    return True


def selects(term: Manifest, holder: Manifest, other: Manifest) -> bool:
    selector, labels = term["labelSelector"], other["metadata"]["labels"]
    return (
        namespace_of(holder) == namespace_of(other)
        and selector.get("matchLabels", {}).items() <= labels.items()
        and meets(labels, selector.get("matchExpressions", []))
    )


def is_among(node: Manifest, selector: Manifest) -> bool:
    labels, fields = node["metadata"]["labels"], {"metadata.name": name_of(node)}
    return any(
        meets(labels, term.get("matchExpressions", [])) and meets(fields, term.get("matchFields", []))
        for term in selector["nodeSelectorTerms"]
    )


def demands(pod: Manifest) -> Counter[str]:
    total = Counter({"pods": 1000})
    for container in pod["spec"]["containers"]:
        total.update({name: milli(value) for name, value in container["resources"]["requests"].items()})
    return total


def host_ports(pod: Manifest) -> set[int]:
    return {port["hostPort"] for container in pod["spec"]["containers"] for port in container.get("ports", [])}


class Auditor:
    def __init__(self, work: Workload) -> None:
        changes = [change for each in work.changes.values() for change in each]
        objects = work.objects + work.nodes + [change for change in changes if not is_deletion(change)]
        self.nodes = {name_of(each): each for each in objects if each["kind"] == "Node"}
        self.domains: dict[str, dict[str, list[str]]] = defaultdict(dict)  # The nodes, by label key and value.
        for name, node in self.nodes.items():
            for key, value in node["metadata"]["labels"].items():
                self.domains[key].setdefault(value, []).append(name)
        self.reach = {  # By claim, the nodes that its volume allows.
            (spec["claimRef"]["namespace"], spec["claimRef"]["name"]): spec["nodeAffinity"]["required"]
            for each in objects
            if each["kind"] == "PersistentVolume" and "nodeAffinity" in (spec := each["spec"])
        }
        self.used: dict[str, Counter[str]] = defaultdict(Counter)
        self.ports: dict[str, set[int]] = defaultdict(set)
        self.pods: dict[str, list[Manifest]] = defaultdict(list)
        self.repelling: dict[tuple[str, str], list[tuple[Manifest, Manifest]]] = defaultdict(list)  # By domain.
        # Counts per domain of the pods with some labels: by the labels' keys and the topology key, then their values.
        self.carrying: dict[tuple[tuple[str, ...], str], dict[Any, Counter[str]]] = {}
        # A scheduler may see a pod end sooner than the next pod arrives, so one that ends is in nobody's way.
        ending = {name_of(change["object"]) for change in changes if is_deletion(change)}
        for pod in work.running:
            if name_of(pod) not in ending:
                self.place(pod, pod["spec"]["nodeName"])

    def place(self, pod: Manifest, name: str) -> None:
        self.used[name].update(demands(pod))
        self.ports[name] |= host_ports(pod)
        self.pods[name].append(pod)
        for keys in self.carrying:
            self._count(pod, name, keys, 1)
        for term in terms(pod, "podAntiAffinity"):
            self.repelling[self._domain(name, term)].append((term, pod))

    def remove(self, pod: Manifest, name: str) -> None:
        self.used[name].subtract(demands(pod))
        self.ports[name] -= host_ports(pod)
        self.pods[name].remove(pod)
        for keys in self.carrying:
            self._count(pod, name, keys, -1)
        for term in terms(pod, "podAntiAffinity"):
            self.repelling[self._domain(name, term)].remove((term, pod))

    def _domain(self, name: str, term: Manifest) -> tuple[str, str]:
        return term["topologyKey"], self.nodes[name]["metadata"]["labels"][term["topologyKey"]]

    def _count(self, pod: Manifest, name: str, keys: tuple[tuple[str, ...], str], change: int) -> None:
        values = namespace_of(pod), *map(pod["metadata"]["labels"].get, keys[0])
        self.carrying[keys][values][self.nodes[name]["metadata"]["labels"][keys[1]]] += change

    def _counts(self, pod: Manifest, term: Manifest) -> Counter[str]:
        wanted = term["labelSelector"]["matchLabels"]
        if (keys := (tuple(wanted), term["topologyKey"])) not in self.carrying:
            self.carrying[keys] = defaultdict(Counter)
            for name, others in self.pods.items():
                for other in others:
                    self._count(other, name, keys, 1)
        return self.carrying[keys][namespace_of(pod), *wanted.values()]

    def broken_rules(self, pod: Manifest, name: str) -> Iterator[str]:
        node, spec = self.nodes[name], pod["spec"]
        labels = node["metadata"]["labels"]
        for resource, amount in demands(pod).items():
            if amount and self.used[name][resource] + amount > milli(node["status"]["allocatable"].get(resource, "0")):
                yield f"overcommits {resource}"
        if self.ports[name] & host_ports(pod):
            yield "takes a used host port"
        tolerated = {toleration.get("key") for toleration in spec.get("tolerations", [])}
        if any(taint["key"] not in tolerated for taint in node.get("spec", {}).get("taints", [])):
            yield "ignores a taint"
        if not spec.get("nodeSelector", {}).items() <= labels.items():
            yield "breaks its node selector"
        if (wanted := terms(pod, "nodeAffinity")) and not is_among(node, wanted):
            yield "breaks node affinity"
        for volume in spec.get("volumes", []):
            reach = self.reach.get((namespace_of(pod), volume.get("persistentVolumeClaim", {}).get("claimName")))
            if reach and not is_among(node, reach):
                yield "is out of its volume's reach"
        for term in terms(pod, "podAntiAffinity"):
            key, value = self._domain(name, term)
            if any(selects(term, pod, other) for each in self.domains[key][value] for other in self.pods[each]):
                yield "breaks its anti-affinity"
        if any(selects(*held, pod) for domain in labels.items() for held in self.repelling.get(domain, ())):
            yield "breaks another pod's anti-affinity"
        for term in terms(pod, "podAffinity"):
            counts = self._counts(pod, term)
            if not counts[labels[term["topologyKey"]]] and (+counts or not selects(term, pod, pod)):
                yield "breaks its affinity"
        if self.exceeds_skew(pod, name, arriving=1):
            yield SKEWED

    def exceeds_skew(self, pod: Manifest, name: str, arriving: int) -> bool:
        labels = self.nodes[name]["metadata"]["labels"]
        for term in pod["spec"].get("topologySpreadConstraints", []):
            if term["whenUnsatisfiable"] == "DoNotSchedule":
                key = term["topologyKey"]
                counts = self._counts(pod, term)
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
    groups = [each for each in work.objects if each["kind"] == "PodGroup"]
    faults += split_gangs(groups, work.pending, placed.items())
    return faults + list(_left_behind(auditor, [pod for name, pod in pods.items() if name not in placed]))


def split_gangs(groups: list[Manifest], pods: list[Manifest], bindings: Iterable[tuple[str, str]]) -> list[str]:
    """The gangs whose first `minMember` bindings are not all there, one after the other."""
    gang_of = {name_of(pod): pod["metadata"]["labels"].get(GROUP_LABEL) for pod in pods}
    places = defaultdict(list)
    for place, (name, _) in enumerate(dict.fromkeys(bindings)):
        places[gang_of.get(name)].append(place)
    faults = []
    for group in groups:
        minimum = group["spec"]["minMember"]
        first = places[name_of(group)][:minimum]
        if first and first != list(range(first[0], first[0] + minimum)):
            faults.append(f"gang {name_of(group)} is not bound whole")
    return faults


def _left_behind(auditor: Auditor, pods: list[Manifest]) -> Iterator[str]:
    verdicts: dict[str, str | None] = {}  # Pods left over mostly share a few shapes.
    for pod in pods:
        shape = repr((namespace_of(pod), pod["spec"], pod["metadata"]["labels"]))
        if shape not in verdicts:
            verdicts[shape] = next((node for node in auditor.nodes if not any(auditor.broken_rules(pod, node))), None)
        if verdicts[shape]:
            yield f"{name_of(pod)} is left pending though it fits on {verdicts[shape]}"
