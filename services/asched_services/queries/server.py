"""Serves requests within a share of the time, refuses the excess, and turns whatever goes wrong into a v1 Status."""

import logging
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import Any, TypeVar

import anyio
from anyio.abc import TaskGroup

from asched.bus.follower import Follower
from asched.bus.jetstream.connection import Msg
from asched.bus.jetstream.errors import BusError
from asched.bus.messages import encode
from asched.bus.queries import Request, Status, Stored
from asched.bus.signal import Signal, clock
from asched.objects.errors import InvalidError
from asched.objects.parse.schema import read
from asched.state.records import INTAKE, NODES
from asched_services.queries.backlog import Backlog
from asched_services.queries.time_share import TimeShare, current_share, pause
from asched_services.runtime.service import Context

logger = logging.getLogger("asched.queries")
T = TypeVar("T")

Handler = Callable[[Msg], Coroutine[Any, Any, object]]

_OPEN_REQUESTS = 20_000
_OPEN_BYTES = 64 << 20
_REPLY_BYTES = 512 << 10
_ENVELOPE_BYTES = 1024
_STARTED_AT_ONCE = 16
_REFUSED_AT_ONCE = 256
_REFUSAL_INTERVAL_S = 0.01
_TURN_S = 2
_TIDY_INTERVAL_S = 5
_MOST_IN_LINE = 64
_BUSY = "too many queries are ahead of this one"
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


@asynccontextmanager
async def turn(lock: anyio.Lock) -> AsyncIterator[None]:
    """Holds the lock, or refuses the request before its asker gives up: no line may fill with abandoned requests."""
    if lock.locked() and lock.statistics().tasks_waiting >= _MOST_IN_LINE:
        raise QueryError("TooManyRequests", _BUSY)
    with anyio.move_on_after(_TURN_S) as waiting:
        await lock.acquire()
    if waiting.cancelled_caught:
        raise QueryError("TooManyRequests", _BUSY)
    try:
        yield
    finally:
        lock.release()


class QueryServer:
    def __init__(self, context: Context, log: Follower, share: float) -> None:
        """`share` is the part of the process's time that queries may take."""
        self._context = context
        self._log = log
        self._share = TimeShare(share)
        self._backlog = Backlog()
        self._work_due = Signal()
        self._refusals_due = Signal()
        self._cover_due = Signal()
        self._open = self._open_bytes = 0
        self._uncovered: dict[anyio.Event, Stored] = {}
        """What each request that waits in `cover` waits for."""

    @property
    def room_bytes(self) -> int:
        """The bytes that the content of one reply may take."""
        return min(_REPLY_BYTES, self._context.connection.max_payload - _ENVELOPE_BYTES)

    async def cover(self, request: Request) -> None:
        """Wait until the state includes what the request says was stored."""
        state = self._log.state
        if request.after != Stored() and not await self._log.cursors_hold():
            raise QueryError("Timeout", "an inbox has lost its tail, and its service has not read it again yet")
        if not self._covers(request.after):
            self._uncovered[covered := anyio.Event()] = request.after
            self._cover_due.set()
            try:
                with anyio.move_on_after(request.wait_seconds):
                    await covered.wait()
            finally:
                del self._uncovered[covered]
        for service, sequence in (INTAKE, request.after.pods), (NODES, request.after.nodes):
            if (cursor := state.cursors[service]) < sequence:
                raise QueryError("Timeout", f"the {service} service has read up to message {cursor}, not {sequence}")

    async def run(self, handlers: Mapping[str, Handler], tidy: Callable[[float], None]) -> None:
        """Serves until cancelled. `handlers` are by topic, which is what follows `query.` in the subject.

        If several processes serve one topic, NATS gives each request to one of them.
        """
        context = self._context
        current_share.set(self._share)
        async with AsyncExitStack() as stack:
            tasks = await stack.enter_async_context(anyio.create_task_group())
            tasks.start_soon(self._send_refusals)
            tasks.start_soon(self._metered, self._wake_covered)
            for topic in handlers:
                subject = context.names.query + topic
                subscription = await context.connection.subscribe(subject, partial(self._arrive, topic), queue="asched")
                stack.push_async_callback(subscription.aclose)
            await self._metered(self._dispatch, handlers, tidy, tasks)

    async def _metered(self, work: Callable[..., Coroutine[Any, Any, None]], *arguments: object) -> None:
        await self._share.metered(work(*arguments))

    def _arrive(self, topic: str, message: Msg) -> None:
        if message.reply:
            self._backlog.add(topic, message, clock())
            self._work_due.set()
            if self._backlog.refused:
                self._refusals_due.set()

    async def _dispatch(self, handlers: Mapping[str, Handler], tidy: Callable[[float], None], tasks: TaskGroup) -> None:
        while True:
            await self._work_due.wait(clock() + _TIDY_INTERVAL_S)
            tidy(clock())
            while self._backlog:
                for topic, message in self._backlog.take(_STARTED_AT_ONCE, clock()):
                    if self._open < _OPEN_REQUESTS and self._open_bytes < _OPEN_BYTES:
                        self._open += 1
                        self._open_bytes += len(message.data)
                        tasks.start_soon(self._metered, self._answer, handlers[topic], message)
                    else:
                        self._backlog.refused.append(message.reply)
                if self._backlog.refused:
                    self._refusals_due.set()
                await pause()

    async def _send_refusals(self) -> None:
        """Refusals are paced and not metered: in a flood they would use up the share, and nobody would be answered."""
        refused = self._backlog.refused
        data = encode(_status("TooManyRequests", _BUSY))
        while True:
            await self._refusals_due.wait()
            while refused:
                for _ in range(min(len(refused), _REFUSED_AT_ONCE)):
                    with suppress(BusError, ValueError):
                        await self._context.connection.publish(refused.popleft(), data)
                await anyio.sleep(_REFUSAL_INTERVAL_S)

    async def _wake_covered(self) -> None:
        """One task watches LOG for all requests in `cover`, or each entry would wake every one of them."""
        while True:
            await self._cover_due.wait()
            while self._uncovered:
                position = self._log.state.position
                for covered, stored in self._uncovered.items():
                    if self._covers(stored):
                        covered.set()
                await pause()
                await self._log.reach(position + 1)

    def _covers(self, stored: Stored) -> bool:
        cursors = self._log.state.cursors
        return cursors[INTAKE] >= stored.pods and cursors[NODES] >= stored.nodes

    async def _answer(self, handler: Handler, message: Msg) -> None:
        try:
            reply = await handler(message)
        except QueryError as error:
            reply = error.status
        except InvalidError as error:
            reply = _status("BadRequest", str(error))
        except BusError as error:
            reply = _status("Timeout", str(error))
        except Exception as error:  # No query may stop the scheduling.
            logger.exception("Cannot answer on %s", message.subject)
            reply = _status("InternalError", f"asched could not answer: {type(error).__name__}")
        finally:
            self._open -= 1
            self._open_bytes -= len(message.data)
        await self._reply(message, reply)

    async def _reply(self, message: Msg, reply: object) -> None:
        connection = self._context.connection
        data = encode(reply)
        with suppress(BusError, ValueError):  # The asker tries again, or gave a reply subject that cannot be used.
            if len(data) > (limit := connection.max_payload):
                data = encode(_status("InternalError", f"the answer is over NATS's max_payload of {limit:,} bytes"))
            await connection.publish(message.reply, data)
