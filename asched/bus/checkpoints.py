"""The state at one position of LOG, saved so that LOG can be trimmed and a process starts without all of history.

A checkpoint is a blob named by its position. Its first chunk is the head. Each other chunk is a run of heartbeat
marks, of objects (pods last), of departed uids or of fates. Each is compressed, which also gives it a checksum.
"""

import logging
import zlib
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import aclosing, suppress
from itertools import islice
from typing import TypeVar

from msgspec import Raw
from msgspec.structs import replace

from asched.bus.errors import NeedsRecoveryError
from asched.bus.formats import Format, encode, pack
from asched.bus.jetstream.connection import retrying
from asched.bus.jetstream.errors import DamagedError, RewoundError
from asched.bus.jetstream.streams import check_reaches, last_message, trim
from asched.bus.store import Store
from asched.objects.base import Value
from asched.objects.pod import Pod
from asched.state.fates import Ending, Refused
from asched.state.records import WRITERS, Stored
from asched.state.state import Head, State

logger = logging.getLogger("asched.checkpoints")
T = TypeVar("T")

KEPT = 2
"""So that a damaged one has a predecessor to fall back on."""
_RUN_BYTES = 192 << 10
_PAIRS_PER_RUN = 1024


class _Run(Value, frozen=True):
    heartbeats: list[tuple[str, bool]]
    objects: list[Stored]
    departed: list[tuple[str, float]]
    fates: tuple[Ending | Refused, ...] = ()


_HEAD = Format(Head, "a checkpoint")
_RUN = Format(_Run, "a checkpoint")


class Checkpoint:
    """Taking one is quick. Saving it takes a while, and the state may go on meanwhile."""

    def __init__(self, state: State) -> None:
        self.head = state.head()
        self._objects = state.objects()
        self._departed = state.lifecycle.departed.copy()
        self._fates = list(state.lifecycle.fates)
        self.size_bytes = 0
        """Before compression. Known once it is saved."""

    async def save(self, store: Store) -> None:
        """Then drop the checkpoints before the last few, and the part of LOG that none of those needs."""
        await store.checkpoints.sweep()  # First, because what failed attempts left may be why there is no room.
        await store.checkpoints.put(f"{self.head.position:020}", self.chunks())
        names = await store.checkpoints.names()
        for name in names[:-KEPT]:
            await store.checkpoints.delete(name)
        if len(names) >= KEPT:
            log = store.names.log_stream
            keep = [store.names.log + writer for writer in WRITERS]
            await trim(store.connection, log, int(names[-KEPT]), store.names.everything, keep=keep)

    def chunks(self) -> Iterator[bytes]:
        self.size_bytes = 0
        for run in self._runs():
            self.size_bytes += len(run)
            yield zlib.compress(run, 1)

    def _runs(self) -> Iterator[bytes]:
        yield encode(replace(self.head, heartbeats={}))  # A large fleet's would not fit one message.
        for heartbeats in _pairs(self.head.heartbeats):
            yield encode((heartbeats, (), ()))
        for objects in _batches(map(pack, self._objects)):
            yield encode(((), objects, ()))
        for departed in _pairs(self._departed):
            yield encode(((), (), departed))
        for fates in _batches(map(pack, self._fates)):
            yield encode(((), (), (), fates))


def _pairs(mapping: dict[str, T]) -> Iterator[list[tuple[str, T]]]:
    items = iter(mapping.items())
    while pairs := list(islice(items, _PAIRS_PER_RUN)):
        yield pairs


def _batches(packed: Iterable[bytes]) -> Iterator[list[Raw]]:
    batch, size = [], 0
    for each in packed:
        batch.append(Raw(each))
        if (size := size + len(each)) >= _RUN_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


async def positions(store: Store) -> list[int]:
    """Those of the checkpoints, oldest first."""
    return [int(name) for name in await retrying(store.checkpoints.names)]


async def would_trim(store: Store) -> bool:
    """Whether one more checkpoint lets go of any of LOG. It does not while a writer that is down holds it back."""
    trimmed_to = (await positions(store))[-KEPT:-1]
    ends = [await last_message(store.connection, store.names.log_stream, store.names.log + each) for each in WRITERS]
    return all(end.sequence > position for end in ends if end for position in trimmed_to)


async def check_log_reaches(store: Store) -> None:
    """Entries appended to a LOG that has lost part of what a checkpoint holds would never be read."""
    if head := await retrying(newest_head, store):
        try:
            await retrying(check_reaches, store.connection, store.names.log_stream, head.position, head.stamp)
        except RewoundError as error:
            raise NeedsRecoveryError(f"{error} by a checkpoint") from None


async def newest_head(store: Store) -> Head | None:
    """That of the newest checkpoint whose first chunk is whole."""
    for name in reversed(await store.checkpoints.names()):
        with suppress(DamagedError, zlib.error):
            async with aclosing(store.checkpoints.read(name)) as chunks:
                return await _head(chunks)
    return None


async def restore(
    store: Store, *, keep_outputs: bool = False, with_pods: bool = True, suits: Callable[[Head], bool] = lambda _: True
) -> State:
    """The newest checkpoint that is whole and suits, or an empty state."""
    state = State(keep_outputs=keep_outputs)
    for name in reversed(await store.checkpoints.names()):
        try:
            async with aclosing(store.checkpoints.read(name)) as chunks:
                if suits(head := await _head(chunks)):
                    await _fill(state, head, chunks, with_pods)
                    break
        except (DamagedError, zlib.error) as error:
            logger.warning("Skipping checkpoint %s: %s", name, error)
    return state


async def _head(chunks: AsyncIterator[bytes]) -> Head:
    return _HEAD.decode(zlib.decompress(await anext(chunks, b"")))


async def _fill(state: State, head: Head, chunks: AsyncIterator[bytes], with_pods: bool) -> None:
    objects: list[Stored] = []
    departed: list[tuple[str, float]] = []
    fates: list[Ending | Refused] = []
    async for chunk in chunks:
        run = _RUN.decode(zlib.decompress(chunk))
        if not with_pods and (run.departed or run.fates or (run.objects and isinstance(run.objects[0], Pod))):
            break
        head.heartbeats.update(run.heartbeats)
        objects += run.objects if with_pods else [each for each in run.objects if not isinstance(each, Pod)]
        departed += run.departed
        fates += run.fates
    state.restore(head, objects, departed)
    for fate in fates:
        state.lifecycle.fates.note(fate)
