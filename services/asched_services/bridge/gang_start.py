"""Brings a gang to its minimum. asched commits those bindings as one, and Kubernetes takes them one by one.

    gather ──▶ rehearse ──▶ bind ──▶ started
       ▲          │           │
       └─ too few ┴───────────┘      If too few come, the bound members are deleted and the others released.

A bound pod cannot be unbound, so all that can fail is tried first. Members are deleted only on proof that their gang
has never reached its minimum. In any doubt it counts as a gang that started and then lost a member.
"""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from math import inf
from typing import TypeVar

import anyio

from asched.bus.client import Binding, PodView
from asched.bus.signal import Signal, clock
from asched.objects.gangs import Member
from asched_services.bridge.binding import Bindings
from asched_services.bridge.gangs import Gangs
from asched_services.bridge.rollback import Rollback
from asched_services.bridge.stripping import SeenPod
from asched_services.bridge.volumes import UnbindableError

T = TypeVar("T")

GATHER_S = 1
"""How long after one binding the next is waited for. Those of one commit come in a row."""
MEND_S = 15
"""How long a gang may stay partly bound while asched places the rest again. That takes a backoff of up to 10 s."""


@dataclass(eq=False)
class Placed:
    """A member that asched has bound, and Kubernetes has not."""

    pod: SeenPod
    binding: Binding | PodView
    is_rehearsed: bool = False
    request: anyio.CancelScope = field(default_factory=anyio.CancelScope)


class GangStart:
    def __init__(self, member: Member, gangs: Gangs, bindings: Bindings, rollback: Rollback) -> None:
        self._member = member
        self._gangs = gangs
        self._bindings = bindings
        self._rollback = rollback
        self.placed: dict[str, Placed] = {}
        """By uid. Those that are left at the end are above the minimum, or came too late."""
        self._failed: list[tuple[Placed, str]] = []
        self._sent: set[str] = set()
        """The uids of the members whose binding the API server may have stored."""
        self._is_first = not gangs.of(member).counted
        """The gang is known never to have reached its minimum."""
        self._cause = "too few of its members are placed"
        self._changed = Signal()
        self._added_at = clock()
        self._mend_by = inf

    def resume(self, uids: Iterable[str]) -> None:
        """Takes over a first start, of which an earlier bridge may have bound these members."""
        self._sent.update(uids)
        self._is_first = True
        self._cause = "the bridge stopped while binding it"

    def add(self, pod: SeenPod, binding: Binding | PodView) -> None:
        if (known := self.placed.get(pod.uid)) and known.binding.sequence == binding.sequence:
            return
        self.withdraw(pod.uid)
        self.placed[pod.uid] = Placed(pod, binding)
        self._added_at = clock()
        self._changed.set()

    def withdraw(self, uid: str) -> None:
        """Its binding no longer holds."""
        if placed := self.placed.pop(uid, None):
            placed.request.cancel()

    def observe(self, old: SeenPod, new: SeenPod | None, *, relisted: bool) -> None:
        """A member has changed. `relisted` says that the watch has missed what happened before."""
        if old.pending and (new is None or not new.pending):
            if old.uid in self.placed and not (new and new.node):
                self._cause = f"pod {old.key} was deleted before it was bound"
                self.withdraw(old.uid)
            if relisted and old.uid in self._sent and (new is None or new.deleting):  # It may have run meanwhile.
                self._is_first = False
        if not self._lacks():
            self._is_first = False
        self._changed.set()

    async def run(self) -> None:
        while self._lacks():
            if not self._is_short():
                if await self._advance():
                    break
            elif self._stranded():
                await self._mend_or_undo()
            elif not await self._gather():
                cause = f"{self._title()}: {self._cause}"
                self._failed += [(each, cause) for each in self._ready()]
                self.placed.clear()
                break
        await self._clear_the_way()

    async def _advance(self) -> bool:
        """Takes the next step with just as many members as the gang lacks. Returns whether it has started."""
        chosen = self._ready()[: self._lacks()]
        if fresh := [each for each in chosen if not each.is_rehearsed]:
            await _concurrently(self._rehearse, fresh)
            return False
        await self._clear_the_way()
        if any(self.placed.get(each.pod.uid) is not each for each in chosen):
            return False
        self._sent.update(each.pod.uid for each in chosen)
        bound = [each.pod for each in await _concurrently(self._bind, chosen)]
        await self._until(lambda: not any(map(self._is_pending, bound)))
        return len(bound) == len(chosen)

    async def _rehearse(self, placed: Placed) -> None:
        placed.is_rehearsed = await self._request(self._bindings.rehearse, placed)
        if not placed.is_rehearsed:
            self._forget(placed)

    async def _bind(self, placed: Placed) -> bool:
        is_bound = await self._request(self._bindings.bind, placed)
        self._forget(placed)
        return is_bound

    async def _request(self, send: Callable[[SeenPod, Binding | PodView], Awaitable[bool]], placed: Placed) -> bool:
        placed.request = anyio.CancelScope()
        with placed.request:
            try:
                return self.placed.get(placed.pod.uid) is placed and await send(placed.pod, placed.binding)
            except UnbindableError as error:
                self._cause = f"pod {placed.pod.key} could not be bound to {placed.binding.node}: {error}"
                self._failed.append((placed, str(error)))
        return False

    async def _gather(self) -> bool:
        """Whether enough bindings have come."""
        while self._is_short() and clock() < (deadline := self._added_at + GATHER_S):
            await self._changed.wait(deadline)
        return not self._is_short()

    async def _mend_or_undo(self) -> None:
        """The marks come before the releases, which take away a successor's other proof."""
        self._mend_by = min(self._mend_by, clock() + MEND_S)
        message = f"{self._title()}: {self._cause}"
        await _concurrently(partial(self._rollback.mark, message=message), self._stranded())
        await self._release_failed()
        if await self._until(lambda: not (self._is_short() and self._stranded()), self._mend_by):
            return
        self._mend_by = inf  # What is not deleted now is tried again after as long.
        in_doubt = [pod for pod in self._members() if pod.pending and pod.uid in self._sent]
        if len(await _concurrently(self._rollback.is_unbound, in_doubt)) == len(in_doubt) and self._is_short():
            deleted = await _concurrently(partial(self._rollback.delete, message=message), self._stranded())
            await self._until(lambda: not any(pod.uid in self._gangs.of(self._member).counted for pod in deleted))

    async def _clear_the_way(self) -> None:
        """Before a binding that may complete the gang, nothing may be left that says that it is incomplete."""
        await self._release_failed()
        await _concurrently(self._rollback.unmark, [pod for pod in self._members() if not pod.deleting])

    async def _release_failed(self) -> None:
        failed, self._failed = self._failed, []
        async with anyio.create_task_group() as tasks:
            for placed, cause in failed:
                tasks.start_soon(self._bindings.release, placed.pod, placed.binding, cause)

    def _forget(self, placed: Placed) -> None:
        if self.placed.get(placed.pod.uid) is placed:
            del self.placed[placed.pod.uid]

    def _title(self) -> str:
        return f'Gang "{self._member.gang.partition("/")[2]}" could not start whole'

    def _members(self) -> list[SeenPod]:
        return list(self._gangs.of(self._member).pods.values())

    def _ready(self) -> list[Placed]:
        return [each for each in self.placed.values() if self._is_pending(each.pod)]

    def _is_pending(self, pod: SeenPod) -> bool:
        return (now := self._gangs.of(self._member).pods.get(pod.uid)) is not None and now.pending

    def _lacks(self) -> int:
        return self._gangs.lacks(self._member)

    def _is_short(self) -> bool:
        return len(self._ready()) < self._lacks()

    def _stranded(self) -> list[SeenPod]:
        """The members that run only because this start went halfway."""
        gang = self._gangs.of(self._member)
        uids = gang.counted & self._sent if self._is_first else ()
        return [pod for uid in uids if not (pod := gang.pods[uid]).succeeded]

    async def _until(self, condition: Callable[[], bool], deadline: float = inf) -> bool:
        while not condition() and clock() < deadline:
            await self._changed.wait(deadline)
        return condition()


async def _concurrently(work: Callable[[T], Awaitable[object]], items: list[T]) -> list[T]:
    """Returns the items for which the result is true."""
    done: list[T] = []

    async def run(item: T) -> None:
        if await work(item):
            done.append(item)

    async with anyio.create_task_group() as tasks:
        for item in items:
            tasks.start_soon(run, item)
    return done
