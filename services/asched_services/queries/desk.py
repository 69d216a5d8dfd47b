"""Takes requests, gives each a task, and turns whatever goes wrong into a v1 Status."""

import logging
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any, TypeVar

import anyio

from asched.bus.follower import Follower
from asched.bus.jetstream.connection import Msg
from asched.bus.jetstream.errors import BusError
from asched.bus.messages import encode
from asched.bus.queries import Request, Status
from asched.bus.signal import Signal, clock
from asched.cluster.records import INTAKE, NODES
from asched.objects.errors import InvalidError
from asched.objects.parse.schema import read
from asched_services.runtime.service import Context

logger = logging.getLogger("asched.queries")
T = TypeVar("T")

Handler = Callable[[Msg], Awaitable[object]]

_OPEN_REQUESTS, _OPEN_BYTES = 20_000, 64 << 20
_REPLY_BYTES, _ENVELOPE_BYTES = 512 << 10, 1024
_SLICE = 2000
_TURN_S, _TIDY_INTERVAL_S = 2, 5
_CODES = {
    "BadRequest": 400,
    "NotFound": 404,
    "Expired": 410,
    "TooManyRequests": 429,
    "InternalError": 500,
    "Timeout": 504,
}


def _status(reason: Any, message: str) -> Status:
    return Status(_CODES[reason], reason, message)


class QueryError(Exception):
    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.status = _status(reason, message)


def parse(message: Msg, schema: type[T]) -> T:
    return read(message.data.strip() or b"{}", schema)


async def slices(items: Sequence[T]) -> AsyncIterator[Sequence[T]]:
    """The service's own work gets a turn between them."""
    for start in range(0, len(items), _SLICE):
        if start:
            await anyio.lowlevel.checkpoint()
        yield items[start : start + _SLICE]


@asynccontextmanager
async def turn(lock: anyio.Lock) -> AsyncIterator[None]:
    """Refuses a request before its asker gives up on it, or the line would fill with requests that nobody awaits."""
    with anyio.move_on_after(_TURN_S) as waiting:
        await lock.acquire()
    if waiting.cancelled_caught:
        raise QueryError("TooManyRequests", "too many queries are ahead of this one")
    try:
        yield
    finally:
        lock.release()


class Desk:
    def __init__(self, context: Context, log: Follower) -> None:
        self._context, self._log = context, log
        self._arrived, self._wake = deque[tuple[Handler, Msg]](), Signal()
        self._open = self._open_bytes = 0

    @property
    def room_bytes(self) -> int:
        """What the content of one reply may take."""
        return min(_REPLY_BYTES, self._context.connection.link().max_payload - _ENVELOPE_BYTES)

    async def cover(self, request: Request) -> None:
        """Wait until the state includes what the request says was stored."""
        state = self._log.state
        with anyio.move_on_after(request.wait_seconds):
            while state.cursors[INTAKE] < request.after.pods or state.cursors[NODES] < request.after.nodes:
                await self._log.reach(state.position + 1)
        for service, sequence in (INTAKE, request.after.pods), (NODES, request.after.nodes):
            if (cursor := state.cursors[service]) < sequence:
                raise QueryError("Timeout", f"the {service} service has read up to message {cursor}, not {sequence}")

    async def run(self, handlers: Mapping[str, Handler], tidy: Callable[[float], None]) -> None:
        """`handlers` are by what follows `query.`. Of several processes that have the same one, one gets a request."""
        context = self._context
        async with AsyncExitStack() as stack:
            tasks = await stack.enter_async_context(anyio.create_task_group())
            for subject, handler in handlers.items():
                listening = context.listening(context.names.query + subject, self._taker(handler), queue="asched")
                await stack.enter_async_context(listening)
            while True:
                await self._wake.wait(clock() + _TIDY_INTERVAL_S)
                tidy(clock())
                while self._arrived:
                    handler, message = self._arrived.popleft()
                    if self._open < _OPEN_REQUESTS and self._open_bytes < _OPEN_BYTES:
                        self._open, self._open_bytes = self._open + 1, self._open_bytes + len(message.data)
                        tasks.start_soon(self._answer, handler, message)
                    else:
                        await self._reply(message, _status("TooManyRequests", "too many queries are open"))

    def _taker(self, handler: Handler) -> Callable[[Msg], None]:
        def take(message: Msg) -> None:
            if message.reply:
                self._arrived.append((handler, message))
                self._wake.set()

        return take

    async def _answer(self, handler: Handler, message: Msg) -> None:
        try:
            reply = await handler(message)
        except QueryError as error:
            reply = error.status
        except InvalidError as error:
            reply = _status("BadRequest", str(error))
        except BusError as error:
            reply = _status("Timeout", str(error))
        except Exception as error:  # No question may stop the scheduling.
            logger.exception("Cannot answer on %s", message.subject)
            reply = _status("InternalError", f"asched could not answer: {type(error).__name__}")
        finally:
            self._open, self._open_bytes = self._open - 1, self._open_bytes - len(message.data)
        await self._reply(message, reply)

    async def _reply(self, message: Msg, reply: object) -> None:
        connection, data = self._context.connection, encode(reply)
        with suppress(BusError, ValueError):  # The asker tries again, or gave a reply subject that cannot be used.
            if len(data) > (limit := connection.link().max_payload):
                data = encode(_status("InternalError", f"the answer is over NATS's max_payload of {limit:,} bytes"))
            await connection.publish(message.reply, data)
