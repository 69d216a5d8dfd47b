"""Follows some nodes through the client, as their agents would."""

from contextlib import aclosing, suppress
from dataclasses import dataclass, field

import anyio

from asched.bus.client import Client, ExpiredError, UnavailableError
from benchmarks.manifests import node_name

_FOLLOWED_NODES = 6


@dataclass
class Reading:
    """One call of `Client.decisions`. It ends only when the client says that decisions have been lost."""

    after: int
    decisions: list = field(default_factory=list)
    """The sequence, kind, uid and node of each."""


class Agents:
    def __init__(self, url, prefix):
        self.readings = {node_name(index): [] for index in range(_FOLLOWED_NODES)}
        self._url, self._prefix = url, prefix

    def run(self, stop):
        anyio.run(self._follow_all, stop)

    async def _follow_all(self, stop):
        async with Client(self._url, prefix=self._prefix) as client, anyio.create_task_group() as tasks:
            for node in self.readings:
                tasks.start_soon(self._follow, client, node)
            await anyio.to_thread.run_sync(stop.wait)
            tasks.cancel_scope.cancel()

    async def _follow(self, client, node):
        while True:
            try:
                reading = Reading((await client.pods(node=node)).sequence)
            except UnavailableError:
                continue
            self.readings[node].append(reading)
            with suppress(ExpiredError):
                async with aclosing(client.decisions(node=node, after=reading.after)) as decisions:
                    async for each in decisions:
                        reading.decisions.append((each.sequence, type(each).__name__, each.metadata.uid, each.node))
