"""Checks the promises against a model that is built from what was sent.

Of the services' state it takes only who holds room, and until when.
"""

from collections import Counter

from asched.objects.pod import UNKNOWN_TIME
from asched.state.records import INTAKE, NODES, Bind, Evict, Expire, Fail, Outcome, Preempt
from asched.state.state import State
from tests.simulation.devices import overfilled
from tests.simulation.model import Model, beside_holders, broken_rule
from tests.simulation.processes import QueueProcess
from tests.simulation.world import Observer, encode


class ViolationError(Exception):
    pass


def require(holds, promise, detail):
    if not holds:
        raise ViolationError(f"{promise}: {detail}")


def _name(key):
    return key.removeprefix("default/")


def _fingerprint(state):
    catalog = sorted(state.catalog, key=lambda each: each.key)
    return encode((state.head(), catalog, [*state.catalog.mix], state.pods, sorted(state.lifecycle.departed.items())))


class Audit(Observer):
    def __init__(self):
        self.model, self.state = Model(), State()
        self.sent = {INTAKE: [], NODES: []}
        """Each message, with the number of node messages stored before it."""
        self.covered = {INTAKE: 0, NODES: 0}
        self.seen = Counter()
        """How often each kind of thing happened."""
        self._history = [({}, {}, 0)]
        """By position: the pods, the nodes, and how many node messages those cover."""
        self._fingerprints = [_fingerprint(self.state)]
        self._reservations = [{}]
        """By position: each holder's node, and when the room is expected to be ready."""
        self._commits = []
        self._published = 0
        self._holders = {}
        self._parked = set()

    def stored(self, inbox, message):
        self.sent[inbox].append((message, len(self.sent[NODES])))

    def appended(self, position, entry):
        model = self.model
        if entry.writer in self.sent:
            for message, after_nodes in self.sent[entry.writer][self.covered[entry.writer] : entry.cursor]:
                model.receive(message, after_nodes)
            self.covered[entry.writer] = max(self.covered[entry.writer], entry.cursor)
        reservations = None
        for record in entry.records:
            if isinstance(record, Outcome):
                reservations = dict(self._reservations[record.checked]) if reservations is None else reservations
                self._commit(position, record, reservations, entry.time)
            elif isinstance(record, Expire):
                model.evict(_name(record.key), record.uid, record.node, "DeadlineExceeded")
            elif isinstance(record, Evict):
                model.evict(_name(record.key), record.uid, record.node, "Tainted")
        self._history.append((dict(model.pods), dict(model.nodes), self.covered[NODES]))
        self.state.apply(position, entry)
        holders = [pod for pod in self.state.pods.values() if pod.reserves]
        self._reservations.append({pod.name: (pod.nominated, pod.reservation.ready_at) for pod in holders})
        require(len(holders) <= 1, "one pod holds the reservation", f"at {position}: {self._reservations[-1]}")
        self._fingerprints.append(_fingerprint(self.state))
        held = {(pod.name, pod.uid, pod.node, pod.terminating) for pod in self.state.pods.values() if not pod.finished}
        owed = {(name, live.sent.uid, live.node, live.terminating) for name, live in model.pods.items()}
        require(held == owed, "nothing is lost", f"at {position}, LOG and the model differ in {sorted(held ^ owed)}")

    def published(self, decision):
        sequence, pod = decision.sequence, decision.pod
        require(sequence <= self._published + 1, "nothing is lost", f"decision {self._published + 1} was skipped")
        told = [(pod.uid, pod.node, decision.cause)]
        require(told == self.model.decisions[sequence - 1 : sequence], "one pod, one node", f"{told} is no commit")
        if sequence > self._published:
            self._published = sequence
            self.seen[decision.cause or "Bound"] += 1
            if not decision.cause:
                releases = [(each.reporter, getattr(each, "sequence", 0)) for each, _ in self.sent[NODES]]
                first = self._holders.get(pod.uid)
                require(not first or first in releases, "one pod, one node", f"{pod.uid} is still bound to {first}")
                self._holders[pod.uid] = pod.node, sequence

    def read(self, state):
        same = _fingerprint(state) == self._fingerprints[state.position]
        require(same, "followers agree", f"one differs at {state.position}")

    def stepped(self, process):
        if isinstance(process, QueueProcess) and process.lender:
            queue = process.lender.queue
            queue.check_invariants()
            for key in () if queue.has_offers else queue._places.unschedulable:
                if not queue._waiting.line.group_of(key).stirred:  # Else an equal pod is being tried for it.
                    self._check_parked(process.state, key)

    def _check_parked(self, state, key):
        """A missed wake-up shows here at once, before some later change hides it."""
        if (state.position, key) not in self._parked and not any(pod.nominated for pod in state.pods.values()):
            self._parked.add((state.position, key))
            pods, nodes, _ = self._history[state.position]
            for node in nodes:
                refused = broken_rule(pods[_name(key)].sent, node, pods, nodes)
                require(refused, "no wake-up is missed", f"at {state.position}, {key} fits on {node} and sleeps")

    def unfinished_business(self, now):
        """What a cluster at rest still owes, or None."""
        model = self.model
        if any(self.covered[inbox] < len(sent) for inbox, sent in self.sent.items()):
            return "a stored message is not in LOG"
        if self._published < len(model.decisions):
            return f"decision {self._published + 1} is not published"
        for name, live in model.pods.items():
            pod, node = self.state.pods[f"default/{name}"], model.nodes.get(live.node)
            if live.terminating:
                return f"{name} is still terminating"
            if node and node.effect == "NoExecute" and not live.sent.tolerant:
                return f"{name} is not evicted from the tainted {node.name}"
            if live.node and live.sent.deadline_s and pod.since + live.sent.deadline_s < now:
                return f"{name} has outlived its deadline"
            if not live.node:
                holders = _against(live.sent, self._reservations[-1], now)
                for node in model.nodes:
                    views = model.pods, beside_holders(live.sent, node, model.pods, holders)
                    if not any(broken_rule(live.sent, node, pods, model.nodes) for pods in views):
                        return f"{name} waits while room that it may use is free on {node}: {pod.failure}"
                if not pod.failure:
                    return f"{name} is pending with no reason"
                if pod.nominated and not pod.reserves:
                    return f"{name} is still nominated to {pod.nominated}"
        return None

    def _commit(self, position, outcome, reservations, now):
        """Messages that landed after the binder's check count as later ones. Other commits never do."""
        self.seen["conflict"] += outcome.conflicts
        judged_pods, _, judged_nodes = self._history[outcome.judged]
        pods, nodes, _ = self._history[outcome.checked]
        checked = Model()
        checked.pods = dict(pods)
        for _, live, step in (commit for commit in self._commits if commit[0] > outcome.checked):
            if not checked.find(
                live.sent.name, step.uid, ""
            ):  # Only a binder that this one never saw can have seen it.
                checked.pods[live.sent.name] = live
            _take(step, checked)
        for step in outcome.steps:
            name = _name(step.key)
            tried = judged_pods.get(name)
            require(tried and tried.sent.uid == step.uid, "order", f"{step.uid} was not known at {outcome.judged}")
            require(tried.after_nodes <= judged_nodes, "order", f"{step.uid} was tried before a node stored earlier")
            live = checked.find(name, step.uid, "")
            require(live, "one pod, one node", f"at {position}, {step.uid} is not pending")
            if isinstance(step, Bind):
                plain = live.sent._replace(gpu_milli=0)  # Its devices are checked exactly, below.
                rule = broken_rule(plain, step.node, checked.pods, nodes)
                require(not rule, "no hard rule is broken", f"at {position}, {name} on {step.node} breaks {rule}")
                beside = beside_holders(live.sent, step.node, checked.pods, _against(live.sent, reservations, now))
                rule = broken_rule(plain, step.node, beside, nodes)
                require(not rule, "held room is kept", f"at {position}, {name} on {step.node} breaks {rule}")
                there = [each for each in checked.pods.values() if each.node == step.node]
                fault = overfilled(live.sent, _devices(step), nodes[step.node], there)
                require(not fault, "a device is never overfilled", f"at {position}, {name} on {step.node} {fault}")
                self.seen["shared device"] += any(set(each.devices) & set(_devices(step)) for each in there)
                self.seen["beside held room"] += any(
                    held == step.node and each != name for each, (held, _) in reservations.items()
                )
            reservations.pop(name, None)
            if isinstance(step, Fail) and step.nominated and step.reservation:
                reservations[name] = step.nominated, step.reservation.ready_at
                self.seen["reservation"] += 1
            for key, uid in getattr(step, "victims", ()):
                victim = checked.find(_name(key), uid, step.nominated)
                require(
                    victim and victim.sent.priority < live.sent.priority,
                    "victims have a lower priority",
                    f"{uid} does not",
                )
            _take(step, checked)
            _take(step, self.model)
            self._commits.append((position, live, step))


def _against(pod, reservations, now):
    """Those that the pod cannot backfill."""
    ends_at = now + pod.deadline_s if pod.deadline_s else UNKNOWN_TIME
    return {name: held for name, held in reservations.items() if not ends_at <= held[1] < UNKNOWN_TIME}


def _devices(bind):
    return tuple(int(each.item) for each in bind.assigned)


def _take(step, model):
    if isinstance(step, Bind):
        model.bind(_name(step.key), step.uid, step.node, _devices(step))
    elif isinstance(step, Preempt) and model.find(_name(step.key), step.uid, ""):
        for key, uid in step.victims:
            model.evict(_name(key), uid, step.nominated, "Preempted")
