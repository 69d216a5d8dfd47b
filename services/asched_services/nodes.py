"""Appends to LOG what changed about nodes, what they report of their pods, and which of them fell silent.

No other writer changes a node. So this one reads them from LOG once, as it takes over, and then folds its own records.
"""

from collections.abc import Iterable
from contextlib import aclosing, suppress

from asched.bus.follower import load
from asched.bus.formats import Format, pack
from asched.bus.inbox import Inbox, checked_size
from asched.bus.jetstream.connection import Msg
from asched.bus.jetstream.errors import UnavailableError
from asched.bus.jetstream.streams import Message
from asched.bus.signal import clock
from asched.bus.writer import Writer
from asched.commit.heartbeats import Heartbeats
from asched.commit.node_changes import news_of
from asched.objects.base import Object
from asched.objects.parse import Refusal, parse_message, parse_report
from asched.objects.patches import NodePatch
from asched.state.records import NODES, NodeChange
from asched.state.state import State
from asched_services.runtime import metrics
from asched_services.runtime.service import Context

_HURRY = Format(int, "a position that pods wait for")
_GATHER_S = 0.02
"""Longer than intake's, which cuts it short when pods wait for nodes. So the two append together."""
_TICK_S = 0.25
_RECORDS_PER_ENTRY = 1024


class _NodeInbox(Inbox):
    def __init__(self, context: Context, writer: Writer, state: State) -> None:
        super().__init__(context.store, context.names.node_inbox, writer, _GATHER_S)
        self._state = state
        self._names = context.names
        self._inputs = context.settings.configuration.plugin_inputs
        grace_s = context.settings.heartbeat_grace_s
        now = clock()
        self._heartbeats = Heartbeats(state, grace_s, now)
        self._deaf_after_s = max(grace_s / 4, 2 * _TICK_S)
        self._next_tick = now
        self._listened = now, context.connection.reconnects
        self._heard_any = bool(state.heartbeats)

    def parse(self, message: Message) -> Iterable[Object | Refusal]:
        if message.subject == self._names.nodes:
            return parse_message(message.data, nodes=True, inputs=self._inputs)
        return [parse_report(message.data, message.subject.removeprefix(self._names.reports), self._inputs)]

    def news(self, record: Object) -> Object | NodeChange | None:
        if isinstance(record, NodePatch):
            record = record.applied_to(self._state.nodes.get(record.key))
            checked_size(pack(record))
        return news_of(record, self._state)

    def counted(self, accepted: int, rejected: int) -> None:
        metrics.RECORDS.inc(accepted)
        metrics.REJECTED.inc(rejected)

    def on_heartbeat(self, message: Msg) -> None:
        self._heard_any = True
        self._heartbeats.heard(message.subject.removeprefix(self._names.heartbeats), clock())

    async def tick(self) -> float:
        now = clock()
        if now >= self._next_tick:
            if self._heard_any:
                with suppress(UnavailableError):
                    await self._check_heartbeats(now)
            self._next_tick = clock() + _TICK_S  # From its end, so that a slow one leaves time to read.
        return self._next_tick

    async def _check_heartbeats(self, now: float) -> None:
        connection = self._store.connection
        await connection.flush()  # Now we have every heartbeat that the server had at `now`.
        last, reconnects = self._listened
        self._listened = now, connection.reconnects
        if clock() > last + self._deaf_after_s or reconnects != connection.reconnects:
            self._heartbeats.was_deaf(clock())
        records = self._heartbeats.due(now)
        self._state.fold(records)
        for start in range(0, len(records), _RECORDS_PER_ENTRY):
            await self._writer.append(records[start : start + _RECORDS_PER_ENTRY])


async def serve(context: Context) -> None:
    async with context.leading():
        writer = await Writer.open(context.store, NODES)
        state = (await load(context.store, nodes_only=True)).state
        metrics.LOG_POSITION.set_function(lambda: writer.position)
        metrics.SILENT_NODES.set_function(lambda: sum(list(state.heartbeats.values())))
        inbox = _NodeInbox(context, writer, state)
        async with (
            aclosing(await context.connection.subscribe(f"{context.names.heartbeats}>", inbox.on_heartbeat)),
            context.receiving(context.names.hurry, _HURRY, lambda sequence, _: inbox.hurry(sequence)),
        ):
            await inbox.run()
