"""What each release stored still opens, and means the same."""

import json
import os
from base64 import b64decode
from contextlib import asynccontextmanager
from typing import get_args

import pytest

from asched.bus.checkpoints import Checkpoint, restore
from asched.bus.follower import load
from asched.bus.formats import VERSION, decode_entry
from asched.bus.jetstream.connection import Access, connect
from asched.bus.jetstream.streams import trim
from asched.bus.names import Names
from asched.bus.store import Storage, Store
from asched.state.gangs import SweptMembers
from asched.state.mix import StoredMix
from asched.state.pulled import PulledImages
from asched.state.records import Bind, Outcome, Preempt, Record
from asched.state.state import State
from tests.formats.regenerate import FOLDER, by_name

SAMPLES = {version: json.loads((FOLDER / f"format-{version}.json").read_text()) for version in range(1, VERSION + 1)}


@asynccontextmanager
async def empty_store(server):
    async with connect(Access(server.url), name="test") as connection:
        store = Store(connection, Names(), Storage(64 << 20))
        await store.ensure()
        yield store


def as_far_as_known(value, known):
    """Without the fields that later releases have added."""
    if isinstance(value, dict) and isinstance(known, dict):
        return {key: as_far_as_known(value.get(key), each) for key, each in known.items()}
    if isinstance(value, list) and isinstance(known, list) and len(value) == len(known):
        return list(map(as_far_as_known, value, known))
    return value


def in_todays_names(state):
    """Format 1's sample has a pod's assignments as pairs, under `volumes`."""
    objects = {name: dict(fields) for name, fields in state["objects"].items()}
    for fields in objects.values():
        if "volumes" in fields:
            fields["assigned"] = [{"request": claim, "item": volume} for claim, volume in fields.pop("volumes")]
    return state | {"objects": objects}


def test_a_failure_with_victims_of_format_1_becomes_a_preemption():
    entries = [decode_entry(b64decode(entry["data"])) for entry in SAMPLES[1]["log"]]
    outcome = next(record for entry in entries for record in entry.records if isinstance(record, Outcome))
    assert [tuple(map(type, each)) for each in outcome.placements] == [(Bind,)] * 5 + [(Preempt,)]
    assert outcome.steps[-1].victims == (("default/victim", "uid-victim"),)


def test_the_newest_sample_holds_every_kind_of_record():
    records = [record for entry in SAMPLES[VERSION]["log"] for record in decode_entry(b64decode(entry["data"])).records]
    only_in_checkpoints = {PulledImages, StoredMix, SweptMembers}
    assert set(map(type, records)) == set(get_args(Record)) - only_in_checkpoints


@pytest.mark.anyio
@pytest.mark.server
@pytest.mark.parametrize("trimmed", [False, True], ids=["LOG alone", "the checkpoint and the rest of LOG"])
@pytest.mark.parametrize("version", SAMPLES)
async def test_each_sample_opens_to_its_state(nats_server, version, trimmed):
    sample = SAMPLES[version]

    def chunks():
        for chunk in sample["checkpoint"]["chunks"]:
            yield b64decode(chunk)

    async with empty_store(nats_server) as store:
        for entry in sample["log"]:
            await store.connection.store(store.names.log + entry["writer"], b64decode(entry["data"]))
        if trimmed:
            position = sample["checkpoint"]["position"]
            await store.checkpoints.put(f"{position:020}", chunks())
            await trim(store.connection, store.names.log_stream, position + 1, store.names.everything)
        state = (await load(store)).state

    assert {pod.name: (pod.node, pod.binding, pod.phase, pod.reason, pod.nominated) for pod in state.pods.values()} == {
        "web": ("a", 1, "", "", ""),
        "urgent": ("", 0, "", "", "a"),
        "done": ("a", 3, "Succeeded", "", ""),
        "released": ("", 0, "", "", ""),
        "victim": ("a", 5, "", "Preempted", ""),
        "stranded": ("b", 2, "Failed", "NodeLost", ""),
        "late": ("a", 8, "", "", ""),
    }
    assert {node.name: node.silent for node in state.nodes.values()} == {"a": False, "b": True}
    assert list(state.lifecycle.departed) == ["uid-gone"]
    if version > 1:
        assert [each.name for each in state.lifecycle.fates] == ["gone", "wrong"]
    assert state.pods["default/web"].volumes == {"default/data": "disk"}
    known = in_todays_names(sample["state"])
    assert as_far_as_known(by_name(state), known) == known


@pytest.mark.anyio
@pytest.mark.server
async def test_a_checkpoint_holds_more_heartbeat_marks_than_one_message_could(nats_server):
    state = State()
    state.heartbeats = {os.urandom(32).hex(): index % 2 == 0 for index in range(50_000)}
    async with empty_store(nats_server) as store:
        await Checkpoint(state).save(store)
        assert (await restore(store, with_pods=False)).heartbeats == state.heartbeats
