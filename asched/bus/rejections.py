"""Stores the rejections of one of the two inboxes."""

import logging

import anyio

from asched.bus.jetstream.connection import RETRY_PAUSE_S, retrying
from asched.bus.jetstream.errors import RewoundError, UnavailableError
from asched.bus.jetstream.streams import check_reaches, skip_to
from asched.bus.messages import Rejection, encode
from asched.bus.store import Store
from asched.bus.writer import Writer

logger = logging.getLogger("asched.inbox")


class Rejections:
    def __init__(self, store: Store, writer: Writer) -> None:
        self.position = writer.last.rejected
        """That of the last one stored."""
        self._store = store
        self._writer = writer
        self._unstored: list[bytes] = []
        self._checked_reconnects = -1

    def __len__(self) -> int:
        return len(self._unstored)

    def add(self, rejection: Rejection) -> None:
        self._unstored.append(encode(rejection))

    async def store(self) -> None:
        connection = self._store.connection
        subject = self._store.names.rejected
        while self._unstored:
            await self.repair()
            outcomes = await connection.store_many([(subject, each) for each in self._unstored])
            self.position = max([self.position, *(each for each in outcomes if isinstance(each, int))])
            failed = [
                (data, why) for data, why in zip(self._unstored, outcomes, strict=True) if not isinstance(why, int)
            ]
            self._unstored = [data for data, _ in failed]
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
