"""Validates pods and the other objects of their inbox, and appends them to LOG."""

import re
import time
from collections.abc import Iterable
from contextlib import suppress
from math import inf

from msgspec.structs import replace

from asched.bus.formats import encode
from asched.bus.inbox import Inbox
from asched.bus.jetstream.connection import retrying
from asched.bus.jetstream.errors import UnavailableError
from asched.bus.jetstream.streams import Message, info
from asched.bus.messages import Rejection
from asched.bus.signal import clock
from asched.bus.store import Store
from asched.bus.writer import IDLE_S, Writer
from asched.objects import limits
from asched.objects.base import Object
from asched.objects.parse import PluginInputs, Refusal, parse_message
from asched.objects.pod import Pod
from asched.state.fates import Refused
from asched.state.records import INTAKE
from asched_services.runtime import metrics
from asched_services.runtime.service import Context

_GATHER_S = 0.008
_ABOUT_PLACED_POD = re.compile(rb'"DELETED"|"nodeName"|"Succeeded"|"Failed"')


def _uid_stem(message: Message) -> str:
    """All of a UUID but the item's index. A message that is read again, after LOG has lost it, gives the same uids."""
    digits = (message.stamp << 48 | message.sequence).to_bytes(14).hex()
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"


class _PodInbox(Inbox):
    def __init__(self, store: Store, writer: Writer, inputs: PluginInputs | None) -> None:
        super().__init__(store, store.names.pod_inbox, writer, _GATHER_S)
        self._inputs = inputs
        self._looked_at = -inf
        self._saw_pending = False
        self._hurried_to = 0

    def parse(self, message: Message) -> Iterable[Object | Refusal]:
        tenant = self._store.names.tenant_of(message.subject)
        items = parse_message(message.data, nodes=False, inputs=self._inputs, tenant=tenant)
        stem = _uid_stem(message)
        for index, item in enumerate(items):
            if isinstance(item, Pod):
                items[index] = replace(item, uid=item.uid or f"{stem}{index:04x}", arrived=time.time())
                self._saw_pending = self._saw_pending or not item.node
        return items

    def news_of_rejection(self, rejection: Rejection) -> Refused | None:
        """It goes into the pod's fate, unless a tenant named a pod that is not its own."""
        pod = rejection.object
        if (
            pod.kind != "Pod"
            or not pod.name
            or self._store.names.tenant_of(rejection.subject) not in ("", pod.namespace)
        ):
            return None
        cause = rejection.error[: limits.TEXT]
        return Refused(
            f"{pod.namespace}/{pod.name}", pod.uid, rejection.field, cause, rejection.sequence, rejection.index
        )

    def is_urgent(self, message: Message) -> bool:
        return not _ABOUT_PLACED_POD.search(message.data)

    async def positions(self, *, whole: bool) -> dict[str, int]:
        """Any node stored before these pods is in its inbox by now, so they wait until LOG covers that.

        With no new pods it still looks now and then, since that inbox may have lost what held pods wait for.
        """
        if not self._saw_pending and clock() < self._looked_at + IDLE_S / 2:
            return {}
        self._saw_pending = self._saw_pending and not whole
        self._looked_at = clock()
        connection, names = self._store.connection, self._store.names
        nodes = await retrying(info, connection, names.node_inbox)
        if nodes.last != self._hurried_to:
            self._hurried_to = nodes.last
            with suppress(UnavailableError):
                await connection.publish(names.hurry, encode(nodes.last))
        return {"after_nodes": nodes.last}

    def counted(self, accepted: int, rejected: int) -> None:
        metrics.RECORDS.inc(accepted)
        metrics.REJECTED.inc(rejected)


async def serve(context: Context) -> None:
    async with context.leading():
        writer = await Writer.open(context.store, INTAKE)
        metrics.LOG_POSITION.set_function(lambda: writer.position)
        await _PodInbox(context.store, writer, context.settings.configuration.plugin_inputs).run()
