"""The bridge deletes from asched whatever its cluster lacks, so it writes only to a prefix that it owns."""

import re

from asched.bus.client import Client, Receipt, RefusedError
from asched.bus.client.batches import listed
from asched.bus.jetstream.connection import Connection, retrying
from asched.bus.jetstream.streams import info
from asched.bus.messages import DISOWN_HEADER, OWNER_HEADER
from asched.bus.names import Names
from asched.objects.parse import KINDS
from asched_services.bridge.mirror import Mirror, Name

Held = dict[Name, str]
"""The uids of what asched has."""

_LANDMARK = "Namespace", "kube-system"  # It cannot be deleted, so its uid lasts as long as the cluster.
_KUBERNETES_UID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[0-9a-f]{4}-(?!00000)[0-9a-f]{12}")
"""A random UUID. Those that intake gives to pods end in a small count instead."""
_SHOWN = 3


class OwnershipError(RefusedError):
    """The prefix is not this cluster's."""


def strangers(held: Held, mirror: Mirror, *, filled_by_bridge: bool) -> list[Name]:
    """What other producers must have sent. What a bridge sent may since have left the cluster."""
    if not filled_by_bridge:
        return list(held)
    return [name for name, uid in held.items() if not (_KUBERNETES_UID.fullmatch(uid) or uid == _uid(mirror, name))]


def _uid(mirror: Mirror, name: Name) -> str | None:
    return seen.uid if (seen := mirror.objects[name[0]].get(name[1])) else None


class Claim:
    def __init__(self, connection: Connection, names: Names, client: Client, mirror: Mirror) -> None:
        self._connection = connection
        self._names = names
        self._client = client
        self._mirror = mirror
        self._cluster = _uid(mirror, _LANDMARK)
        if not self._cluster:
            raise OwnershipError("the cluster has no namespace kube-system, by which the bridge would know it")
        self.owner = f"kubernetes/{self._cluster}"
        self._checked = 0
        """The claim is known to hold at this sequence of the pod inbox."""

    async def take(self) -> None:
        """Raises OwnershipError, and leaves the prefix as it was, unless all that is in it is this cluster's."""
        stored = Receipt(pods=await self._last(self._names.pod_inbox), nodes=await self._last(self._names.node_inbox))
        self._checked = stored.pods
        owner = (await self._client.status(after=stored)).owner
        if owner not in ("", self.owner):
            raise OwnershipError(
                f"the prefix {self._names.prefix} belongs to {owner!a}, and this cluster is {self.owner!a}. "
                "Give this cluster's services a --prefix of their own"
            )
        held = await self._held(stored)
        filled = held.get(_LANDMARK) == self._cluster
        if owner and filled:
            return
        if not owner:
            await self._refuse_strangers(held, filled_by_bridge=filled)
        # An owner that has not filled the prefix may have been killed before the second look.
        try:
            held = await self._held(await self._tell(OWNER_HEADER))
            await self._refuse_strangers(held, filled_by_bridge=filled or bool(owner))
        except OwnershipError:
            await self._tell(DISOWN_HEADER)
            raise

    async def check(self) -> None:
        """Raises OwnershipError if the claim has ended. Only somebody else's message can end it."""
        if _uid(self._mirror, _LANDMARK) != self._cluster:
            raise OwnershipError("the API server now serves another cluster. Give it a --prefix of its own")
        if (last := await self._last(self._names.pod_inbox)) == self._checked:
            return
        if (await self._client.status(after=Receipt(pods=last))).owner != self.owner:
            await self._tell(DISOWN_HEADER)  # A message under way may have claimed the node inbox again.
            raise OwnershipError(
                f"this cluster no longer owns the prefix {self._names.prefix}, as after `asched disown`. "
                "Start the bridge again to claim it anew"
            )
        self._checked = last

    async def store(self, subject: str, message: bytes) -> int:
        """Checks the claim first: the message would claim a disowned prefix again, with whatever is in it by then."""
        await self.check()
        sequence = await self._store(subject, message, OWNER_HEADER)
        if subject == self._names.pods and sequence == self._checked + 1:
            self._checked = sequence
        return sequence

    async def _refuse_strangers(self, held: Held, *, filled_by_bridge: bool) -> None:
        found = strangers(held, self._mirror, filled_by_bridge=filled_by_bridge)
        if filled_by_bridge and not found:  # A bridge sends no payload.
            found = [("Pod", pod.key) for pod in (await self._client.pods()).items if pod.payload]
        if found:
            examples = ", ".join(f"{kind} {key}" for kind, key in found[:_SHOWN])
            raise OwnershipError(
                f"the prefix {self._names.prefix} holds objects of other producers, which the bridge would delete: "
                f"{examples} ({len(found)} in all). Give this cluster's services a --prefix of their own, "
                "or remove those objects with `asched delete`"
            )

    async def _held(self, after: Receipt) -> Held:
        lists = [await self._client.objects(kind, after=after) for kind in KINDS]
        return {(each.kind, each.key): each.metadata.uid for found in lists for each in found.items}

    async def _tell(self, header: str) -> Receipt:
        pods = await self._store(self._names.pods, listed([]), header)
        return Receipt(pods=pods, nodes=await self._store(self._names.nodes, listed([]), header))

    async def _store(self, subject: str, message: bytes, header: str) -> int:
        return await retrying(self._connection.store, subject, message, headers={header: self.owner})

    async def _last(self, stream: str) -> int:
        return (await retrying(info, self._connection, stream)).last
