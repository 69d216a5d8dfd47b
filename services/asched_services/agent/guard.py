"""An agent runs whatever is bound to it, so it must not take orders from a server that anyone can write to."""

import anyio

from asched.bus.client import Client, RefusedError
from asched.bus.jetstream.access import Access
from asched.bus.jetstream.connection import connect


class Guard:
    def __init__(self, client: Client, access: Access) -> None:
        self._client = client
        self._anonymous = Access(access.where, tls_ca=access.tls_ca, tls_ca_data=access.tls_ca_data)
        self._checked_at = -1
        self._checking = anyio.Lock()

    async def check(self) -> None:
        """Raises RefusedError if a client gets in without a login. A server that came back is tried again."""
        async with self._checking:
            while (reconnects := self._client.reconnects) != self._checked_at:
                if await self._is_open():
                    raise RefusedError(
                        f"NATS at {self._anonymous.url} lets clients in without a login, so anyone who reaches it "
                        "could run commands here. Start it with `asched up --agent`, or give it logins"
                    )
                self._checked_at = reconnects

    async def _is_open(self) -> bool:
        try:
            async with connect(self._anonymous, name="asched-agent-check"):
                return True
        except RefusedError:
            return False
