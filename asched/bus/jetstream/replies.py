"""JetStream's answers, as values or as the error that tells the caller what to do."""

from collections.abc import Iterator
from contextlib import contextmanager

import msgspec
from nats.aio.msg import Msg
from nats.js.errors import NotFoundError

from asched.bus.jetstream.errors import ApiError, BusError, FullError, RefusedError, UnavailableError

NO_MESSAGE = 10037
NO_STREAM = 10059
WRONG_SEQUENCE = 10071
ID_IN_FLIGHT = 10158
CONFLICTS = frozenset({WRONG_SEQUENCE, ID_IN_FLIGHT, 10164})  # The last: a rival's write is being replicated.
BATCH_REFUSED = frozenset({10176, 10210})  # It is incomplete, or too many are in flight.
_NOT_FOR_ACCOUNT = 10039
_STORE_FAILED = 10077
_OUT_OF_ROOM = frozenset({10002, 10023})  # The account's limit, and the server's.
_FULL_WORDS = ("maximum", "large", "too many")  # The last is from asched's own back-pressure.
# No quorum, not the leader, shutting down, stream offline, too many requests.
_PASSING = frozenset({10008, 10009, 10076, 10118, 10167})


class _Failure(msgspec.Struct):
    err_code: int = 0
    description: str = ""


class Ack(msgspec.Struct):
    stream: str = ""
    seq: int = 0
    duplicate: bool = False
    error: _Failure | None = None


_decode_ack = msgspec.json.Decoder(Ack).decode


def acknowledgement(answer: Msg | BusError) -> Ack:
    if isinstance(answer, BusError):
        raise answer
    try:
        ack = _decode_ack(answer.data)
    except ValueError:
        ack = Ack()
    if ack.error:
        raise failure(ack.error.err_code, ack.error.description, ack.stream or "?")
    if not ack.seq:
        raise UnavailableError("something other than a stream answered a publish")
    return ack


@contextmanager
def ignoring(*codes: int) -> Iterator[None]:
    """`suppress`, for the ApiErrors that have these codes."""
    try:
        yield
    except ApiError as error:
        if error.code not in codes:
            raise


def check_bucket_exists(error: NotFoundError) -> None:
    """Raises ApiError if the bucket is missing, which nats-py reports as a missing key or object."""
    if isinstance(cause := error.__context__, NotFoundError) and getattr(cause, "err_code", None) == NO_STREAM:
        raise ApiError(NO_STREAM, cause.description or "") from None


def failure(code: int, description: str, writing_to: str = "") -> BusError:
    """The error for a JetStream error code. `writing_to` names the stream, if the request was a publish."""
    refused = code == _STORE_FAILED and any(words in description for words in _FULL_WORDS)
    if writing_to and (refused or code in _OUT_OF_ROOM):
        return FullError(f"stream {writing_to} is full: {description}")
    if code in _PASSING or code == _STORE_FAILED:
        return UnavailableError(f"JetStream is unavailable: {description}")
    if code == _NOT_FOR_ACCOUNT:
        return RefusedError("JetStream is not enabled for this NATS account")
    return ApiError(code, description)
