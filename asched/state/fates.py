"""What became of the pods that are gone, and of the messages about pods that had no effect."""

from collections import OrderedDict
from collections.abc import Iterator

from asched.objects.base import Object
from asched.objects.pod import Pod

REMEMBERED = 10_000
"""Of each of the two. The oldest is forgotten first."""


class Ending(Object, frozen=True):
    """The last pod of this name that left."""

    outcome: str
    """`Deleted` or `Replaced` or, if it had finished by then, its phase."""
    node: str
    message: str
    time: float


class Refused(Object, frozen=True):
    """The last message about this pod, which had no effect."""

    field: str
    error: str
    sequence: int = 0
    """That of the message, if intake rejected it."""
    index: int = 0
    time: float = 0
    """Written by the fold."""


class Fates:
    """By the pod's key. Where a key has both, the refusal came later."""

    def __init__(self) -> None:
        self.endings = OrderedDict[str, Ending]()
        self.refusals = OrderedDict[str, Refused]()

    def __iter__(self) -> Iterator[Ending | Refused]:
        yield from self.endings.values()
        yield from self.refusals.values()

    def note(self, fate: Ending | Refused) -> None:
        self.refusals.pop(fate.key, None)
        if isinstance(fate, Refused):
            self.refusals[fate.key] = fate
        else:
            self.endings.pop(fate.key, None)
            self.endings[fate.key] = fate
        for remembered in (self.endings, self.refusals):
            if len(remembered) > REMEMBERED:
                remembered.popitem(last=False)

    def note_departure(self, pod: Pod, cause: str, message: str, time: float) -> None:
        if pod.finished:
            cause, message = pod.phase, pod.message or pod.reason
        self.note(Ending(pod.key, pod.uid, cause, pod.node, message, time))
