"""The cluster as the documentation describes it. It imports nothing of asched."""

from collections import Counter
from typing import NamedTuple

from tests.simulation.devices import surely_fits
from tests.simulation.messages import Deleted, Finished, GroupSent, NodeSent, PodSent, QueueSent, Released
from tests.simulation.sharing import Sharing
from tests.support.manifests import ZONE


class Live(NamedTuple):
    """A pod that has neither finished nor gone."""

    sent: PodSent
    after_nodes: int
    """How many node messages were stored before its spec."""
    node: str = ""
    binding: int = 0
    evicted: bool = False
    deleting: bool = False
    devices: tuple[int, ...] = ()
    """The GPUs that its binding named."""

    @property
    def terminating(self):
        return self.evicted or self.deleting


class Model:
    def __init__(self):
        self.pods, self.nodes, self.ended = {}, {}, set()
        self.decisions = []
        """The uid, node and cause of each. A binding has no cause."""
        self.minimums, self.queues = {}, {}
        self._succeeded = {}
        """The gangs' members that have, by name."""
        self._swept = Counter()

    @property
    def sharing(self):
        succeeded = self._swept + Counter(sent.gang for sent in self._succeeded.values())
        return Sharing(dict(self.minimums), dict(self.queues), succeeded)

    def sweep(self, known, remembered):
        """Finished pods are forgotten in time, but still count for as long as their gang has any pod."""
        for name in self._succeeded.keys() - known:
            self._swept[self._succeeded.pop(name).gang] += 1
        self._swept &= remembered

    def receive(self, message, after_nodes):
        live = self.pods.get(message.name)
        match message:
            case NodeSent():
                self.nodes[message.name] = message
            case Deleted(kind="Node"):
                self.nodes.pop(message.name, None)
            case GroupSent():
                self.minimums[message.name] = message.minimum
            case QueueSent():
                self.queues[message.name] = message
            case Deleted(kind="PodGroup" | "Queue"):
                (self.queues if message.kind == "Queue" else self.minimums).pop(message.name, None)
            case Deleted() if message.name in self._succeeded:
                if message.uid in (None, self._succeeded[message.name].uid):
                    del self._succeeded[message.name]
            case PodSent() if message.uid not in self.ended:
                self._succeeded.pop(message.name, None)
                self._put(live, message, after_nodes)
            case Deleted() if live and message.uid in (None, live.sent.uid):
                self._end(live, "Deleted")
            case Finished() if self.find(message.name, message.uid, message.reporter):
                self._end(live)
                if live.sent.gang:
                    self._succeeded[message.name] = live.sent
            case Released() if self.find(message.name, message.uid, message.reporter):
                if live.binding == message.sequence and live.terminating:
                    self._end(live)
                elif live.binding == message.sequence:
                    self.pods[message.name] = live._replace(node="", binding=0, devices=())

    def find(self, name, uid, node):
        live = self.pods.get(name)
        return live if live and (live.sent.uid, live.node) == (uid, node) else None

    def bind(self, name, uid, node, devices=()):
        if live := self.find(name, uid, ""):
            self.decisions.append((uid, node, ""))
            self.pods[name] = live._replace(node=node, binding=len(self.decisions), devices=devices)

    def evict(self, name, uid, node, cause):
        if (live := self.find(name, uid, node)) and not live.terminating:
            self.decisions.append((uid, node, cause))
            self.pods[name] = live._replace(evicted=True)

    def _put(self, live, sent, after_nodes):
        if live and live.sent.uid != sent.uid:
            live = self._end(live, "Replaced")
        spec = sent._replace(node="", deleting=False)
        if not live or live.sent != spec:
            live = live._replace(sent=spec, after_nodes=after_nodes) if live else Live(spec, after_nodes)
        if sent.node and sent.node != live.node:
            self._tell(live, "Replaced")
            live = live._replace(node=sent.node, binding=0, evicted=False, devices=())
        if sent.deleting:
            live = live._replace(deleting=True, evicted=self._tell(live, "Deleted") or live.evicted)
        self.pods[sent.name] = live
        if live.deleting and not live.node:
            self._end(live)

    def _tell(self, live, cause):
        if told := bool(live.binding and not live.evicted):
            self.decisions.append((live.sent.uid, live.node, cause))
        return told

    def _end(self, live, cause=""):
        if cause:
            self._tell(live, cause)
        self.ended.add(live.sent.uid)
        del self.pods[live.sent.name]


def broken_rule(pod, name, pods, nodes):
    """The first hard rule that forbids `pod` on the node of this name, or None."""
    if (node := nodes.get(name)) is None:
        return "the node exists"
    others = [(live, nodes[live.node]) for live in pods.values() if live.node in nodes]
    beside = [live.sent for live, where in others if where is node]

    def fits(resource):
        asked = getattr(pod, resource)
        return not asked or asked + sum(getattr(each, resource) for each in beside) <= getattr(node, resource)

    def near(term, where):
        return _domain(node, term) and _domain(node, term) == _domain(where, term)

    def repelled(one, other, where):
        return one.repels and one.repels.app == other.app and near(one.repels, where)

    def has_company(term):
        company = [where for live, where in others if live.sent.app == term.app and _domain(where, term)]
        return any(near(term, where) for where in company) if company else _domain(node, term) and pod.app == term.app

    def is_even(term):
        counts = {_domain(each, term): 0 for each in nodes.values()}
        for live, where in others:
            counts[_domain(where, term)] += live.sent.app == term.app and not live.terminating
        counts.pop("", None)
        return _domain(node, term) and counts[_domain(node, term)] + (pod.app == term.app) - min(counts.values()) <= 1

    rules = {
        "gates": not pod.gated,
        "the cordon": not node.cordoned,
        "taints": pod.tolerant or not node.effect,
        "resources": fits("cpu_milli") and fits("memory_mb"),
        "GPUs": surely_fits(pod, node, [live for live, where in others if where is node]),
        "host ports": not pod.port or all(each.port != pod.port for each in beside),
        "its anti-affinity": not any(repelled(pod, live.sent, where) for live, where in others),
        "another's anti-affinity": not any(repelled(live.sent, pod, where) for live, where in others),
        "its affinity": not pod.attracts or has_company(pod.attracts),
        "its spread": not pod.spreads or is_even(pod.spreads),
    }
    return next((rule for rule, holds in rules.items() if not holds), None)


def fits_whole(members, need, pods, nodes, sharing):
    """Whether so many equal members fit one after the other. None if the choice of nodes could matter."""
    kinds = {each._replace(name="", uid="") for each in members}
    if len(kinds) > 1 or any(each.attracts or each.repels or each.spreads for each in kinds):
        return None
    pods = dict(pods)
    for member in members[: min(need, len(members))]:
        node = next((name for name in nodes if not broken_rule(member, name, pods, nodes)), None)
        if node is None or sharing.held_back(member, pods):
            return False
        pods[member.name] = Live(member, 0, node)
    return len(members) >= need


def beside_holders(pod, node, pods, holders):
    """The pods, as if those had come for which `pod` must leave room on the node."""
    expected = (name for name, (held, _) in holders.items() if held == node and name in pods and name != pod.name)
    return pods | {
        name: pods[name]._replace(node=node) for name in expected if pods[name].sent.priority >= pod.priority
    }


def _domain(node, term):
    return node.zone if term.topology == ZONE else node.name
