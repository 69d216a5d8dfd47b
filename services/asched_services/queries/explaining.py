"""A worker's answers to `explain`, from the engine that makes the real decisions."""

import zlib

import anyio
from msgspec import Raw

from asched.bus import queries
from asched.bus.follower import Follower
from asched.bus.jetstream.connection import Msg
from asched.bus.messages import encode
from asched.bus.queries import ExplainQuery, Explanation
from asched.bus.signal import clock
from asched.engine.engine import Engine
from asched.explain.report import report
from asched.objects.errors import InvalidError, quote
from asched.objects.parse import tenancy
from asched.objects.parse.kinds import kind_of
from asched.objects.pod import Pod
from asched_services.queries.bookkeeper import Bookkeeper
from asched_services.queries.continuations import Continuations
from asched_services.queries.server import QueryError, QueryServer, parse, turn
from asched_services.queries.tenants import key_for, redacted, with_tenants
from asched_services.queries.time_share import pause
from asched_services.runtime.service import Context

_TIME_SHARE = 0.25
_CONTINUATION_BYTES = 64 << 20


async def answer_explanations(context: Context, log: Follower, engine: Engine) -> None:
    explainer = _Explainer(context, log, engine)
    handlers = {queries.EXPLAIN: explainer.explain, f"{queries.EXPLAIN}.{context.name}": explainer.next_part}
    with explainer.bookkeeper.following():
        await explainer.server.run(with_tenants(handlers), explainer.tidy)


class _Explainer:
    def __init__(self, context: Context, log: Follower, engine: Engine) -> None:
        self.server = QueryServer(context, log, _TIME_SHARE)
        self.continuations = Continuations[bytes](_CONTINUATION_BYTES)
        self.bookkeeper = Bookkeeper(log)
        self._name = context.name
        self._names = context.names
        self._log = log
        self._engine = engine
        self._lock = anyio.Lock()

    def tidy(self, now: float) -> None:
        self.continuations.tidy(now)
        self.bookkeeper.tidy(now)

    async def explain(self, message: Msg) -> Explanation[Raw]:
        query = parse(message, ExplainQuery)
        tenant = self._names.tenant_of(message.subject)
        await self.server.cover(query)
        async with turn(self._lock):  # One at a time, with a round trip between them in which loans are served.
            await pause()
            await self._log.reach(await self._log.end())  # The asker may have heard of the pod from the queue.
            accounts = await self.bookkeeper.accounts() if self._log.state.catalog.queues else None
            data = encode(report(self._engine, self._log.state, self._pod(query, tenant), accounts))
            if tenant:
                data = redacted(data, tenant, self._log.state)
            if len(data) <= self.server.room_bytes:
                return Explanation(Raw(data))
            packed = await anyio.to_thread.run_sync(zlib.compress, data)
        return self._part(self.continuations.put(message.subject, packed, len(packed), clock()), packed, 0)

    async def next_part(self, message: Msg) -> Explanation[Raw]:
        token = parse(message, ExplainQuery).continue_
        first_subject = message.subject.rpartition(".")[0]
        return self._part(*self.continuations.find(first_subject, token, clock()))

    def _part(self, name: str, packed: bytes, start: int) -> Explanation[Raw]:
        end = start + self.server.room_bytes * 3 // 4  # A part travels as base64.
        token = f"{name}.{end}" if end < len(packed) else ""
        return Explanation(part=packed[start:end], worker=self._name, continue_=token)

    def _pod(self, query: ExplainQuery, tenant: str) -> Pod:
        if not query.pod:
            raise InvalidError("pod", "is required: namespace/name, or a manifest")
        if isinstance(query.pod, str):
            key = key_for(tenant, query.pod)
            if (known := self._log.state.pods.get(key)) is None:
                raise QueryError("NotFound", f"pod {quote(key, 320)} not found")
            return known
        if (kind := query.pod.get("kind", "Pod")) != "Pod":
            raise InvalidError("kind", f"{quote(kind)} is not Pod")
        inputs = self._engine.configuration.plugin_inputs
        parsed = kind_of(kind, query.pod.get("apiVersion")).parse(query.pod, inputs=inputs, namespace=tenant)
        assert isinstance(parsed, Pod)
        if tenant:
            tenancy.confined(parsed, tenant)
        return parsed
