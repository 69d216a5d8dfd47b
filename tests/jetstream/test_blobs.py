import os

import anyio
import nats
import pytest

from asched.bus.jetstream import streams
from asched.bus.jetstream.blobs import Blobs
from asched.bus.jetstream.errors import DamagedError

pytestmark = [pytest.mark.anyio, pytest.mark.server]


@pytest.fixture
async def blobs(connection):
    blobs = Blobs(connection, "B")
    await blobs.ensure()
    return blobs


async def given(*chunks):
    for chunk in chunks:
        yield chunk


async def chunks_of(blobs, name):
    return [chunk async for chunk in blobs.read(name)]


async def message_count(connection):
    return (await streams.info(connection, "OBJ_B")).messages


@pytest.mark.parametrize("sizes", [(), (0,), (10, 2**19, 0, 2**19, 1)], ids=str)
async def test_blob_comes_back_in_the_chunks_it_was_put_in(blobs, sizes):
    chunks = [os.urandom(size) for size in sizes]
    await blobs.put("other", given(b"other"))
    await blobs.put("any name.*/é", given(*chunks))
    assert await chunks_of(blobs, "any name.*/é") == chunks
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
    await connection.api("STREAM.MSG.DELETE.OBJ_B", {"seq": 2})
    await connection.store(subject, b"3")
    with pytest.raises(DamagedError, match="digest"):
        await chunks_of(blobs, "a")


async def test_cancelled_put_is_invisible_and_swept(connection, blobs):
    async def interrupted():
        yield b"stray"
        scope.cancel()
        await anyio.sleep_forever()

    await blobs.put("whole", given(b"1"))
    with anyio.CancelScope() as scope:
        await blobs.put("partial", interrupted())
    assert (await blobs.names(), await message_count(connection)) == (["whole"], 3)
    await blobs.sweep()
    assert (await chunks_of(blobs, "whole"), await message_count(connection)) == ([b"1"], 2)


async def test_sweep_spares_its_own_put_and_fails_another_processes(connection, blobs):
    async def swept_by(sweeper):
        yield b"1"
        await sweeper.sweep()
        yield b"2"

    await blobs.put("spared", swept_by(blobs))
    with pytest.raises(DamagedError, match="removed"):
        await blobs.put("swept", swept_by(Blobs(connection, "B")))
    assert (await blobs.names(), await chunks_of(blobs, "spared")) == (["spared"], [b"1", b"2"])


async def test_format_is_the_object_stores(nats_server, blobs):
    await blobs.put("ours", given(b"1", b"2"))
    async with await nats.connect(nats_server.url) as client:
        store = await client.jetstream().object_store("B")
        assert (await store.get("ours")).data == b"12"
        await store.put("theirs", b"3")
        await store.delete("ours")
    assert (await blobs.names(), await chunks_of(blobs, "theirs")) == (["theirs"], [b"3"])
