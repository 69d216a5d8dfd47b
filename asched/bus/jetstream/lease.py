"""Leases in a key-value bucket whose keys expire. They only elect: a holder's writes still need a fence."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

import anyio
from nats.js.api import DiscardPolicy, StreamConfig
from nats.js.errors import KeyNotFoundError, KeyWrongLastSequenceError
from nats.js.kv import KeyValue

from asched.bus.jetstream.connection import Connection, retrying
from asched.bus.jetstream.errors import ApiError, BusError, LeaseLostError
from asched.bus.jetstream.replies import CONFLICTS, WRONG_SEQUENCE, check_bucket_exists, ignoring
from asched.bus.jetstream.streams import provide

POLL_S = 0.25  # Nobody is told when a key expires.
RELEASE_S = 1
_REPLICATION_S = POLL_S / 10  # A write that came before ours may still be on its way to the replicas.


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
        # Not `create_key_value`, which fails on a bucket that differs, and asks for features of nats-server 2.11.
        config = StreamConfig(
            name=self._stream,
            subjects=[f"{self._prefix}>"],
            num_replicas=self._replicas,
            max_age=self._ttl_s,
            max_msgs_per_subject=1,
            discard=DiscardPolicy.NEW,
            allow_rollup_hdrs=True,
            deny_delete=True,
        )
        self._ttl_s = (await provide(self._connection, config)).max_age or self._ttl_s

    def through(self, connection: Connection) -> "Leases":
        """The same leases, over another connection."""
        return Leases(connection, self._bucket, ttl_s=self._ttl_s, replicas=self._replicas)

    @asynccontextmanager
    async def hold(self, role: str, holder: str) -> AsyncIterator[None]:
        """Waits for the lease and keeps it. Once another has it, cancels the block and raises LeaseLostError."""
        claim = _Claim(self, role, holder)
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
        return {role: holder for role in roles if (holder := (await self._read(role))[0]) is not None}

    @contextmanager
    def _key_value(self) -> Iterator[KeyValue]:
        # Not `key_value`, which asks for the stream's description: a client has no permission for that.
        with self._connection.jetstream(writing_to=self._stream) as jetstream:
            try:
                yield KeyValue(self._bucket, self._stream, self._prefix, jetstream, direct=False)
            except KeyWrongLastSequenceError as error:
                raise ApiError(WRONG_SEQUENCE, error.description or "") from None

    async def _read(self, role: str) -> tuple[str | None, int]:
        """The holder of a role, if it has one, and the revision of its key."""
        with self._key_value() as bucket:
            try:
                entry = await bucket.get(role)
            except KeyNotFoundError as error:
                check_bucket_exists(error)
                return None, error.entry.revision if error.entry else 0
        return (entry.value or b"").decode(errors="replace"), entry.revision or 0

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
    """One contender for one key. The revision that it wrote tells it from another with the same name."""

    def __init__(self, leases: Leases, role: str, holder: str) -> None:
        self._leases = leases
        self._role = role
        self._holder = holder
        self._revision = 0
        self._in_doubt = False
        """A write got no answer, so the key may be ours at a revision that we do not know."""

    async def stake(self) -> str | None:
        """Takes or renews the key, or else returns who has it."""
        while True:
            holder, revision = await self._leases._read(self._role)
            if holder is not None and not self._owns(holder, revision):
                self._in_doubt = False
                return holder
            was_in_doubt = self._in_doubt
            with ignoring(*CONFLICTS), self._leases._key_value() as bucket:
                self._in_doubt = True
                self._revision = await bucket.update(self._role, self._holder.encode(), last=revision)
                self._in_doubt = False
                return None
            await anyio.sleep(_REPLICATION_S)
            self._in_doubt = was_in_doubt

    async def release(self) -> None:
        while self._owns(*(entry := await self._leases._read(self._role))):
            with ignoring(*CONFLICTS), self._leases._key_value() as bucket:
                await bucket.delete(self._role, last=entry[1])
                return
            await anyio.sleep(_REPLICATION_S)

    def _owns(self, holder: str | None, revision: int) -> bool:
        # An earlier revision comes back when the server loses its last writes.
        return holder == self._holder and (revision <= self._revision or self._in_doubt)
