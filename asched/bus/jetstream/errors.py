"""What can go wrong, sorted by what the caller should do about it."""


class BusError(Exception):
    """The base of every error here."""


class UnavailableError(BusError):
    """NATS did not answer. The outcome is unknown, and the caller may try again."""


class RefusedError(BusError):
    """Authorisation, TLS or configuration is wrong, or the connection has ended. Trying again will not help."""


class ApiError(BusError):
    """JetStream answered with an error; `code` is its `err_code`."""

    def __init__(self, code: int, description: str) -> None:
        super().__init__(f"{description} (JetStream error {code})")
        self.code = code
        self.description = description


class FullError(BusError):
    """A stream refused a message because of its limits."""


class GapError(BusError):
    """The messages from `expected` up to, but not including, `found` are gone."""

    def __init__(self, stream: str, expected: int, found: int) -> None:
        super().__init__(f"messages {expected} to {found - 1} of stream {stream} are gone")
        self.expected = expected
        self.found = found


class RewoundError(BusError):
    """The stream ends before the cursor: it was deleted, restored, or lost its tail."""


class FencedError(BusError):
    """Someone else has written where this writer expected to be alone."""


class LeaseLostError(BusError):
    """Another holder has the lease."""


class DamagedError(BusError):
    """A blob is missing, incomplete or altered."""
