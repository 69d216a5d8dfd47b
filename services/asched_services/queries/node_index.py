"""The pods of each node. The index exists only while somebody asks: a whole fleet may catch up at once."""

from collections import defaultdict
from collections.abc import Iterable

import anyio

from asched.bus.messages import encode
from asched.bus.signal import clock
from asched.objects.pod import Pod
from asched.objects.queues import Queue
from asched.state.lifecycle import Change
from asched.state.state import State
from asched_services.queries.time_share import slices
from asched_services.queries.views import pod_view

_LIFETIME_S = 60
_CACHED_BYTES = 32 << 20


class NodeIndex:
    def __init__(self, state: State) -> None:
        self._state = state
        self._building = anyio.Lock()
        self._index: defaultdict[str, dict[str, Pod]] | None = None
        self._missed: list[Change] | None = None
        """What changed while the index was being built."""
        self._expires = 0.0
        self._json: dict[str, bytes] = {}
        self._json_bytes = 0

    async def prepare(self) -> None:
        """Builds the index, or keeps it alive. `of` and `as_json` need this first."""
        if self._index is None:
            async with self._building:
                if self._index is None:
                    await self._build()
        self._expires = clock() + _LIFETIME_S

    def of(self, node: str) -> list[Pod]:
        """The node's pods, the finished ones included."""
        assert self._index is not None
        return list(self._index.get(node, {}).values())

    def as_json(self, node: str) -> bytes:
        """The views of the node's pods with commas between them, cached until one of those pods changes."""
        if (items := self._json.get(node)) is None:
            items = encode([pod_view(pod, self._state.catalog) for pod in self.of(node)])[1:-1]
            if self._json_bytes + len(items) <= _CACHED_BYTES:
                self._json[node] = items
                self._json_bytes += len(items)
        return items

    def observe(self, changes: Iterable[Change]) -> None:
        if self._missed is not None:
            self._missed += changes
        elif (index := self._index) is not None:
            for old, new in changes:
                if isinstance(old, Pod) and old.node:
                    self._json_bytes -= len(self._json.pop(old.node, b""))
                    del index[old.node][old.key]
                    if not index[old.node]:
                        del index[old.node]
                if isinstance(new, Pod) and new.node:
                    self._json_bytes -= len(self._json.pop(new.node, b""))
                    index[new.node][new.key] = new
                elif isinstance(old or new, Queue):  # A view names its pod's queue.
                    self._json.clear()
                    self._json_bytes = 0

    def tidy(self, now: float) -> None:
        if now >= self._expires:
            self._index = None
            self._json.clear()
            self._json_bytes = 0

    async def _build(self) -> None:
        index = defaultdict[str, dict[str, Pod]](dict)
        self._missed = missed = list[Change]()
        try:
            async for pods in slices(list(self._state.pods.values())):
                for pod in pods:
                    if pod.node:
                        index[pod.node][pod.key] = pod
        finally:
            self._missed = None
        self._index = index
        self._expires = clock() + _LIFETIME_S
        self.observe(missed)
