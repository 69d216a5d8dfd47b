"""What the tests of the JetStream primitives share."""

import inspect
import json
from contextlib import asynccontextmanager

import anyio
from anyio.streams.buffered import BufferedByteReceiveStream

from asched.bus.jetstream.reader import Reader
from asched.bus.jetstream.replies import failure
from asched.bus.jetstream.streams import Stream

PATIENCE_S = 30
STREAM = Stream("S", ("s.>",), max_bytes=2**26)


async def until(condition):
    """Waits until `condition`, a plain or async function, gives something true."""
    with anyio.fail_after(PATIENCE_S):
        while True:
            value = condition()
            if inspect.isawaitable(value):
                value = await value
            if value:
                return value
            await anyio.sleep(0.01)


async def api(connection, endpoint, body=None, **options):
    """A request to JetStream's API in its own JSON."""
    data = b"" if body is None else json.dumps(body).encode()
    answer = json.loads(await connection.request(f"$JS.API.{endpoint}", data, **options))
    if error := answer.get("error"):
        raise failure(error.get("err_code", 0), error.get("description", ""))
    return answer


def numbered(start, stop, subject="s.a"):
    return [(subject, b"%d" % number) for number in range(start, stop)]


async def take(reader, count):
    messages = []
    with anyio.fail_after(PATIENCE_S):
        while len(messages) < count:
            messages += await reader.read()
    return messages


async def stored(connection, count):
    """The first `count` messages of STREAM, as subject and data."""
    async with Reader(connection, "S", 0) as reader:
        return [(message.subject, message.data) for message in await take(reader, count)]


async def send_raw(server, frames):
    """Publishes as a client with no checks of its own would."""
    async with await anyio.connect_tcp("127.0.0.1", server.port) as socket:
        await socket.send(b'CONNECT {"headers":true,"verbose":false}\r\n' + frames + b"PING\r\n")
        await BufferedByteReceiveStream(socket).receive_until(b"PONG\r\n", 2**16)


class Proxy:
    """Stands between clients and a server, to lose what the server says."""

    def __init__(self, server):
        self.cut_at = None
        """The next answer that holds these bytes is dropped, and its connection with it."""
        self.cuts = 0
        self.blocked = False
        """While this is set, a connection ends as soon as it carries anything."""
        self._server = server

    @asynccontextmanager
    async def serving(self):
        async with await anyio.create_tcp_listener(local_host="127.0.0.1") as listener:
            self.url = f"nats://127.0.0.1:{listener.extra(anyio.abc.SocketAttribute.local_port)}"
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(listener.serve, self._relay)
                yield self
                tasks.cancel_scope.cancel()

    async def _relay(self, client):
        async def copy(source, sink):
            try:
                async for data in source:
                    if self.blocked:
                        break
                    if sink is client and self.cut_at and self.cut_at in data:
                        self.cut_at = None
                        self.cuts += 1
                        break
                    await sink.send(data)
            except anyio.BrokenResourceError:
                pass
            tasks.cancel_scope.cancel()

        server = await anyio.connect_tcp("127.0.0.1", self._server.port)
        async with client, server, anyio.create_task_group() as tasks:
            tasks.start_soon(copy, client, server)
            tasks.start_soon(copy, server, client)
