"""The queues' accounts in a process that has no other use for them. They are kept only while somebody asks."""

from collections.abc import Iterator
from contextlib import contextmanager

import anyio

from asched.bus.follower import Follower
from asched.bus.signal import clock
from asched.queue.accounts import Accounts
from asched.state.lifecycle import Change
from asched.state.records import Entry
from asched_services.queries.time_share import slices

_LIFETIME_S = 60


class Bookkeeper:
    def __init__(self, log: Follower) -> None:
        self._log = log
        self._building = anyio.Lock()
        self._accounts: Accounts | None = None
        self._missed: list[Change] | None = None
        """What changed while the accounts were being built."""
        self._expires = 0.0

    @contextmanager
    def following(self) -> Iterator[None]:
        self._log.observers.append(self._observe)
        try:
            yield
        finally:
            self._log.observers.remove(self._observe)

    async def accounts(self) -> Accounts:
        """Current until the next yield point."""
        async with self._building:
            self._accounts = self._accounts or await self._build()
            self._expires = clock() + _LIFETIME_S
            return self._accounts

    def tidy(self, now: float) -> None:
        if now >= self._expires:
            self._accounts = None

    def _observe(self, _: Entry, changes: list[Change]) -> None:
        if self._missed is not None:
            self._missed += changes
        elif self._accounts:
            self._accounts.observe(changes)

    async def _build(self) -> Accounts:
        state = self._log.state
        accounts = Accounts(state, empty=True)
        self._missed = missed = list[Change]()
        try:
            async for objects in slices([*state.nodes.values(), *state.pods.values()]):
                accounts.observe((None, each) for each in objects)
        finally:
            self._missed = None
        accounts.observe(missed)
        return accounts
