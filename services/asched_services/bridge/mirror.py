"""The cluster as the API server last showed it, and what of that asched has not been told."""

from collections.abc import Callable, Iterable
from enum import IntEnum
from typing import TypeVar

from asched.bus.signal import Signal
from asched.objects.base import Object
from asched.objects.parse import KINDS
from asched_services.bridge.stripping import Seen, SeenPod

T = TypeVar("T", bound=Object)
Name = tuple[str, str]
"""A kind and a key."""


class Stage(IntEnum):
    """The order of telling: what takes room, then what frees it, and only then the pods that want it."""

    NODES = 0
    PRESENT = 1
    ABSENT = 2
    PENDING = 3


Backlog = dict[Stage, dict[Name, None]]


class Mirror:
    def __init__(self) -> None:
        self.objects: dict[str, dict[str, Seen]] = {kind: {} for kind in KINDS}
        self.pod_observers: list[Callable[[Seen | None, Seen | None], None]] = []
        self.refusal_observers: list[Callable[[str, Seen], None]] = []
        """Called with the kind and the object, when an object gets a `refusal` or another one."""
        self.forbidden: dict[str, dict[str, str]] = {}
        """The kinds that the cluster has and the bridge may not read, each with what asched keeps of it meanwhile."""
        self.is_replacing = False
        """For observers: this change comes from a list, so the changes that led to it were missed."""
        self.changed = Signal()
        self._untold: Backlog = {stage: {} for stage in Stage}

    def put(self, kind: str, new: Seen) -> None:
        old = self.objects[kind].get(new.key)
        self.objects[kind][new.key] = new
        self._compare(kind, new.key, old, new)

    def remove(self, kind: str, key: str) -> None:
        self._compare(kind, key, self.objects[kind].pop(key, None), None)

    def replace(self, kind: str, listed: Iterable[Seen]) -> None:
        """What is not in a new list vanished while nobody was watching."""
        vanished = set(self.objects[kind])
        self.is_replacing = True
        for each in listed:
            vanished.discard(each.key)
            self.put(kind, each)
        for key in sorted(vanished):
            self.remove(kind, key)
        self.is_replacing = False
        if held := self.forbidden.pop(kind, None):
            self.compare_with(kind, held)

    def pod(self, key: str, uid: str) -> SeenPod | None:
        pod = self.objects["Pod"].get(key)
        return pod if isinstance(pod, SeenPod) and pod.uid == uid else None

    def parsed(self, kind: type[T], key: str) -> T | None:
        manifest = self.manifest(kind.__name__, key)
        parsed = KINDS[kind.__name__].parse(manifest) if manifest else None
        return parsed if isinstance(parsed, kind) else None

    def manifest(self, kind: str, key: str) -> bytes:
        seen = self.objects[kind].get(key)
        return seen.manifest if seen else b""

    def stage(self, kind: str, key: str) -> Stage:
        seen = self.objects[kind].get(key)
        if kind == "Node":
            return Stage.NODES
        if seen is None or not seen.manifest:
            return Stage.ABSENT
        return Stage.PENDING if isinstance(seen, SeenPod) and seen.pending else Stage.PRESENT

    def retell(self, kind: str, key: str, *, soon: bool = True) -> None:
        """Queues the object for asched. Its state is read when it is sent, so one call too many does no harm."""
        self._untold[self.stage(kind, key)][kind, key] = None
        if soon:
            self.changed.set()

    def compare_with(self, kind: str, held: dict[str, str]) -> None:
        """Retell whatever asched lacks or should not have. `held` has its uids by key."""
        if kind in self.forbidden:
            self.forbidden[kind] = held
            return
        ours = {key: seen.uid for key, seen in self.objects[kind].items() if seen.manifest}
        for key in sorted({key for key, _ in ours.items() ^ held.items()}):
            self.retell(kind, key)

    def take_backlog(self) -> Backlog:
        backlog, self._untold = self._untold, {stage: {} for stage in Stage}
        return backlog

    def give_back(self, backlog: Backlog) -> None:
        self._untold = {stage: backlog[stage] | self._untold[stage] for stage in Stage}
        self.changed.set()

    def _compare(self, kind: str, key: str, old: Seen | None, new: Seen | None) -> None:
        if (old.manifest if old else b"") != (new.manifest if new else b""):
            self.retell(kind, key, soon=not _is_echo(old, new))
        if kind == "Pod":
            for observer in self.pod_observers:
                observer(old, new)
        if new and new.refusal and not (old and (old.uid, old.refusal) == (new.uid, new.refusal)):
            for refusal_observer in self.refusal_observers:
                refusal_observer(kind, new)


def _is_echo(old: Seen | None, new: Seen | None) -> bool:
    """Whether one of our pods was bound. It is all but certain that asched chose the node, and knows."""
    was_pending = isinstance(old, SeenPod) and old.pending and new is not None and old.uid == new.uid
    return was_pending and isinstance(new, SeenPod) and bool(new.node)
