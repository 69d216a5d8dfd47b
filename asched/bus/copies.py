"""Sends a node's agent plain copies of its decisions, so that it needs no consumer. `client/copies.py` reads them.

nats-server looks at every message of a stream once for each filtered consumer. So with a consumer for each agent, a
decision costs it time in proportion to the number of agents. A copy costs the same however many there are.
"""

from collections import deque
from collections.abc import Callable
from contextlib import suppress

from asched.bus.jetstream.connection import Connection, Msg, Subscription, Window
from asched.bus.names import Names
from asched.objects.names import check_name

SPAN_HEADER = "Asched-Span"
"""Two sequences: the node has no decision after the first and up to the second, but for the one in this message."""

_MOST_NODES = 200_000


class Copier:
    """One task calls it, so that the copies and the answers go out in order."""

    def __init__(self, connection: Connection, names: Names) -> None:
        self._connection = connection
        self._names = names
        self._questions = deque[Msg](maxlen=_MOST_NODES)
        self._followed: set[str] = set()
        self._latest: dict[str, int] = {}
        """Each node's last decision, of those after `_known_after` and up to `_through`."""
        self._known_after = 0
        self._through = 0

    async def listen(self, wake: Callable[[], None]) -> Subscription:
        """`wake` is called when there is something to `answer`."""

        def on_question(question: Msg) -> None:
            self._questions.append(question)
            wake()

        return await self._connection.subscribe(f"{self._names.copy_requests}>", on_question)

    async def answer(self, published: int) -> None:
        """Sends an empty copy to each node that has asked, and copies its decisions from now on."""
        self._go_on_from(published)
        for _ in range(len(self._questions)):
            question = self._questions.popleft()
            with suppress(ValueError):  # The name or the reply subject is invalid.
                node = check_name(question.subject.removeprefix(self._names.copy_requests), "node")
                self._followed.add(node)
                await self._send(node, self._latest.get(node, self._known_after), b"")
                if question.reply:
                    await self._connection.publish(question.reply, b"")

    async def copy(self, first: int, messages: Window) -> None:
        """Takes the decisions from sequence `first` on, before they are stored, so that no crash leaves one out."""
        self._go_on_from(first - 1)
        for subject, data in messages:
            node = subject.split(".", 2)[2]
            previous = self._latest.get(node, self._known_after)
            self._through += 1
            self._latest[node] = self._through
            # A node's first decision here is copied unasked, since its agent may have asked an earlier binder.
            if node in self._followed or 0 < previous == self._known_after:
                await self._send(node, previous, data)

    def _go_on_from(self, sequence: int) -> None:
        if sequence != self._through or max(len(self._latest), len(self._followed)) > _MOST_NODES:
            self._followed.clear()
            self._latest.clear()
            self._known_after = self._through = sequence

    async def _send(self, node: str, previous: int, data: bytes) -> None:
        span = f"{previous} {self._through}"
        await self._connection.publish(self._names.copies + node, data, headers={SPAN_HEADER: span})
