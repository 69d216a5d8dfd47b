import asyncio
import os
import threading

import anyio
import nats
import pytest

from asched.bus.jetstream import streams
from asched.bus.jetstream.blobs import Blobs
from asched.bus.jetstream.errors import ApiError, DamagedError
from tests.support.jetstream import PATIENCE_S, api

pytestmark = [pytest.mark.anyio, pytest.mark.server]


@pytest.fixture
async def blobs(connection):
    blobs = Blobs(connection, "B")
    await blobs.ensure()
    return blobs


def given(*chunks):
    return iter(chunks)


async def chunks_of(blobs, name):
    return [chunk async for chunk in blobs.read(name)]


async def message_count(connection):
    return (await streams.info(connection, "OBJ_B")).messages


@pytest.mark.parametrize("sizes", [(), (0,), (10, 2**19, 0, 2**19, 1)], ids=str)
async def test_blob_comes_back_in_the_chunks_it_was_put_in(blobs, sizes):
    chunks = [os.urandom(size) for size in sizes]
    await blobs.put("other", given(b"other"))
    await blobs.put("any name.*/é", given(*chunks))
    assert await chunks_of(blobs, "any name.*/é") == [chunk for chunk in chunks if chunk]
    assert await blobs.names() == ["any name.*/é", "other"]


async def test_replacing_and_deleting_leave_nothing_behind(connection, blobs):
    await blobs.put("a", given(b"1", b"2"))
    await blobs.put("a", given(b"3"))
    assert (await chunks_of(blobs, "a"), await message_count(connection)) == ([b"3"], 2)
    for _ in range(2):
        await blobs.delete("a")
    assert (await blobs.names(), await message_count(connection)) == ([], 0)
    with pytest.raises(DamagedError, match="not in B"):
        await chunks_of(blobs, "a")


async def test_blob_deleted_during_a_read_is_damaged_and_others_are_not(blobs):
    for name in "ab":
        await blobs.put(name, given(b"1", b"2"))
    kept, deleted = blobs.read("a"), blobs.read("b")
    assert [await anext(kept), await anext(deleted)] == [b"1", b"1"]
    await blobs.delete("b")
    with pytest.raises(DamagedError, match="missing"):
        await anext(deleted)
    assert [chunk async for chunk in kept] == [b"2"]


async def test_altered_blob_is_damaged(connection, blobs):
    await blobs.put("a", given(b"1", b"2"))
    subject = (await streams.message_at(connection, "OBJ_B", 2)).subject
    await api(connection, "STREAM.MSG.DELETE.OBJ_B", {"seq": 2})
    await connection.store(subject, b"3")
    with pytest.raises(DamagedError, match="digest"):
        await chunks_of(blobs, "a")


async def test_cancelled_put_is_invisible_and_swept(connection, blobs):
    def interrupted():
        yield b"stray"
        loop.call_soon_threadsafe(scope.cancel)
        cancelled.wait(PATIENCE_S)

    loop = asyncio.get_running_loop()
    cancelled = threading.Event()
    await blobs.put("whole", given(b"1"))
    with anyio.CancelScope() as scope:
        await blobs.put("partial", interrupted())
    cancelled.set()
    assert (await blobs.names(), await message_count(connection)) == (["whole"], 3)
    await blobs.sweep()
    assert (await chunks_of(blobs, "whole"), await message_count(connection)) == ([b"1"], 2)


async def test_sweep_spares_its_own_put_and_fails_another_processes(connection, blobs):
    def swept_by(sweeper):
        yield b"1"
        asyncio.run_coroutine_threadsafe(sweeper.sweep(), loop).result(PATIENCE_S)
        yield b"2"

    loop = asyncio.get_running_loop()
    await blobs.put("spared", swept_by(blobs))
    with pytest.raises(DamagedError, match="removed"):
        await blobs.put("swept", swept_by(Blobs(connection, "B")))
    assert (await blobs.names(), await chunks_of(blobs, "spared")) == (["spared"], [b"1", b"2"])


async def test_sweep_removes_a_blob_whose_chunks_were_purged(connection, blobs):
    for name in "ab":
        await blobs.put(name, given(b"1"))
    await streams.purge(connection, "OBJ_B", subject=(await streams.message_at(connection, "OBJ_B", 1)).subject)
    await blobs.sweep()
    assert (await blobs.names(), await message_count(connection)) == (["b"], 2)


async def test_unreadable_description_is_no_blob_and_can_be_replaced(connection, blobs):
    for subject in ("$O.B.M.YQ==", "$O.B.M.x"):
        await connection.store(subject, b"noise")
    assert await blobs.names() == []
    await blobs.put("a", given(b"1"))
    assert await chunks_of(blobs, "a") == [b"1"]


async def test_missing_bucket_is_not_a_damaged_blob(connection):
    with pytest.raises(ApiError, match="stream not found"):
        await chunks_of(Blobs(connection, "MISSING"), "a")


async def test_format_is_the_object_stores(nats_server, blobs):
    await blobs.put("ours", given(b"1", b"2"))
    async with await nats.connect(nats_server.url) as client:
        store = await client.jetstream().object_store("B")
        assert (await store.get("ours")).data == b"12"
        await store.put("theirs", b"3")
        await store.delete("ours")
    assert (await blobs.names(), await chunks_of(blobs, "theirs")) == (["theirs"], [b"3"])
