"""Replays LOG against the manifests that were sent, and compares the result with what was published.

From LOG it takes only the order of things and the binder's choices. The rules are those of benchmarks/audit.py, which
shares no code with asched.
"""

import json
from collections import Counter, defaultdict, deque

from asched.objects.base import Deletion
from asched.objects.node import Node
from asched.objects.pod import Pod
from asched.state.records import WRITERS, Adopt, Bind, NodeChange, Outcome, Renumber, Sweep
from benchmarks.audit import Auditor
from benchmarks.workloads import Workload
from tests.chaos.load import NODES, REVISION

KINDS = LOST, TWICE, BROKEN, UNFENCED, MISPUBLISHED = (
    "pods lost",
    "pods bound twice",
    "rules broken",
    "appends by a replaced writer",
    "outputs that differ from LOG",
)


class Audit:
    def __init__(self, load, lost_histories=()):
        """`lost_histories` has each position after which LOG lost its tail, and the decisions made before the loss."""
        self._lost_histories = lost_histories
        self.bindings = 0
        self._load = load
        self._findings = defaultdict(list)
        self._cluster = Auditor(Workload([_plain(each) for each in load.revisions[:NODES]], []))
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

    def findings(self, decisions, heard, explained):
        """Call it once, when LOG has been followed to its end.

        `decisions` are the stream's, `heard` a live subscriber's, and `explained` the pods that were given a reason.
        """
        self._apply_through(float("inf"))
        self._check_pods(explained)
        self._check_outputs(decisions, heard)
        return self._findings

    def _check_author(self, position, entry):
        authors = self._authors[entry.writer]
        if entry.author not in authors:
            authors.append(entry.author)
        elif entry.author != authors[-1]:
            self._findings[UNFENCED].append(f"{entry.writer} appended at {position}, after its successor")

    def _check_rules(self, position, steps):
        binds = [(self._load.pods[step.uid], step.node) for step in steps if isinstance(step, Bind)]
        binds = [(pod, node) for pod, node in binds if not self._node_of.get(pod["metadata"]["uid"])]
        for pod, node in binds:
            for rule in self._cluster.broken_rules(pod, node):
                self._findings[BROKEN].append(f"at {position}, {pod['metadata']['name']} on {node} {rule}")
            self._cluster.place(pod, node)
        for pod, node in binds:
            self._cluster.remove(pod, node)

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
            case Deletion() if record.uid in self._node_of:
                self._gone.add(record.uid)
                if node := self._node_of.pop(record.uid):
                    self._cluster.remove(self._load.pods[record.uid], node)
                    self._decisions.append(("Eviction", record.uid, node))
            case Outcome():
                for step in record.steps:
                    if isinstance(step, Bind) and self._node_of.get(step.uid, "gone") is None:
                        self._node_of[step.uid] = step.node
                        self._cluster.place(self._load.pods[step.uid], step.node)
                        self._decisions.append(("Binding", step.uid, step.node))
                        self.bindings += 1
            case Adopt(binding=binding, cause="") if binding and record.uid in self._node_of:
                self._node_of[record.uid] = record.node
                self._cluster.place(self._load.pods[record.uid], record.node)
            case Adopt(binding=binding, cause="") if binding:
                self._decisions.append(("Eviction", record.uid, record.node))
            case Renumber(of_events=False):
                lost = [decisions for cut_at, decisions in self._lost_histories if cut_at < position][-1]
                self._decisions[record.agreed : record.agreed] = lost[record.agreed : record.stored]
            case Pod() | Deletion() | Sweep() | Adopt() | Renumber():
                pass
            case _:
                raise NotImplementedError(f"the audit cannot read a {type(record).__name__}")

    def _check_pods(self, explained):
        lost, live, cluster = self._findings[LOST], set(self._load.live), self._cluster
        for name, pod in self._load.pods.items():
            if name not in (self._node_of if name in live else self._gone):
                lost.append(f"LOG lacks {name}, or its deletion")
            elif name in live and not self._node_of[name]:
                if node := next((node for node in cluster.nodes if not any(cluster.broken_rules(pod, node))), None):
                    lost.append(f"{name} is left pending though it fits on {node}")
                elif name not in explained:
                    lost.append(f"{name} is pending with no reason")

    def _check_outputs(self, decisions, heard):
        stored, wrong = [_decision(subject, data) for subject, data in decisions], self._findings[MISPUBLISHED]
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
