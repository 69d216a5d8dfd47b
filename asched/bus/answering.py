"""Answers the requests on a subject, each in a task of its own."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress

import anyio
import msgspec

from asched.bus.errors import NotFoundError
from asched.bus.jetstream.connection import Connection, Msg
from asched.bus.jetstream.errors import UnavailableError
from asched.bus.messages import encode
from asched.bus.queries import Status

logger = logging.getLogger("asched.bus")

Answer = Callable[[str, bytes], Awaitable[object]]
"""From a request's subject and body to its reply."""

_MOST_AT_ONCE = 10_000
"""A request past these gets no answer, and its client asks again."""


async def answer_requests(connection: Connection, subject: str, answer: Answer) -> None:
    """Until it is cancelled. A ValueError, NotFoundError or TimeoutError of `answer` becomes a v1 Status."""
    open_requests = 0

    async def respond(message: Msg) -> None:
        nonlocal open_requests
        reply = await _reply(answer, message)
        open_requests -= 1
        with suppress(UnavailableError, ValueError):  # The reply subject is the asker's text.
            await connection.publish(message.reply, encode(reply))

    def receive(message: Msg) -> None:
        nonlocal open_requests
        if message.reply and open_requests < _MOST_AT_ONCE:
            open_requests += 1
            tasks.start_soon(respond, message)

    async with anyio.create_task_group() as tasks, aclosing(await connection.subscribe(subject, receive)):
        await anyio.sleep_forever()


async def _reply(answer: Answer, message: Msg) -> object:
    try:
        return await answer(message.subject, message.data or b"{}")
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        return Status(400, "BadRequest", str(error))
    except NotFoundError as error:
        return Status(404, "NotFound", str(error))
    except (TimeoutError, UnavailableError) as error:
        return Status(504, "Timeout", str(error) or "the answer is not known yet")
    except Exception:
        logger.exception("Failed on a request to %a", message.subject)
        return Status(500, "InternalError", "the request failed; see the log of the process that answers it")
