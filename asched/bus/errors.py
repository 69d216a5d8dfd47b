"""The errors that are asched's own, and not JetStream's."""

from asched.bus.jetstream.errors import BusError


class NeedsRecoveryError(BusError):
    """The streams disagree in a way that cannot be repaired without giving something up, which a person must do."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause}: restore a backup, or run `asched recover`")
        self.cause = cause


class ExpiredError(BusError):
    """What follows a position is no longer kept, or the position is not this cluster's. List again, then follow."""


class NotFoundError(BusError):
    """There is no such pod: it never came, or it was deleted, replaced, or forgotten after it finished."""
