"""The errors that only a client meets."""

from asched.bus.jetstream.errors import BusError


class ExpiredError(BusError):
    """What follows a position is no longer kept, or the position is not this cluster's. List again, then follow."""


class NotFoundError(BusError):
    """There is no such pod: it never came, or it was deleted, replaced, or forgotten after it finished."""
