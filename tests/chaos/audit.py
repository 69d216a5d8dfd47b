"""Replays LOG against the manifests that were sent, and compares the result with what was published.

From LOG it takes only the order of things and the binder's choices. The rules are those of benchmarks/audit.py and
sharing.py, which share no code with asched.
"""

import json
from collections import Counter, defaultdict, deque
from itertools import count, zip_longest

from asched.objects.base import Deletion
from asched.objects.gangs import PodGroup
from asched.objects.node import Node
from asched.objects.pod import Pod
from asched.objects.queues import Queue
from asched.state.fates import Refused
from asched.state.records import WRITERS, Adopt, Bind, NodeChange, Outcome, Preempt, Renumber, Sweep
from benchmarks.audit import SKEWED, Auditor
from benchmarks.manifests import name_of
from benchmarks.workloads import Workload
from tests.chaos.load import NODES, REVISION
from tests.chaos.sharing import Sharing, gang_of

KINDS = LOST, TWICE, BROKEN, SPLIT, OVER_LIMIT, UNFENCED, MISPUBLISHED, MISREAD = (
    "pods lost",
    "pods bound twice",
    "rules broken",
    "gangs not bound whole",
    "bindings past a queue's limit",
    "appends by a replaced writer",
    "outputs that differ from LOG",
    "agents that read other decisions",
)


class Audit:
    def __init__(self, load, lost_histories=()):
        """`lost_histories` has each position after which LOG lost its tail, and the decisions made before the loss."""
        self._lost_histories = lost_histories
        self.counts = Counter()
        """Of what the run has exercised."""
        self._load = load
        self._findings = defaultdict(list)
        self._cluster = Auditor(Workload([_plain(each) for each in load.revisions[:NODES]], []))
        self._sharing = Sharing()
        self._minimum_for = {}
        """Of each member: its gang's minimum when its binding was committed."""
        self._breaks = set()
        """The last sequence in the stream at each recovery. The rest of that commit may have been lost with LOG."""
        self._node_of = {}
        """Of each pod that exists. A pending one has None."""
        self._gone = set()
        self._decisions = []
        self._unapplied = deque()
        self._authors = {writer: [] for writer in WRITERS}

    def follow(self, entries):
        for position, entry in entries:
            self._check_author(position, entry)
            if outcomes := [record for record in entry.records if isinstance(record, Outcome)]:
                # Whatever position it records, no commit may overlook an earlier one.
                commits = [at for at, each in self._unapplied if any(isinstance(r, Outcome) for r in each.records)]
                self._apply_through(max([outcomes[0].checked, *commits]))
                self._check_rules(position, [step for each in outcomes for step in each.steps])
            self._unapplied.append((position, entry))

    def decisions(self):
        """Those that the entries so far have made."""
        self._apply_through(float("inf"))
        return self._decisions

    def victims(self):
        """The pods that have been evicted, and still hold their room."""
        return sorted(self._sharing.evicted.intersection(self._load.live))

    def findings(self, decisions, heard, explained, readings):
        """Call it once, when LOG has been followed to its end.

        `decisions` are the stream's, `heard` a live subscriber's, `explained` the pods that were given a reason, and
        `readings` those of the agents, by node.
        """
        self._apply_through(float("inf"))
        stored = [_decision(subject, data) for subject, data in decisions]
        self._check_pods(explained)
        self._check_outputs(stored, heard)
        self._check_gangs(stored)
        self._check_agents(readings)
        return self._findings

    def _check_author(self, position, entry):
        authors = self._authors[entry.writer]
        if entry.author not in authors:
            authors.append(entry.author)
        elif entry.author != authors[-1]:
            self._findings[UNFENCED].append(f"{entry.writer} appended at {position}, after its successor")

    def _check_rules(self, position, steps):
        binds, evicted = [], set(self._sharing.evicted)
        for step in steps:
            if isinstance(step, Preempt):
                evicted.update(uid for _, uid in step.victims)
            if not isinstance(step, Bind) or self._node_of.get(step.uid):
                continue
            pod, node = self._load.pods[step.uid], step.node
            for rule in self._broken_rules(pod, node, evicted):
                self._findings[BROKEN].append(f"at {position}, {name_of(pod)} on {node} {rule}")
            for limit in self._sharing.passed_limits(pod):
                self._findings[OVER_LIMIT].append(f"at {position}, {name_of(pod)} {limit}")
            self._place(pod, node)
            binds.append((pod, node))
        for pod, node in binds:
            self._remove(pod, node)

    def _broken_rules(self, pod, node, evicted):
        """A pod that is terminating holds its room, but as in Kubernetes it does not count for spread."""
        cluster = self._cluster
        rules = [rule for rule in cluster.broken_rules(pod, node) if rule != SKEWED]
        leaving = [(self._load.pods[uid], at) for uid in evicted if (at := self._node_of.get(uid))]
        for each in leaving:
            cluster.remove(*each)
        rules += [SKEWED] * cluster.exceeds_skew(pod, node, arriving=1)
        for each in leaving:
            cluster.place(*each)
        return rules

    def _place(self, pod, node):
        self._cluster.place(pod, node)
        self._sharing.place(pod)

    def _remove(self, pod, node):
        self._cluster.remove(pod, node)
        self._sharing.remove(pod)

    def _apply_through(self, position):
        while self._unapplied and self._unapplied[0][0] <= position:
            at, entry = self._unapplied.popleft()
            for record in entry.records:
                self._apply(at, record)

    def _apply(self, position, record):
        match record:
            case NodeChange(node=node) | (Node() as node):
                self._cluster.nodes[node.key] = _plain(self._load.revisions[int(node.labels[REVISION])])
            case Pod() if record.uid not in self._gone:
                self._node_of.setdefault(record.uid, None)
            case Queue() | PodGroup():
                self._sharing.put(self._load.objects[record.uid])
            case Deletion() if record.kind != "Pod":
                self._sharing.delete(self._load.objects[record.uid])
            case Deletion() if record.uid in self._node_of:
                self._gone.add(record.uid)
                self._evict(record.uid)
                if node := self._node_of.pop(record.uid):
                    self._remove(self._load.pods[record.uid], node)
            case Outcome():
                for placement in record.placements:
                    self._commit(placement)
            case Adopt() if record.uid in self._node_of:
                if record.binding:
                    self._node_of[record.uid] = record.node
                    self._place(self._load.pods[record.uid], record.node)
                if record.cause:
                    self._sharing.evicted.add(record.uid)
            case Adopt(binding=binding, cause="") if binding:
                self._decisions.append(("Eviction", record.uid, record.node))
            case Renumber(of_events=False):
                lost = [decisions for cut_at, decisions in self._lost_histories if cut_at < position][-1]
                self._decisions[record.agreed : record.agreed] = lost[record.agreed : record.stored]
                self._breaks.add(record.stored)
            case Pod() | Deletion() | Sweep() | Adopt() | Renumber() | Refused():
                pass
            case _:
                raise NotImplementedError(f"the audit cannot read a {type(record).__name__}")

    def _commit(self, placement):
        """It is void if one of its pods no longer waits, or if it binds too few of a gang."""
        pods, sharing = self._load.pods, self._sharing
        waiting = [step for step in placement if self._node_of.get(step.uid, "gone") is None]
        binds = [step for step in waiting if isinstance(step, Bind)]
        gangs = Counter(filter(None, (gang_of(pods[step.uid]) for step in binds)))
        self._minimum_for |= {step.uid: sharing.minimum(gang_of(pods[step.uid])) for step in binds}
        if len(waiting) < len(placement) or any(size < sharing.lacks(gang) for gang, size in gangs.items()):
            self.counts["placements of gangs made void"] += len(gangs)
            return
        self.counts.update({"bindings": len(binds), "gangs": int(len(binds) > 1)})
        for step in placement:
            if isinstance(step, Bind):
                self._node_of[step.uid] = step.node
                self._place(pods[step.uid], step.node)
                self._decisions.append(("Binding", step.uid, step.node))
            for _, uid in step.victims if isinstance(step, Preempt) else ():
                self.counts["pods reclaimed"] += self._evict(uid)

    def _evict(self, uid):
        """Returns whether that was news to its node."""
        if is_news := bool(self._node_of.get(uid)) and uid not in self._sharing.evicted:
            self._sharing.evicted.add(uid)
            self._decisions.append(("Eviction", uid, self._node_of[uid]))
        return is_news

    def _check_pods(self, explained):
        lost, live = self._findings[LOST], set(self._load.live)
        waiting_members = Counter(gang_of(self._load.pods[name]) for name, node in self._node_of.items() if not node)
        for name, pod in self._load.pods.items():
            if name not in (self._node_of if name in live else self._gone):
                lost.append(f"LOG lacks {name}, or its deletion")
            elif name in live and not self._node_of[name]:
                together = self._sharing.lacks(gang) if (gang := gang_of(pod)) else 1
                if together <= waiting_members[gang] and (nodes := self._room_for(pod, together)):
                    lost.append(f"{name} is left pending though it fits on {', '.join(nodes)}")
                elif name not in explained:
                    lost.append(f"{name} is pending with no reason")

    def _room_for(self, pod, copies):
        """A node for each, or none if they do not all fit."""
        cluster, nodes = self._cluster, []
        while len(nodes) < copies and not any(self._sharing.passed_limits(pod)):
            if not (node := next((node for node in cluster.nodes if not any(cluster.broken_rules(pod, node))), None)):
                break
            self._place(pod, node)
            nodes.append(node)
        for node in nodes:
            self._remove(pod, node)
        return nodes if len(nodes) == copies else []

    def _check_gangs(self, stored):
        bindings = defaultdict(dict)
        for sequence, kind, uid, _ in stored:
            if kind == "Binding" and (gang := gang_of(self._load.pods[uid])):
                bindings[gang][sequence] = uid
        # For the bindings whose commit LOG has lost. A minimum only rises.
        groups = (each for each in reversed(self._load.objects.values()) if each["kind"] == "PodGroup")
        least = {name_of(each): each["spec"]["minMember"] for each in groups}
        for gang, uids in bindings.items():
            first = min(uids)
            minimum = self._minimum_for.get(uids[first], least[gang])
            in_a_row = next(offset for offset in count() if first + offset not in uids)
            if in_a_row < minimum and first + in_a_row - 1 not in self._breaks:
                self._findings[SPLIT].append(f"{gang} needs {minimum}, and its bindings are {list(uids)}")

    def _check_agents(self, readings):
        """A reading that has ended may have followed a history that LOG then lost."""
        for node, calls in readings.items():
            for call in calls:
                read = list(call.decisions)
                now, *lost = (
                    [(at, *each) for at, each in enumerate(history, 1) if at > call.after and each[-1] == node]
                    for history in (self._decisions, *(decisions for _, decisions in self._lost_histories))
                )
                if read != now and (call is calls[-1] or all(read != each[: len(read)] for each in (now, *lost))):
                    got, due = next(pair for pair in zip_longest(read, now) if pair[0] != pair[1])
                    self._findings[MISREAD].append(f"the agent of {node} read {got} where {due} was due")
                self.counts["decisions read by agents"] += len(read)

    def _check_outputs(self, stored, heard):
        wrong = self._findings[MISPUBLISHED]
        expected = {(sequence, *each) for sequence, each in enumerate(self._decisions, 1)}
        everything = {*stored, *(_decision(subject, data) for subject, data in heard)}
        wrong += [f"{each} was committed, and is not stored" for each in sorted(expected.difference(stored))]
        wrong += [f"{each} was published, and never committed" for each in sorted(everything - expected)]
        if stored != sorted(set(stored)):
            wrong.append("the stream holds decisions twice, or out of order")
        bound = Counter(uid for _, kind, uid, _ in everything if kind == "Binding")
        self._findings[TWICE] += [f"{uid} has {times} bindings" for uid, times in bound.items() if times > 1]


def _plain(node):
    """Without the label that changes, so that a pod is taken off the counts that it was put on."""
    labels = {key: value for key, value in node["metadata"]["labels"].items() if key != REVISION}
    return node | {"metadata": node["metadata"] | {"labels": labels}}


def _decision(subject, data):
    message = json.loads(data)
    metadata = message["metadata"]
    sequence = int(metadata["annotations"]["asched.io/sequence"])
    return sequence, message["kind"], metadata["uid"], subject.rpartition(".")[2]
