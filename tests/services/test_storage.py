"""Checkpoints, trimming, a full LOG, and streams that are not as they were left."""

import os
import shutil
import signal
import zlib
from base64 import b64decode
from itertools import count
from json import loads

import anyio
import pytest

from asched.bus.formats import MARK, VERSION
from asched.bus.jetstream.blobs import Blobs
from asched.bus.jetstream.connection import Access, connect
from asched.bus.names import Names
from asched.bus.writer import Writer
from asched.objects.limits import PAYLOAD_BYTES
from asched.objects.pod import Pod
from asched_services.runtime.process import NEEDS_RECOVERY
from tests.support.log import StoredLog
from tests.support.manifests import MB, node, pod
from tests.support.nats import Server
from tests.support.services import SERVICES

pytestmark = pytest.mark.server

FOLLOWERS = ("nodes", "queue", "worker", "binder")
NEWER = MARK + bytes([VERSION + 1]) + b"anything"
NUMBERS = count()


def heavy_pods(number=60):
    """Nearly 1 MB."""
    metadata = {"annotations": {"asched.io/payload": "x" * PAYLOAD_BYTES}}
    return [pod(f"heavy-{index}", metadata=metadata) for index in range(number)]


def as_list(items):
    return {"kind": "List", "items": items}


def checkpoint(deployment):
    """With `--checkpoint-mb 1`. Every writer appends first, so none holds the next trim back. Returns its position."""
    outside, binder = deployment.outside, deployment.active("binder")
    saved, name = len(binder.logged("Checkpoint saved")), f"mark-{next(NUMBERS)}"
    outside.send(node("a", labels={"mark": name}), pod(name))
    outside.node_of(name)
    outside.send(as_list(heavy_pods(35)), as_list(heavy_pods(35)))
    return deployment.wait("a checkpoint", lambda: binder.logged("Checkpoint saved")[saved:])[0]["position"]


def restart_all(deployment):
    for process in deployment.running():
        process.stop()
    deployment.start_all()


def assert_nothing_is_forgotten(deployment):
    """`tenant` still fills node a's CPU, and bindings go on from the last."""
    outside, name = deployment.outside, f"after-{next(NUMBERS)}"
    outside.send(pod(f"{name}-big", cpu="1"), pod(name))
    assert outside.node_of(name) == "a"
    assert "1 Insufficient cpu" in outside.event(f"{name}-big")["message"]
    assert len(outside.bindings()) == len(dict(outside.bindings()))


@pytest.fixture
def checkpointing(deploy):
    deployment = deploy("--checkpoint-mb", 1).start_all()
    deployment.outside.send(node("a"), pod("tenant", cpu="4"))
    deployment.outside.node_of("tenant")
    return deployment


def test_log_is_trimmed_to_two_checkpoints_and_a_follower_left_behind_loads_one(checkpointing):
    deployment, outside = checkpointing, checkpointing.outside
    standby = deployment.start("queue")
    deployment.wait_until_ready()
    standby.pause()
    for index in range(40):  # More entries than it has asked for.
        outside.send(pod(f"small-{index}"))
        outside.node_of(f"small-{index}")
    first, second, _ = (checkpoint(deployment) for _ in range(3))
    assert "error" in outside.api("MSG.GET", "LOG", {"seq": first - 1})
    assert "message" in outside.api("MSG.GET", "LOG", {"seq": second})
    assert len(descriptions(deployment)) == 2

    deployment.active("queue").stop()
    standby.resume()
    deployment.wait("it to load again", lambda: standby.logged("are gone"))
    assert_nothing_is_forgotten(deployment)
    deployment.wait("the inbox to be trimmed", lambda: outside.state("PODS")["messages"] == 1)
    restart_all(deployment)
    assert_nothing_is_forgotten(deployment)


def test_a_copy_of_the_stopped_servers_store_restores_on_another_server(deploy):
    with Server() as lost, Server() as spare:
        deployment = deploy("--checkpoint-mb", 1, server=lost).start_all()
        deployment.outside.send(node("a"), pod("tenant", cpu="4"))
        checkpoint(deployment)
        deployment.outside.send(pod("just-in-time"))
        for server in (lost, spare):
            server.stop()
        shutil.rmtree(spare.store)
        shutil.copytree(lost.store, spare.store)
        spare.start()

        restored = deploy(server=spare, prefix=deployment.prefix).start_all()
        assert restored.outside.node_of("just-in-time") == "a"
        assert_nothing_is_forgotten(restored)


def descriptions(deployment):
    """Of the checkpoints, oldest first."""
    outside, bucket = deployment.outside, Names(deployment.prefix).checkpoint_bucket
    subjects = outside.api("INFO", "CHECKPOINTS", {"subjects_filter": f"$O.{bucket}.M.>"})["state"]["subjects"]
    stored = (outside.api("MSG.GET", "CHECKPOINTS", {"last_by_subj": each})["message"] for each in subjects)
    return sorted((loads(b64decode(each["data"])) for each in stored), key=lambda each: each["name"])


def damage(deployment, description):
    """Its first chunk is lost, and noise follows its last."""
    outside, subject = deployment.outside, f"$O.{description['bucket']}.C.{description['nuid']}"
    first = outside.api("MSG.GET", "CHECKPOINTS", {"seq": 1, "next_by_subj": subject})["message"]
    assert outside.api("MSG.DELETE", "CHECKPOINTS", {"seq": first["seq"]})["success"]
    assert outside.request(subject, b"noise")["seq"]


def test_a_damaged_checkpoint_falls_back_to_the_one_before_and_two_stop_the_service(checkpointing):
    deployment = checkpointing
    for _ in range(2):
        checkpoint(deployment)
    for process in deployment.running():
        process.stop()
    older, newer = descriptions(deployment)
    damage(deployment, newer)
    for service in SERVICES:
        deployment.start(service, "--checkpoint-mb", 100)
    assert_nothing_is_forgotten(deployment)
    followers, skipping = list(map(deployment.active, FOLLOWERS)), f"Skipping checkpoint {newer['name']}"
    deployment.wait("each to skip it", lambda: all(each.logged(skipping) for each in followers))

    damage(deployment, older)
    assert "no whole checkpoint covers them: restore a backup" in deployment.start("worker").cause_of_end(
        NEEDS_RECOVERY
    )


def put_checkpoint(deployment, position, head):
    def chunks():
        yield zlib.compress(head)

    async def put():
        async with connect(Access(deployment.server.url), name="test") as connection:
            await Blobs(connection, Names(deployment.prefix).checkpoint_bucket).put(f"{position:020}", chunks())

    anyio.run(put)


def test_an_entry_of_a_newer_format_stops_each_service_that_reads_it(deployment, outside):
    followers = [deployment.active(service) for service in ("queue", "worker", "binder")]
    deployment.active("intake").stop()
    for process in followers:
        process.supervised = False
    outside.store("log.intake", NEWER)
    for process in [*followers, deployment.start("intake")]:
        assert (
            f"LOG has format {VERSION + 1}, and this release reads up to format {VERSION}: up" in process.cause_of_end()
        )


def test_a_checkpoint_of_a_newer_format_stops_the_service(deployment):
    put_checkpoint(deployment, 1, NEWER)
    assert f"a checkpoint has format {VERSION + 1}" in deployment.start("worker").cause_of_end()


@pytest.mark.parametrize("stream", ["PODS", "NODES", "DECISIONS"])
def test_a_deleted_inbox_or_output_stream_is_made_again_and_loses_nothing(deployment, outside, stream):
    outside.send(node("a"), pod("tenant", cpu="4"))
    outside.node_of("tenant")
    for process in deployment.running():
        process.stop()
    assert outside.api("DELETE", stream)["success"]
    outside.forget()
    deployment.start_all()
    outside.send(node("a"))
    assert_nothing_is_forgotten(deployment)
    assert outside.node_of("tenant") == "a"


def test_nothing_is_appended_to_a_log_that_ends_before_its_checkpoint(checkpointing):
    deployment = checkpointing
    checkpoint(deployment)
    for process in deployment.running():
        process.stop()
    assert deployment.outside.api("DELETE", "LOG")["success"]
    for process in [deployment.start(service) for service in SERVICES]:
        assert "LOG ends at 0, but " in process.cause_of_end(NEEDS_RECOVERY)
    assert deployment.outside.state("LOG")["last_seq"] == 0


def die_in_the_middle_of_a_message():
    append = Writer.append

    async def append_and_die(self, records, **positions):
        position = await append(self, records, **positions)
        if positions.get("skip"):
            os.kill(os.getpid(), signal.SIGKILL)
        return position

    Writer.append = append_and_die


def test_a_message_that_fills_several_entries_is_taken_once_across_a_crash(deployment, outside):
    deployment.active("intake").stop()
    outside.send(node("a"))
    sequence = outside.store("pods", as_list([pod("BAD"), *heavy_pods(), pod("WORSE")]))
    assert deployment.start("intake", patch=die_in_the_middle_of_a_message).wait_for_end() == -signal.SIGKILL
    log = StoredLog(outside)
    assert 0 < len(log.records(Pod)) < 60
    deployment.start("intake")
    outside.node_of("heavy-59")
    assert [each.name for each in log.records(Pod)] == [f"heavy-{index}" for index in range(60)]
    assert [each["index"] for each in outside.rejections("pods", sequence)] == [0, 61]


def test_input_pauses_while_log_is_nearly_full_and_goes_on_once_it_is_trimmed(deployment, outside):
    limit = 4 * MB
    assert "error" not in outside.api("UPDATE", "LOG", outside.api("INFO", "LOG")["config"] | {"max_bytes": limit})
    for service in ("binder", "intake", "nodes"):
        deployment.active(service).stop()
    intake = deployment.start("intake")
    outside.send(*[as_list(heavy_pods())] * 5, pod("last"))
    deployment.wait("intake to pause", lambda: intake.logged("Pausing until LOG is trimmed"))
    nodes = deployment.start("nodes")
    outside.store("nodes", {"type": "DELETED", "object": node("unknown")})  # It moves a cursor, and makes no record.
    deployment.wait("nodes to pause", lambda: nodes.logged("Pausing until LOG is trimmed"))
    assert 0.8 * limit <= outside.state("LOG")["bytes"] < 0.9 * limit

    outside.send(node("a"))
    deployment.start("binder")
    assert outside.node_of("last") == "a"
    deployment.wait("those that were tried before the node came", lambda: len(outside.bindings()) == 61)
    assert not any(process.logged("LOG is full") for process in deployment.processes)
