"""The error with which a service stays stopped."""

from asched.bus.jetstream.errors import BusError


class NeedsRecoveryError(BusError):
    """The streams disagree in a way that cannot be repaired without giving something up, which a person must do."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause}: restore a backup, or run `asched recover`")
        self.cause = cause
