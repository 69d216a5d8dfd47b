"""Leases in a key-value bucket whose keys expire. They only elect: a holder's writes still need a fence."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress

import anyio

from asched.bus.jetstream.connection import Connection, retrying
from asched.bus.jetstream.errors import ApiError, BusError, LeaseLostError
from asched.bus.jetstream.replies import CONFLICTS
from asched.bus.jetstream.streams import Message, last_message, nanoseconds, provide

__all__ = ["LeaseLostError", "Leases"]

POLL_S = 0.25  # Nobody is told when a key expires.
RELEASE_S = 1
_CLAIM = "Asched-Claim"
_OPERATION = "KV-Operation"


class Leases:
    def __init__(self, connection: Connection, bucket: str, *, ttl_s: float = 2.5, replicas: int = 1) -> None:
        self._connection = connection
        self._bucket = bucket
        self._stream = f"KV_{bucket}"
        self._prefix = f"$KV.{bucket}."
        self._ttl_s = ttl_s
        self._replicas = replicas

    async def ensure(self) -> None:
        """Creates the bucket. If it exists, its TTL counts instead of ours."""
        config = {
            "name": self._stream,
            "subjects": [f"{self._prefix}>"],
            "num_replicas": self._replicas,
            "max_age": nanoseconds(self._ttl_s),
            "max_msgs_per_subject": 1,
            "discard": "new",
            "allow_rollup_hdrs": True,
            "deny_delete": True,
        }
        self._ttl_s = (await provide(self._connection, config))["max_age"] / 1e9 or self._ttl_s

    def through(self, connection: Connection) -> "Leases":
        """The same leases, over another connection."""
        return Leases(connection, self._bucket, ttl_s=self._ttl_s, replicas=self._replicas)

    @asynccontextmanager
    async def hold(self, role: str, holder: str) -> AsyncIterator[None]:
        """Waits for the lease and keeps it. Once another has it, cancels the block and raises LeaseLostError."""
        claim = _Claim(self._connection, self._stream, self._prefix + role, holder)
        try:
            while await retrying(claim.stake) is not None:
                await anyio.sleep(POLL_S)
            with anyio.CancelScope() as block:
                # Not a task group, which would wrap the block's exceptions in an ExceptionGroup.
                renewal = asyncio.create_task(self._renew(claim, role))
                renewal.add_done_callback(lambda _: block.cancel())
                try:
                    yield
                finally:
                    renewal.cancel()
            if renewal.done() and not renewal.cancelled():
                raise renewal.result()
        finally:
            with anyio.move_on_after(RELEASE_S, shield=True), suppress(BusError):
                await claim.release()

    async def holders(self, roles: Iterable[str]) -> dict[str, str]:
        """Who holds each of the roles that are held."""
        entries = {role: await last_message(self._connection, self._stream, self._prefix + role) for role in roles}
        return {role: holder for role, entry in entries.items() if (holder := _holder(entry)) is not None}

    async def _renew(self, claim: "_Claim", role: str) -> Exception:
        """Returns what ended the lease."""
        try:
            while True:
                await asyncio.sleep(self._ttl_s / 3)
                if (rival := await retrying(claim.stake)) is not None:
                    return LeaseLostError(f"the lease of {role} has passed to {rival}")
        except Exception as error:
            return error


class _Claim:
    """One contender for one key. A random mark tells it from others, even from one with the same name."""

    def __init__(self, connection: Connection, stream: str, subject: str, holder: str) -> None:
        self._connection = connection
        self._stream = stream
        self._subject = subject
        self._holder = holder
        self._mark = secrets.token_hex(8)

    async def stake(self) -> str | None:
        """Takes or renews the key, or else returns who has it."""
        while True:
            entry = await last_message(self._connection, self._stream, self._subject)
            if (holder := _holder(entry)) is not None and not self._owns(entry):
                return holder
            if await self._replace(entry, self._holder.encode(), {_CLAIM: self._mark}):
                return None

    async def release(self) -> None:
        while self._owns(entry := await last_message(self._connection, self._stream, self._subject)):
            if await self._replace(entry, b"", {_OPERATION: "DEL"}):
                return

    def _owns(self, entry: Message | None) -> bool:
        return entry is not None and entry.headers.get(_CLAIM) == self._mark

    async def _replace(self, entry: Message | None, data: bytes, headers: dict[str, str]) -> bool:
        expected = {"Nats-Expected-Last-Subject-Sequence": str(entry.sequence if entry else 0)}
        try:
            await self._connection.store(self._subject, data, headers=headers | expected)
        except ApiError as error:
            if error.code not in CONFLICTS:
                raise
            await anyio.sleep(POLL_S / 10)  # The write that won may still be on its way to the replicas.
            return False
        return True


def _holder(entry: Message | None) -> str | None:
    return None if entry is None or _OPERATION in entry.headers else entry.data.decode(errors="replace")
