"""The state at one position of LOG, saved so that LOG can be trimmed and a process starts without all of history.

A checkpoint is a blob named by its position. Its first chunk is the head. Each other chunk is a compressed run of
objects, pods last, or of departed uids.
"""

import logging
import zlib
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import aclosing
from itertools import islice

from msgspec import Raw

from asched.bus.formats import Format, encode, pack
from asched.bus.jetstream.errors import DamagedError
from asched.bus.jetstream.streams import trim
from asched.bus.store import Store
from asched.cluster.records import WRITERS, Stored
from asched.cluster.state import Head, State
from asched.objects.base import Value
from asched.objects.pod import Pod

logger = logging.getLogger("asched.checkpoints")

KEPT = 2
"""So that a damaged one has a predecessor to fall back on."""
_RUN_BYTES, _UIDS_PER_RUN = 192 << 10, 1024


class _Run(Value, frozen=True):
    objects: list[Stored]
    departed: list[tuple[str, float]]


_HEAD, _RUN = Format(Head, "a checkpoint"), Format(_Run, "a checkpoint")


class Checkpoint:
    """Taking one is quick. Saving it takes a while, and the state may go on meanwhile."""

    def __init__(self, state: State) -> None:
        self.head, self._objects, self._departed = state.head(), state.objects(), state.life.departed.copy()
        self.size_bytes = 0
        """Before compression. Known once it is saved."""

    async def save(self, store: Store) -> None:
        """Then drop the checkpoints before the last few, and the part of LOG that none of those needs."""
        await store.checkpoints.put(f"{self.head.position:020}", self._chunks())
        names = await store.checkpoints.names()
        for name in names[:-KEPT]:
            await store.checkpoints.delete(name)
        await store.checkpoints.sweep()
        if len(names) >= KEPT:
            log, keep = store.names.log_stream, [store.names.log + writer for writer in WRITERS]
            await trim(store.connection, log, int(names[-KEPT]), store.names.everything, keep=keep)

    async def _chunks(self) -> AsyncIterator[bytes]:
        yield encode(self.head)
        self.size_bytes = 0
        for run in self._runs():
            self.size_bytes += len(run)
            yield zlib.compress(run, 1)

    def _runs(self) -> Iterator[bytes]:
        for objects in _batches(map(pack, self._objects)):
            yield encode((objects, ()))
        departed = iter(self._departed.items())
        while uids := list(islice(departed, _UIDS_PER_RUN)):
            yield encode(((), uids))


def _batches(packed: Iterable[bytes]) -> Iterator[list[Raw]]:
    batch, size = [], 0
    for each in packed:
        batch.append(Raw(each))
        if (size := size + len(each)) >= _RUN_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


async def restore(store: Store, *, keep_outputs: bool = False, with_pods: bool = True) -> State:
    """The newest checkpoint that is whole, or an empty state."""
    for name in reversed(await store.checkpoints.names()):
        try:
            return await _load(store, name, State(keep_outputs=keep_outputs), with_pods)
        except (DamagedError, zlib.error) as error:
            logger.warning("Skipping checkpoint %s: %s", name, error)
    return State(keep_outputs=keep_outputs)


async def _load(store: Store, name: str, state: State, with_pods: bool) -> State:
    async with aclosing(store.checkpoints.read(name)) as chunks:
        first = await anext(chunks, b"")
        try:
            head = _HEAD.decode(first)
        except Exception:
            async for _ in chunks:  # Only the digest can tell a newer format from a damaged version byte.
                pass
            raise
        objects: list[Stored] = []
        departed: list[tuple[str, float]] = []
        async for chunk in chunks:
            run = _RUN.decode(zlib.decompress(chunk))
            if not with_pods and (run.departed or isinstance(run.objects[0], Pod)):
                break
            objects += run.objects if with_pods else [each for each in run.objects if not isinstance(each, Pod)]
            departed += run.departed
    state.restore(head, objects, departed)
    return state
