"""What the fold has to tell the world. Every follower derives the same outputs, with the same sequences."""

from collections import deque
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from asched.objects.pod import Pod
from asched.state.records import Renumber


class Decision(Struct, frozen=True, array_like=True, gc=False):
    """A binding or, with a cause, an eviction."""

    sequence: int
    pod: Pod
    cause: str = ""


class Notice(Struct, frozen=True, array_like=True, gc=False):
    """An event in a pod's lifecycle."""

    sequence: int
    pod: Pod
    reason: str
    message: str
    time: float


T = TypeVar("T", Decision, Notice)


def _renumber(outputs: deque[T], record: Renumber) -> None:
    later = [each for each in outputs if each.sequence > record.agreed]
    outputs.clear()
    outputs.extend(replace(each, sequence=each.sequence + record.stored - record.agreed) for each in later)


class Outputs:
    """Counts them always, and keeps them for a follower that will publish them."""

    def __init__(self, *, keep: bool) -> None:
        self.decided = self.noticed = 0
        self.decisions = deque[Decision]()
        self.notices = deque[Notice]()
        self.wall_time = 0.0
        """That of the entry being folded."""
        self.forgets = True
        """Cleared to derive outputs again that were published and then lost."""
        self._keep = keep

    def forget(self, decided: int, noticed: int) -> None:
        """These and all before them are published."""
        if not self.forgets:
            return
        while self.decisions and self.decisions[0].sequence <= decided:
            self.decisions.popleft()
        while self.notices and self.notices[0].sequence <= noticed:
            self.notices.popleft()

    def renumber(self, record: Renumber) -> None:
        if record.of_events:
            self.noticed += record.stored - record.agreed
            _renumber(self.notices, record)
        else:
            self.decided += record.stored - record.agreed
            _renumber(self.decisions, record)

    def decide(self, pod: Pod, cause: str = "") -> None:
        self.decided += 1
        if self._keep:
            self.decisions.append(Decision(self.decided, pod, cause))

    def notice(self, pod: Pod, reason: str, message: str) -> None:
        self.noticed += 1
        if self._keep:
            self.notices.append(Notice(self.noticed, pod, reason, message, self.wall_time))
