"""Checks the promises against a model that is built from what was sent.

Of the services' state it takes only who holds room and until when, and which finished pods it has forgotten.
"""

from collections import Counter, defaultdict

from asched.objects.pod import UNKNOWN_TIME, Pod
from asched.state.records import INTAKE, NODES, Bind, Evict, Expire, Outcome, Preempt
from asched.state.state import State
from tests.simulation.devices import overfilled
from tests.simulation.model import Model, beside_holders, broken_rule, fits_whole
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
        self._history = [({}, {}, 0, self.model.sharing)]
        """By position: the pods, the nodes, how many node messages those cover, and the gangs and queues."""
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
        self._check_gangs(position, self.state.apply(position, entry))
        reservations = None
        for record in entry.records:
            if isinstance(record, Outcome):
                reservations = dict(self._reservations[record.checked]) if reservations is None else reservations
                self._commit(position, record, reservations, entry.time)
            elif isinstance(record, Expire):
                model.evict(_name(record.key), record.uid, record.node, "DeadlineExceeded")
            elif isinstance(record, Evict):
                model.evict(_name(record.key), record.uid, record.node, "Tainted")
        swept = Counter({gang.name: gang.swept for gang in self.state.catalog.gangs.by_key.values()})
        model.sweep({pod.name for pod in self.state.pods.values()}, swept)
        self._history.append((dict(model.pods), dict(model.nodes), self.covered[NODES], model.sharing))
        holders = [pod for pod in self.state.pods.values() if pod.reserves]
        self._reservations.append({pod.name: (pod.nominated, pod.reservation.ready_at) for pod in holders})
        require(
            len({pod.unit for pod in holders}) <= 1,
            "one holds the reservation",
            f"at {position}: {self._reservations[-1]}",
        )
        self._fingerprints.append(_fingerprint(self.state))
        held = {(pod.name, pod.uid, pod.node, pod.terminating) for pod in self.state.pods.values() if not pod.finished}
        owed = {(name, live.sent.uid, live.node, live.terminating) for name, live in model.pods.items()}
        require(held == owed, "nothing is lost", f"at {position}, LOG and the model differ in {sorted(held ^ owed)}")

    def _check_gangs(self, position, changes):
        """The model has yet to take the entry's bindings."""
        bound = defaultdict(list)
        for old, new in changes:
            if isinstance(new, Pod) and new.gang and new.binding and old.pending:
                bound[_name(new.gang.gang)].append(new.binding)
        for gang, sequences in bound.items():
            need = self.model.sharing.lacks(gang, self.model.pods)
            is_whole = len(sequences) >= need and (not need or sequences[need - 1] == sequences[0] + need - 1)
            require(is_whole, "all or nothing", f"at {position}, {gang} lacks {need} and gets {sequences}")
            self.seen["gang"] += need > 1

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
            pods, nodes, _, sharing = self._history[state.position]
            room = _room_for(pods[_name(key)].sent, pods, nodes, sharing, {}, 0)
            require(not room, "no wake-up is missed", f"at {state.position}, {key} fits on {room} and sleeps")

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
                if room := _room_for(live.sent, model.pods, model.nodes, model.sharing, self._reservations[-1], now):
                    return f"{name} waits while room that it may use is free on {room}: {pod.failure}"
                if not pod.failure:
                    return f"{name} is pending with no reason"
                if pod.nominated and not pod.reserves:
                    return f"{name} is still nominated to {pod.nominated}"
        return None

    def _commit(self, position, outcome, reservations, now):
        """Messages that landed after the binder's check count as later ones. Other commits never do."""
        self.seen["conflict"] += outcome.conflicts
        pods, _, _, sharing = self._history[outcome.checked]
        checked = Model()
        checked.pods = dict(pods)
        for _, lives, placement in (commit for commit in self._commits if commit[0] > outcome.checked):
            for live in lives:
                if not checked.find(live.sent.name, live.sent.uid, ""):  # Only an unseen binder can have seen it.
                    checked.pods[live.sent.name] = live
            for step in placement:
                _take(step, checked)
        for placement in outcome.placements:
            lives = [checked.find(_name(step.key), step.uid, "") for step in placement]
            require(all(lives), "one pod, one node", f"at {position}, not all of {placement} are pending")
            for step in placement:
                reservations.pop(_name(step.key), None)
            before = dict(checked.pods)
            for live, step in zip(lives, placement, strict=True):
                self._check_order(step, outcome)
                if isinstance(step, Bind):
                    self._check_binding(
                        position, live.sent, step, checked.pods, outcome, _against(live.sent, reservations, now)
                    )
                    self.seen["beside held room"] += any(held == step.node for held, _ in reservations.values())
                elif isinstance(step, Preempt):
                    _check_victims(live.sent, step, before)
                elif step.nominated and step.reservation:
                    reservations[live.sent.name] = step.nominated, step.reservation.ready_at
                    self.seen["reservation"] += 1
                _take(step, checked)
            if any(isinstance(step, Preempt) for step in placement):
                _check_victim_gangs(before, checked.pods, sharing)
            if self._is_void(placement):
                self.seen["void placement"] += 1
            else:
                for step in placement:
                    _take(step, self.model)
            self._commits.append((position, lives, placement))

    def _is_void(self, placement):
        """Whether messages that landed after the binder's check have undone it."""
        model = self.model
        lives = [model.find(_name(step.key), step.uid, "") for step in placement]
        if not all(lives):
            return True
        bound = Counter(live.sent.gang for live, step in zip(lives, placement, strict=True) if isinstance(step, Bind))
        return any(count < model.sharing.lacks(gang, model.pods) for gang, count in bound.items())

    def _check_order(self, step, outcome):
        pods, _, covered_nodes, _ = self._history[outcome.judged]
        tried = pods.get(_name(step.key))
        require(tried and tried.sent.uid == step.uid, "order", f"{step.uid} was not known at {outcome.judged}")
        require(tried.after_nodes <= covered_nodes, "order", f"{step.uid} was tried before a node stored earlier")

    def _check_binding(self, position, pod, bind, pods, outcome, holders):
        _, nodes, _, sharing = self._history[outcome.checked]
        where = f"at {position}, {pod.name} on {bind.node}"
        plain = pod._replace(gpu_milli=0)  # Its devices are checked exactly, below.
        rule = broken_rule(plain, bind.node, pods, nodes)
        require(not rule, "no hard rule is broken", f"{where} breaks {rule}")
        holders = {name: held for name, held in holders.items() if not sharing.yields_to(pod, pods[name].sent)}
        rule = broken_rule(plain, bind.node, beside_holders(pod, bind.node, pods, holders), nodes)
        require(not rule, "held room is kept", f"{where} breaks {rule}")
        cause = sharing.held_back(pod, pods)
        require(not cause, "limits hold", f"{where} passes {cause}")
        there = [each for each in pods.values() if each.node == bind.node]
        fault = overfilled(pod, _devices(bind), nodes[bind.node], there)
        require(not fault, "a device is never overfilled", f"{where} {fault}")
        self.seen["shared device"] += any(set(each.devices) & set(_devices(bind)) for each in there)


def _check_victims(pod, step, pods):
    for key, uid in step.victims:
        victim = pods.get(_name(key))
        is_there = victim and victim.sent.uid == uid and (victim.node == step.nominated or victim.sent.gang)
        may_be_equal = is_there and (victim.terminating or (key in step.reclaimed and victim.sent.queue != pod.queue))
        is_lower = is_there and victim.sent.priority < pod.priority + bool(may_be_equal)
        require(is_lower, "victims have a lower priority", f"{uid} does not")


def _check_victim_gangs(before, after, sharing):
    running = {live.sent.gang for live in after.values() if live.node and not live.terminating}
    for gang in sharing.minimums.keys() & running:
        is_split = sharing.lacks(gang, after) > sharing.lacks(gang, before)
        require(not is_split, "a victim gang goes whole", f"{gang} runs on below its minimum")


def _room_for(pod, pods, nodes, sharing, holders, now):
    """Where the pending pod could start now, if that is certain."""
    holding = pods | {name: pods[name]._replace(node=node) for name, (node, _) in holders.items() if name != pod.name}
    if need := sharing.lacks(pod.gang, pods):
        members = [live.sent for live in pods.values() if live.sent.gang == pod.gang and not live.node]
        return "its gang's nodes" if not holders and fits_whole(members, need, pods, nodes, sharing) else None
    if sharing.held_back(pod, holding):
        return None
    for node in nodes:
        views = pods, beside_holders(pod, node, pods, _against(pod, holders, now))
        if not any(broken_rule(pod, node, each, nodes) for each in views):
            return node
    return None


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
            victim = model.pods.get(_name(key))
            node = victim.node if victim and victim.sent.gang and victim.node else step.nominated
            model.evict(_name(key), uid, node, "Reclaimed" if key in step.reclaimed else "Preempted")
