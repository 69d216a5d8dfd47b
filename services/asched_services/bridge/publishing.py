"""Tells asched what changed in the mirror."""

import logging
from collections.abc import Iterator

import anyio
from msgspec import json

from asched.bus.client import FullError, Receipt
from asched.bus.client.batches import listed
from asched.bus.names import Names
from asched.bus.signal import clock
from asched.objects.parse import KINDS
from asched_services.bridge.mirror import Backlog, Mirror, Name, Stage
from asched_services.bridge.ownership import Claim

logger = logging.getLogger("asched.bridge")

MESSAGE_BYTES = 256 << 10  # A message ends with the object that takes it past this.
_INTERVAL_S = 0.05  # A message costs far more than an object in it, so under load they gather for this long.
_UNHURRIED_S = 1
_FULL_PAUSE_S = 1


def messages(mirror: Mirror, stage: Stage, names: list[Name]) -> Iterator[tuple[bytes, int]]:
    """Each message with how many of `names` are dealt with once it is stored."""
    items: list[bytes] = []
    size_bytes = 0
    for done, (kind, key) in enumerate(names, 1):
        if mirror.stage(kind, key) == stage:  # Otherwise it has changed again, and is in the next backlog.
            items.append(mirror.manifest(kind, key) or _deletion(kind, key))
            size_bytes += len(items[-1])
        if items and (size_bytes >= MESSAGE_BYTES or done == len(names)):
            yield listed(items), done
            items, size_bytes = [], 0


def _deletion(kind: str, key: str) -> bytes:
    namespace, _, name = key.rpartition("/")
    head = {"apiVersion": KINDS[kind].api_versions[0], "kind": KINDS[kind].name}
    return json.encode({"type": "DELETED", "object": head | {"metadata": {"namespace": namespace, "name": name}}})


class Publisher:
    def __init__(self, claim: Claim, names: Names, mirror: Mirror) -> None:
        self._claim = claim
        self._names = names
        self._mirror = mirror

    async def claim(self) -> None:
        """Claims the prefix, which must come before any other call."""
        while True:
            try:
                return await self._claim.take()
            except FullError as error:
                await _wait_for_room(error)

    async def run(self) -> None:
        while True:
            await anyio.sleep(_INTERVAL_S)
            await self._mirror.changed.wait(clock() + _UNHURRIED_S)
            await self._claim.check()  # An idle bridge has to notice too.
            await self.publish()

    async def publish(self) -> None:
        """What a full inbox refuses stays untold. Deletions still pass a closed one, as they are ahead of new pods."""
        backlog = self._mirror.take_backlog()
        try:
            await self._store_backlog(backlog)
        except FullError as error:
            self._mirror.give_back(backlog)
            await _wait_for_room(error)

    async def barrier(self) -> Receipt:
        """A query made after this includes all that is in the inboxes, whoever sent it."""
        while True:
            try:
                pods = await self._claim.store(self._names.pods, listed([]))
                return Receipt(pods=pods, nodes=await self._claim.store(self._names.nodes, listed([])))
            except FullError as error:
                await _wait_for_room(error)

    async def _store_backlog(self, backlog: Backlog) -> None:
        """Leaves in `backlog` what is not stored. One message at a time, so that none overtakes another."""
        for stage in Stage:
            subject = self._names.nodes if stage == Stage.NODES else self._names.pods
            names = list(backlog[stage])
            stored = 0
            try:
                for message, done in messages(self._mirror, stage, names):
                    await self._claim.store(subject, message)
                    stored = done
                stored = len(names)
            finally:
                backlog[stage] = dict.fromkeys(names[stored:])


async def _wait_for_room(error: FullError) -> None:
    logger.warning("asched takes no more for now: %s", error)
    await anyio.sleep(_FULL_PAUSE_S)
