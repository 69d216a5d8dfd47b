"""Takes a safeguard out of a service's process, to show that the audit notices."""

from unittest.mock import patch

from asched.bus.jetstream.connection import retrying
from asched.bus.jetstream.fence import Fence
from asched.commit.binder import Binder
from asched.objects.pod import OVER_LIMIT
from asched.state.gangs import Gangs
from asched.state.lifecycle import PodLifecycle


def _replace(owner, name, function):
    assert hasattr(owner, name), f"{owner.__name__}.{name} is gone, so nothing would be taken out"
    setattr(owner, name, function)


def without_recheck():
    _replace(Binder, "_recheck", lambda self, pod, step: step)


def without_fence():
    async def append(self, data, guard):
        self.last = await retrying(lambda: self._connection.store(self._subject, data))
        return self.last

    _replace(Fence, "append", append)


def without_limits():
    """Workers still keep to the limits that they see."""
    start = Binder.__init__

    def start_heedless(self, *arguments):
        start(self, *arguments)
        obstacle = self.engine.obstacle

        def unless_a_limit(pod):
            return failure if (failure := obstacle(pod)) and failure.reason != OVER_LIMIT else None

        _replace(self.engine, "obstacle", unless_a_limit)

    _replace(Binder, "__init__", start_heedless)


def without_minimum():
    """In the binder and in the fold, since the fold makes up for the binder."""
    _replace(Gangs, "would_split", lambda self, bound: False)


def without_void():
    """The binder still checks, but the fold commits whichever steps of a placement it can."""
    place = PodLifecycle.place

    def place_each(self, placement):
        with patch.object(Gangs, "would_split", lambda self, bound: False):
            for step in placement:
                place(self, (step,))

    _replace(PodLifecycle, "place", place_each)


PATCHES = {
    "recheck": without_recheck,
    "fence": without_fence,
    "limits": without_limits,
    "minimum": without_minimum,
    "void": without_void,
}
