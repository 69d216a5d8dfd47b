"""The pods of each node. The index exists only while somebody asks: a whole fleet may catch up at once."""

from collections import defaultdict
from collections.abc import Iterable

import anyio

from asched.bus.signal import clock
from asched.cluster.pods import Change
from asched.cluster.state import State
from asched.objects.pod import Pod
from asched_services.queries.desk import slices

_KEPT_S = 60


class Residents:
    def __init__(self, state: State) -> None:
        self._state, self._building = state, anyio.Lock()
        self._index: defaultdict[str, dict[str, Pod]] | None = None
        self._missed: list[Change] | None = None
        """What changed while the index was being built."""
        self._expires = 0.0

    async def prepare(self) -> None:
        """Call it before `of`."""
        if self._index is None:
            async with self._building:
                if self._index is None:
                    await self._build()
        self._expires = clock() + _KEPT_S

    def of(self, node: str) -> list[Pod]:
        """Finished pods included."""
        assert self._index is not None
        return list(self._index.get(node, {}).values())

    def observe(self, changes: Iterable[Change]) -> None:
        if self._missed is not None:
            self._missed += changes
        elif (index := self._index) is not None:
            for old, new in changes:
                if isinstance(old, Pod) and old.node:
                    del index[old.node][old.key]
                    if not index[old.node]:
                        del index[old.node]
                if isinstance(new, Pod) and new.node:
                    index[new.node][new.key] = new

    def tidy(self, now: float) -> None:
        if now >= self._expires:
            self._index = None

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
        self._index, self._expires = index, clock() + _KEPT_S
        self.observe(missed)
