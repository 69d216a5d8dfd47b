"""Stores the rejections of one of the two inboxes."""

import logging
from contextlib import suppress

import anyio

from asched.bus.jetstream.connection import RETRY_PAUSE_S, retrying
from asched.bus.jetstream.errors import RewoundError, UnavailableError
from asched.bus.jetstream.streams import check_reaches, skip_to
from asched.bus.messages import Rejection, encode
from asched.bus.store import Store
from asched.bus.writer import Writer
from asched.objects.errors import InvalidError
from asched.objects.names import check_namespace

logger = logging.getLogger("asched.inbox")


class Rejections:
    def __init__(self, store: Store, writer: Writer) -> None:
        self.position = writer.last.rejected
        """That of the last one stored."""
        self._store = store
        self._writer = writer
        self._unstored: list[tuple[str, bytes]] = []
        self._count = 0
        self._checked_reconnects = -1

    def __len__(self) -> int:
        return self._count

    def add(self, rejection: Rejection) -> None:
        """A tenant gets a copy on a subject of its own, since permissions go by subject."""
        names = self._store.names
        data = encode(rejection)
        self._unstored.append((names.rejected, data))
        with suppress(InvalidError):  # It is not from a tenant, or from one that cannot exist.
            tenant = check_namespace(names.tenant_of(rejection.subject), "subject")
            self._unstored.append((names.tenant_rejected + tenant, data))
        self._count += 1

    async def store(self) -> None:
        connection = self._store.connection
        self._count = 0
        while self._unstored:
            await self.repair()
            outcomes = await connection.store_many(self._unstored)
            self.position = max([self.position, *(each for each in outcomes if isinstance(each, int))])
            failed = [
                (each, why) for each, why in zip(self._unstored, outcomes, strict=True) if not isinstance(why, int)
            ]
            self._unstored = [each for each, _ in failed]
            for _, error in failed[:1]:
                if not isinstance(error, UnavailableError):
                    raise error
                await anyio.sleep(RETRY_PAUSE_S)

    async def repair(self) -> None:
        """Lost rejections cannot be made again. Their positions stay unused, so that followers get an error."""
        connection = self._store.connection
        stream = self._store.names.rejected_stream
        while (reconnects := connection.reconnects) != self._checked_reconnects:
            used = max([self.position, *(entry.rejected for entry in await self._writer.last_entries())])
            try:
                await retrying(check_reaches, connection, stream, used)
            except RewoundError as error:
                logger.critical("Rejections were lost: %s", error)
                await self._store.ensure()
                await retrying(skip_to, connection, stream, used)
            self._checked_reconnects = reconnects
