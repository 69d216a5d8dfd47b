"""Takes a safeguard out of a service's process, to show that the audit notices."""

from asched.bus.jetstream.connection import retrying
from asched.bus.jetstream.fence import Fence
from asched.commit.binder import Binder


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


PATCHES = {"recheck": without_recheck, "fence": without_fence}
