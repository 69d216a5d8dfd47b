"""Turns heartbeats, and their absence, into records."""

from collections import OrderedDict
from math import inf

from asched.state.records import Liveness, Record, SilenceConfirmed
from asched.state.state import State

_CONFIRM_INTERVAL_S = 1.0


class Heartbeats:
    """Silence counts only while we are listening, so an outage of ours loses no node."""

    def __init__(self, state: State, grace_s: float, now: float) -> None:
        self._state = state
        self._grace_s = grace_s
        self._heard = OrderedDict((node, now) for node, silent in state.heartbeats.items() if not silent)
        self._silent = {node for node, silent in state.heartbeats.items() if silent}
        self._returned: dict[str, None] = {}
        self._listening_since = now
        self._confirmed_at = -inf

    def heard(self, node: str, now: float) -> None:
        if node in self._state.nodes:
            self._heard[node] = now
            self._heard.move_to_end(node)
            if self._state.heartbeats.get(node, True):
                self._returned[node] = None

    def was_deaf(self, until: float) -> None:
        """Heartbeats may have been missed: every node gets a new grace time."""
        self._listening_since = until

    def due(self, now: float) -> list[Record]:
        """Fold them into the state before the next call."""
        returned, self._returned = self._returned, {}
        records: list[Record] = [Liveness(node, silent=False) for node in returned]
        if now < self._listening_since + self._grace_s:
            return records
        while self._heard and next(iter(self._heard.values())) + self._grace_s <= now:
            node, _ = self._heard.popitem(last=False)
            if node in self._state.heartbeats or node in returned:
                records.append(Liveness(node, silent=True))
                self._silent.add(node)
        if self._silent and now >= self._confirmed_at + _CONFIRM_INTERVAL_S:
            self._confirmed_at = now
            self._silent = {node for node in self._silent if node in self._state.heartbeats and node not in self._heard}
            records.append(SilenceConfirmed())
        return records
