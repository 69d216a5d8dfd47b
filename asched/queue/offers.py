"""Offers room that has freed to the first pods in line that fit it.

The queue finds them with the plugins' own checks, on a snapshot of its own. It books the room there until the pod has
been tried, so each bit of room wakes one pod. The worker still chooses the node, and room that stays free is offered
again. The snapshot exists only while pods wait, so a cluster with room to spare does not pay for it.
"""

from collections.abc import Iterable, Iterator
from itertools import islice
from math import inf

from asched.config.configuration import Configuration
from asched.engine.engine import Engine
from asched.engine.forecast import expected_end, forecast
from asched.framework.hints import pod_leaves, widens
from asched.objects.base import Object
from asched.objects.node import Node
from asched.objects.pod import OVER_LIMIT, Pod
from asched.plugins.node_resources_fit import HasRoom
from asched.queue.booking import Booking, Refusal, book_anywhere, book_on
from asched.queue.line import Field, Group, Line
from asched.queue.probes import Probes
from asched.queue.sieve import Sieve
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot
from asched.state.lifecycle import Change
from asched.state.queue_tree import source_of
from asched.state.state import State

_MOST_OPEN = 2048
"""More than one worker's loans hold, so that no later pod is lent while room has yet to be offered."""
_COPIED_AT_ONCE = 4096
_KEEP_SNAPSHOT_S = 60


def _freed_node(old: Pod, new: Object | None) -> str:
    """The node on which this change frees room that a pod took or held, if any."""
    assert isinstance(new, Pod | None)
    if old.placed:
        return old.node if pod_leaves(old, new if new and new.placed else None) else ""
    if not (old.nominated and new):
        return old.nominated
    before, after = (pod.reservation and pod.reservation.ready_at for pod in (old, new))  # Backfill depends on it.
    return "" if new.node == old.nominated or (new.nominated, after) == (old.nominated, before) else old.nominated


def freed_nodes(changes: Iterable[Change]) -> set[str]:
    return {_freed_node(old, new) for old, new in changes if isinstance(old, Pod)} - {""}


class Offers:
    def __init__(self, state: State, configuration: Configuration, line: Line) -> None:
        self.open: dict[str, Booking] = {}
        """By the key of the pod that stands in line for it."""
        self.is_forecast_stale = False
        """Set when the reservation's room would be ready at another time than it says, or another node is better."""
        self.outdated: list[Group] = []
        """Those that failed for a limit, and now wait for room."""
        self._state = state
        self._configuration = configuration
        self._line = line
        self._freed: dict[str, bool] = {}
        """The nodes whose room is yet to be offered, and whether each has itself changed."""
        self._uncounted: dict[str, None] = {}
        self._probes = Probes(line)
        self._engine: Engine | None = None
        self._uncopied: Iterator[Object] | None = None
        self._needed_at = -inf

    @property
    def has_snapshot(self) -> bool:
        return self._engine is not None

    @property
    def is_behind(self) -> bool:
        """Whether `make` has work left."""
        has_work = bool(self._line) and bool(self._freed or self._probes)
        return self._uncopied is not None or (has_work and len(self.open) < _MOST_OPEN)

    def observe(self, changes: list[Change]) -> None:
        if self._engine:
            self._engine.snapshot.apply(changes)
            if self._engine.snapshot.held.reserving and not self.is_forecast_stale:
                self.is_forecast_stale = any(self._moves_forecast(*each, self._engine.snapshot) for each in changes)
        self.note_freed(changes)

    def note_freed(self, changes: Iterable[Change]) -> None:
        for old, new in changes if self._line else ():
            if type(new) is Node:
                if widens(old, new):
                    self._free(new.key, widened=True)
            elif isinstance(old, Pod) and self._line.crowded and (node := _freed_node(old, new)):
                self._free(node, old)

    def close(self, key: str) -> list[str]:
        """Ends the pod's offer, and returns the nodes that were booked for it."""
        if (booking := self.open.pop(key, None)) is None or self._engine is None:
            return []
        for member, (booked, node) in booking.items():
            self._engine.snapshot.set_pod(member, pod := self._state.pods.get(member))
            if node and not (pod and pod.node == node and pod.shape is booked.shape):
                self._free(node, booked, widened=True)
        return [node for _, node in booking.values() if node]

    def make(self, now: float) -> Iterator[str]:
        """The pods that get an offer. Take each out of the line before asking for the next."""
        if not self._line:
            self._freed.clear()
            self._probes.eased.clear()
            self._uncounted.clear()
        if self._line.crowded or self._freed or self.open:
            self._needed_at = now
        elif self._uncopied is None and now > self._needed_at + _KEEP_SNAPSHOT_S:
            self._engine = None
            return
        if (engine := self._current_engine()) is None or not (self._freed or self._probes):
            return
        sieve = Sieve(self._line, engine.snapshot)
        self._count_freed(sieve, engine)
        while self._freed and len(self.open) < _MOST_OPEN:
            node, widened = next(iter(self._freed.items()))
            if (row := engine.snapshot.live_row(node)) and (key := self._offer(row, widened, sieve, engine)):
                yield key
            else:
                del self._freed[node]
        while len(self.open) < _MOST_OPEN and (group := self._probes.first(engine.snapshot)):
            if self._probe(group, sieve, engine):
                yield group.first

    def could_use(self, pod: Pod, nodes: set[str]) -> bool:
        """Whether the pod has an offer, and room on these nodes bears on `would_take`."""
        booking = self.open.get(pod.key, {})
        return any(member.gang or node in nodes for member, node in booking.values())

    def would_take(self, pod: Pod, node: str) -> bool:
        """Whether the pod, which has no offer, fits on the node now. A gang may fit anywhere."""
        assert self._engine
        snapshot = self._engine.snapshot
        with snapshot.transaction():
            if snapshot.catalog.gangs.short(pod):
                return not isinstance(book_anywhere(pod, self._engine), Refusal)
            row = snapshot.live_row(node)
            return row is not None and not isinstance(book_on(row, pod, self._engine), Refusal)

    def _free(self, node: str, pod: Pod | None = None, *, widened: bool = False) -> None:
        self._freed[node] = widened or self._freed.get(node, False)
        self._uncounted[node] = None
        if pod and self._state.catalog.queues:
            self._probes.eased.add(source_of(pod.shape))

    def _current_engine(self) -> Engine | None:
        """The state is copied in slices, so that a large one does not hold up the loans."""
        state = self._state
        if self._engine is None:
            self._engine = Engine(self._configuration, Snapshot(state.catalog), rationales=False)
            self._engine.snapshot.apply((None, each) for each in state.catalog if not isinstance(each, Node))
            self._uncopied = iter([*state.nodes.values(), *state.pods.values()])
        if self._uncopied is not None:
            some = list(islice(self._uncopied, _COPIED_AT_ONCE))
            # One that has changed meanwhile came with that change.
            current = (each for each in some if each is (state.pods.get(each.key) or state.nodes.get(each.key)))
            self._engine.snapshot.apply((None, each) for each in current)
            if len(some) == _COPIED_AT_ONCE:
                return None
            self._uncopied = None
        self._engine.now = state.lifecycle.now
        return self._engine

    def _count_freed(self, sieve: Sieve, engine: Engine) -> None:
        """All that has freed is counted before any is offered, so that no gang is passed that it is enough for."""
        line = self._line
        for row in filter(None, map(engine.snapshot.live_row, self._uncounted)):
            self.is_forecast_stale = self.is_forecast_stale or self._is_better(row, engine)
            if line.gangs:
                sieve.count_members(row)
        self._uncounted.clear()
        if self._state.catalog.queues or self._probes:
            self._probes.update(engine.snapshot)

    def _offer(self, row: Row, widened: bool, sieve: Sieve, engine: Engine) -> str:
        line = self._line
        while not sieve.is_too_full(row):
            for group in line.in_order(sieve.may_fit(row, engine.now, widened=widened)):
                pod = self._state.pods[group.first]
                result = book_anywhere(pod, engine) if group.is_gang else book_on(row, pod, engine)
                if not isinstance(result, Refusal):
                    self.open[pod.key] = result
                    return pod.key
                self._learn(group, result)
                if self._probes.refused(group, engine.snapshot, is_over_limit=result.is_over_limit):
                    break
            else:
                line.tighten()
                break
        return ""

    def _probe(self, group: Group, sieve: Sieve, engine: Engine) -> bool:
        """Returns whether its first pod has an offer."""
        line = self._line
        if not isinstance(result := book_anywhere(self._state.pods[group.first], engine), Refusal):
            self.open[group.first] = result
            return True
        self._learn(group, result)
        self._probes.refused(group, engine.snapshot, is_over_limit=result.is_over_limit)
        line[Field.PROBE][group.slot] = 0
        if not result.is_over_limit:
            line[Field.PROBE][:] *= sieve.may_fit_somewhere()
            if group.failure.reason == OVER_LIMIT:
                self.outdated.append(group)
        return False

    def _learn(self, group: Group, refusal: Refusal) -> None:
        line = self._line
        # The table has the sizes already, and a gang's members may differ.
        check = refusal.check
        is_known = self._state.pods[group.first].gang or (type(check) is HasRoom and check.resource in line.resources)
        for plugin in refusal.plugins:
            line.bar(group, plugin, None if is_known else check)
        if refusal.is_everywhere:
            line[Field.WANTS_ROOM][group.slot] = 0
        elif group.is_gang and not refusal.is_over_limit:
            line[Field.LACKING][group.slot] = refusal.lacking

    def _moves_forecast(self, old: Object | None, new: Object | None, snapshot: Snapshot) -> bool:
        """Whether the pod that ends last on a held node has left, or one has come that ends later."""
        for pod in (old, new):
            if isinstance(pod, Pod) and pod.placed and (row := snapshot.live_row(pod.node)):
                terms = [each.reservation for each in snapshot.held.against(row, -inf) if each.reservation]
                if terms and expected_end(pod) >= terms[0].ready_at:
                    return True
        return False

    def _is_better(self, row: Row, engine: Engine) -> bool:
        snapshot = engine.snapshot
        holder = next(iter(snapshot.held.reserving.values()), None)
        if not (holder and holder.reservation) or (
            snapshot.held.against(row, holder.shape.priority) and not holder.gang
        ):
            return False
        try:
            return forecast(engine.filters(holder), row, snapshot, engine.now).cost < holder.reservation.cost
        except Exception:  # Its own attempts report a plugin's fault.
            return False
