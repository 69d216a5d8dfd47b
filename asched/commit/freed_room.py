"""Keeps a loan's pods from the room that freed after the queue lent them. It belongs to the first pod in line."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from asched.framework.hints import widens
from asched.objects.base import Object
from asched.objects.node import Node
from asched.objects.pod import Pod
from asched.snapshot.snapshot import Snapshot
from asched.state.lifecycle import Change
from asched.state.records import Loan
from asched.state.state import State

_REMEMBERED_ENTRIES = 64


class FreedRoom:
    def __init__(self, state: State, snapshot: Snapshot) -> None:
        self._state = state
        self._snapshot = snapshot
        self._recent = deque[tuple[int, list[Change]]](maxlen=_REMEMBERED_ENTRIES)

    def observe(self, changes: list[Change]) -> None:
        """For the entries of intake and nodes."""
        if kept := [each for each in changes if isinstance(each[0], Pod) or (type(each[1]) is Node and widens(*each))]:
            self._recent.append((self._state.position, kept))

    @contextmanager
    def hidden(self, loan: Loan, pods_since: int) -> Iterator[bool]:
        """As if no pod had ended since that position, nor a node widened since the loan's. Gives whether any has."""
        state, snapshot = self._state, self._snapshot
        gone: dict[str, Pod] = {}
        nodes: dict[str, Node | None] = {}
        changed: set[str] = set()
        for position, changes in self._recent:
            for old, new in changes if position > pods_since else ():
                if isinstance(old, Pod):
                    if position > loan.position:
                        changed.add(old.key)
                    if _has_left(old, new):  # Under another key, since its own may be in use again.
                        key = f"{old.key} as it was"
                        gone[key] = replace(old, key=key, gang=None)
                elif new and position > loan.position and new.key in state.nodes:
                    nodes.setdefault(new.key, old if isinstance(old, Node) else None)
        if changed and not changed.isdisjoint(loan.pods):  # Such a pod must see all that was stored before it.
            gone, nodes = {}, {}
        snapshot.apply((state.nodes[name], old) for name, old in nodes.items())
        for key, pod in gone.items():
            snapshot.set_pod(key, pod)
        try:
            yield bool(gone or nodes)
        finally:
            for key in gone:
                snapshot.set_pod(key, None)
            snapshot.apply((old, state.nodes[name]) for name, old in nodes.items())


def _has_left(old: Pod, new: Object | None) -> bool:
    """Whether the pod has given up the room that it took or held."""
    if not isinstance(new, Pod) or new.finished:
        return old.placed or bool(old.nominated)
    return old.placed and new.node != old.node
