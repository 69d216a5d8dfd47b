"""The requests that wait to be answered, and those that are to be refused because too many wait."""

from collections import Counter, defaultdict, deque

from asched.bus.jetstream.connection import Msg

MOST_WAITING = 10_000
"""The most requests of one topic that wait."""
LONGEST_WAIT_S = 1
_WAITING_BYTES = 16 << 20
_MOST_REFUSED = 10_000  # Any more get no reply, and their askers try again after a timeout.


class Backlog:
    """Each topic has its own line, so that a flood of one kind of query does not shut out the others."""

    def __init__(self) -> None:
        self.refused = deque[str](maxlen=_MOST_REFUSED)
        """The reply subjects that are owed a 429."""
        self._lines = defaultdict[str, deque[tuple[float, Msg]]](deque)
        self._bytes = Counter[str]()

    def __bool__(self) -> bool:
        return any(self._lines.values())

    def add(self, topic: str, message: Msg, now: float) -> None:
        line = self._lines[topic]
        if len(line) >= MOST_WAITING or self._bytes[topic] >= _WAITING_BYTES:
            self.refused.append(message.reply)
        else:
            line.append((now, message))
            self._bytes[topic] += len(message.data)

    def take(self, most: int, now: float) -> list[tuple[str, Msg]]:
        """Up to `most` requests of each topic, oldest first. Those that have waited too long are refused."""
        taken: list[tuple[str, Msg]] = []
        for topic, line in self._lines.items():
            enough = len(taken) + most
            while line and len(taken) < enough:
                arrived, message = line.popleft()
                self._bytes[topic] -= len(message.data)
                if now - arrived > LONGEST_WAIT_S:
                    self.refused.append(message.reply)
                else:
                    taken.append((topic, message))
        return taken
