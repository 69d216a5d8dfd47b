"""Back-pressure: while too many pods are pending, the pod inbox acknowledges no more of them.

Closing takes the public subjects away from the stream, so the refusal is immediate and nothing acknowledged is touched.
What brings no pending pod, a delete above all, is relayed to a second subject: it is how room comes back.
"""

import logging
from collections import deque
from collections.abc import Callable
from contextlib import aclosing, suppress

import anyio
from msgspec import json

from asched.bus.jetstream.connection import Msg, retrying
from asched.bus.jetstream.errors import UnavailableError
from asched.bus.jetstream.streams import set_subjects
from asched.bus.messages import DISOWN_HEADER, OWNER_HEADER
from asched.bus.signal import Breather, Signal, clock
from asched.bus.store import Store
from asched.objects.parse import parse_message
from asched.objects.pod import Pod

logger = logging.getLogger("asched.backpressure")

REOPEN_AT = 0.9
_CHECK_INTERVAL_S = 0.25
_VERIFY_INTERVAL_S = 2
_WAITING_BYTES = 64 << 20
# JetStream's own answer for a full stream, so that any client understands it.
_FULL = json.encode({"error": {"code": 503, "err_code": 10077, "description": "too many pods are pending"}})


def _claim(message: Msg) -> dict[str, str]:
    return {name: value for name, value in (message.headers or {}).items() if name in (OWNER_HEADER, DISOWN_HEADER)}


class Backpressure:
    def __init__(self, store: Store, load: Callable[[], float]) -> None:
        """`load` is 1 at the limit."""
        self.closed = False
        self._store = store
        self._load = load
        self._verify_at = 0.0
        self._waiting = deque[Msg]()
        self._waiting_bytes = 0
        self._arrived = Signal()

    async def run(self) -> None:
        connection, names = self._store.connection, self._store.names
        await self._set(closed=self._load() >= 1)
        while True:
            while not self.closed and self._load() < 1:
                await anyio.sleep(_CHECK_INTERVAL_S)
                await self._verify()
            await self._set(closed=True)
            logger.warning("Refusing new pods: too many are pending")
            async with (
                aclosing(await connection.subscribe(names.pods, self._receive)),
                aclosing(await connection.subscribe(f"{names.tenants}*", self._receive)),
            ):
                while self._load() >= REOPEN_AT:
                    await self._arrived.wait(clock() + _CHECK_INTERVAL_S)
                    await self._answer()
                    await self._verify()
            await self._answer()
            await self._set(closed=False)
            logger.info("Accepting new pods again")

    def _receive(self, message: Msg) -> None:
        if self._waiting_bytes < _WAITING_BYTES:  # Past that, the sender gets no answer, which is no promise either.
            self._waiting.append(message)
            self._waiting_bytes += len(message.data)
            self._arrived.set()

    async def _answer(self) -> None:
        connection, names = self._store.connection, self._store.names
        breather = Breather()
        for _ in range(len(self._waiting)):  # Only these, or a flood of them would keep the inbox closed.
            message = self._waiting.popleft()
            self._waiting_bytes -= len(message.data)
            with suppress(UnavailableError, ValueError):
                answer = _FULL
                tenant = names.tenant_of(message.subject)
                items = parse_message(message.data, nodes=False, tenant=tenant)
                if not any(isinstance(each, Pod) and each.pending for each in items):
                    # Relayed, because the server lets nobody pass on a reply subject that came from another account.
                    bypass = names.tenants_bypass + tenant if tenant else names.pods_bypass
                    answer = await connection.request(bypass, message.data, headers=_claim(message))
                if message.reply:
                    await connection.publish(message.reply, answer)
            await breather.breathe()

    async def _verify(self) -> None:
        """Nothing fences a queue that has lost its lease, so it may have closed or opened the inbox."""
        if clock() >= self._verify_at:
            await self._set(closed=self.closed)

    async def _set(self, *, closed: bool) -> None:
        connection, names = self._store.connection, self._store.names
        await retrying(set_subjects, connection, names.pod_inbox, list(names.pod_inbox_subjects(closed=closed)))
        self.closed = closed
        self._verify_at = clock() + _VERIFY_INTERVAL_S
