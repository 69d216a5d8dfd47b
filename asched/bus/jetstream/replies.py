"""JetStream's answers, as values or as the error that tells the caller what to do."""

from typing import Any

import msgspec

from asched.bus.jetstream.errors import ApiError, BusError, FullError, RefusedError, UnavailableError
from asched.bus.jetstream.wire import Msg

__all__ = [
    "BATCH_REFUSED",
    "CONFLICTS",
    "ID_IN_FLIGHT",
    "NO_MESSAGE",
    "NO_STREAM",
    "WRONG_SEQUENCE",
    "Ack",
    "acknowledgement",
    "result",
]

NO_MESSAGE = 10037
NO_STREAM = 10059
WRONG_SEQUENCE = 10071
ID_IN_FLIGHT = 10158
CONFLICTS = frozenset({WRONG_SEQUENCE, ID_IN_FLIGHT, 10164})  # The last: a rival's write is being replicated.
BATCH_REFUSED = frozenset({10176, 10210})  # It is incomplete, or too many are in flight.
_NOT_FOR_ACCOUNT = 10039
_STORE_FAILED = 10077
_OUT_OF_ROOM = frozenset({10002, 10023})  # The account's limit, and the server's.
_FULL_WORDS = ("maximum", "large", "too many")  # The last is from asched's own door.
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
        code, description = ack.error.err_code, ack.error.description
        if code in _OUT_OF_ROOM or (code == _STORE_FAILED and any(words in description for words in _FULL_WORDS)):
            raise FullError(f"stream {ack.stream} is full: {description}")
        raise _error(ack.error)
    if not ack.seq:
        raise UnavailableError("something other than a stream answered a publish")
    return ack


def result(data: bytes) -> dict[str, Any]:
    try:
        answer = msgspec.json.decode(data, type=dict[str, Any])
    except ValueError:
        raise UnavailableError("something other than JetStream answered a request to its API") from None
    if "error" in answer:
        raise _error(msgspec.convert(answer["error"], _Failure))
    return answer


def _error(failure: _Failure) -> BusError:
    if failure.err_code in _PASSING or failure.err_code == _STORE_FAILED:
        return UnavailableError(f"JetStream is unavailable: {failure.description}")
    if failure.err_code == _NOT_FOR_ACCOUNT:
        return RefusedError("JetStream is not enabled for this NATS account")
    return ApiError(failure.err_code, failure.description)
