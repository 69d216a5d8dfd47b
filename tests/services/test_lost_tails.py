"""Each stream loses its tail: asched repairs that, or stays stopped until `asched recover` has run."""

from contextlib import contextmanager
from json import loads

import anyio
import pytest
from click.testing import CliRunner

from asched import Client
from asched.bus import inbox
from asched.bus.client import ExpiredError, UnavailableError
from asched_services.cli import main
from asched_services.runtime.process import NEEDS_RECOVERY
from tests.services.test_storage import checkpoint, descriptions
from tests.support.manifests import node, pod
from tests.support.nats import version
from tests.support.services import PATIENCE_S, SERVICES
from tests.support.tails import losing_tail

pytestmark = pytest.mark.server


def never_trim():
    inbox._TRIM_INTERVAL_S = PATIENCE_S


def jobs(stem, count):
    return [pod(f"{stem}-{index}", uid=f"{stem}-{index}") for index in range(count)]


def bind(outside, *pods):
    outside.send(*pods)
    for each in pods:
        outside.node_of(each["metadata"]["name"])


@pytest.fixture
def deployment(deploy, nats_server):
    deployment = deploy("--checkpoint-mb", 1, server=nats_server)
    start(deployment)
    deployment.outside.send(node("a"))
    bind(deployment.outside, *jobs("old", 2))
    return deployment


def start(deployment):
    for service in SERVICES:
        if not deployment.running(service):
            deployment.start(service, patch=never_trim)


@contextmanager
def power_cut(deployment, *streams):
    """No service runs afterwards."""
    with losing_tail(deployment, *streams):
        yield
        for process in deployment.running():
            process.stop()
    deployment.server.start()


def recover(deployment, *options):
    result = CliRunner().invoke(main, ["recover", *deployment.connection_options, *options])
    assert result.exit_code == 0, result.output
    return result.output


def decisions(outside):
    """It checks that they are numbered from 1 without a gap."""
    found = outside.outputs("DECISIONS")
    assert [int(each["metadata"]["annotations"]["asched.io/sequence"]) for each in found] == [*range(1, len(found) + 1)]
    return [(each["kind"], each["metadata"]["name"]) for each in found]


@pytest.mark.parametrize("count", [1, 3, 5], ids=["fewer than were lost", "as many", "more"])
def test_pods_that_take_the_sequences_of_lost_ones_are_scheduled_and_none_is_read_twice(deployment, outside, count):
    outside.send(pod("brief"))
    outside.node_of("brief")
    with power_cut(deployment, "PODS"):
        outside.delete(pod("brief"))
        bind(outside, *jobs("lost", 2))
    outside.send(*jobs("new", count))
    start(deployment)
    bind(outside, *jobs("last", 1))
    bound = [name for name, _ in outside.bindings()]
    assert bound == ["old-0", "old-1", "brief", "lost-0", "lost-1", *(f"new-{n}" for n in range(count)), "last-0"]


def test_running_services_repair_both_inboxes(deployment, outside):
    with losing_tail(deployment, "PODS", "NODES"):
        outside.send(*(node(f"lost-{index}") for index in range(3)))
        bind(outside, *jobs("lost", 3))
    deployment.server.start()
    outside.send(node("new", labels={"pool": "new"}), pod("picky", nodeSelector={"pool": "new"}))
    assert outside.node_of("picky") == "new"


def test_a_pod_does_not_wait_for_nodes_that_their_inbox_lost_unread(deployment, outside):
    deployment.active("nodes").stop()
    with losing_tail(deployment, "NODES"):
        outside.send(node("lost"), pod("held"))
        deployment.wait("it to be held", lambda: deployment.metric("queue", "scheduler_pending_pods") == 1)
    deployment.server.start()
    deployment.active("intake").stop()
    start(deployment)
    outside.delete(pod("unknown"))
    assert outside.node_of("held") == "a"


@pytest.mark.parametrize("running", [True, False], ids=["under a running binder", "in a power cut"])
def test_lost_outputs_are_published_again(deployment, outside, running):
    with (losing_tail if running else power_cut)(deployment, "DECISIONS", "EVENTS"):
        outside.send({"kind": "List", "items": jobs("lost", 40)}, pod("huge", cpu="99"))
        outside.event("huge")
        bind(outside, *jobs("later", 1))
        before = outside.stored("DECISIONS").copy(), outside.stored("EVENTS").copy()
    deployment.server.start() if running else start(deployment)
    deployment.wait("the same again", lambda: (outside.stored("DECISIONS"), outside.stored("EVENTS")) == before)
    bind(outside, *jobs("new", 1))
    assert len(decisions(outside)) == 44


def test_followers_get_an_error_for_lost_decisions_that_log_no_longer_has(deployment, outside):
    with power_cut(deployment, "DECISIONS"):
        for _ in range(2):
            checkpoint(deployment)
    start(deployment)
    if version() < (2, 10):
        binder = deployment.running("binder")[0]
        binder.supervised = False
        outside.send(*jobs("new", 1))
        assert "restart it" in binder.cause_of_end()
        deployment.server.restart()
        start(deployment)
    bind(outside, *jobs("new", 1))
    outside.forget()
    [(position, _, data), *_] = outside.stored("DECISIONS")
    assert position == int(loads(data)["metadata"]["annotations"]["asched.io/sequence"]) > 3

    async def follow():
        async with Client(deployment.server.url, prefix=deployment.prefix) as client:
            await anext(client.decisions(after=2))

    with pytest.raises(ExpiredError):
        anyio.run(follow)


def test_the_positions_of_lost_rejections_are_not_used_again(deployment, outside):
    with power_cut(deployment, "REJECTED"):
        outside.rejections("pods", outside.store("pods", pod("BAD")))
        outside.rejections("nodes", outside.store("nodes", node("BAD")))
        bind(outside, *jobs("later", 1))
    deployment.start("intake")
    outside.rejections("pods", outside.store("pods", pod("WORSE")))
    assert [position for position, _, _ in outside.stored("REJECTED")] == [3]


def test_a_log_behind_the_decisions_stops_the_binder_at_each_start_until_it_is_recovered(deployment, outside):
    with power_cut(deployment, "LOG"):
        bind(outside, *jobs("new", 2), pod("nameless"))
    outside.delete(*jobs("old", 2))  # With the next, LOG derives as many decisions as the stream holds.
    outside.send(pod("old-2", node="a"), *jobs("waiting", 1))
    for service in SERVICES[:-1]:
        deployment.start(service, patch=never_trim)
    for _ in range(2):
        assert "run `asched recover`" in deployment.start("binder").cause_of_end(NEEDS_RECOVERY)
    assert "Decisions 3 to 5" in recover(deployment, "--dry-run")
    assert deployment.start("binder").cause_of_end(NEEDS_RECOVERY)

    assert "evicted" not in recover(deployment)
    start(deployment)
    outside.node_of("waiting-0")
    assert decisions(outside)[2:] == [
        *(("Binding", name) for name in ("new-0", "new-1", "nameless")),
        *(("Eviction", name) for name in ("old-0", "old-1")),
        ("Binding", "waiting-0"),
    ]
    outside.delete(*jobs("new", 1))
    deployment.wait("the adopted pod's eviction", lambda: ("new-0", "Deleted") in outside.evictions())
    assert "no recovery" in recover(deployment)


def test_a_running_binder_stops_when_log_loses_a_binding(deployment, outside):
    binder = deployment.active("binder")
    binder.supervised = False
    with losing_tail(deployment, "LOG"):
        bind(outside, *jobs("new", 1))
    deployment.server.start()
    outside.delete(*jobs("old", 1))
    assert "from 3 on" in binder.cause_of_end(NEEDS_RECOVERY)
    assert len(decisions(outside)) == 3


def test_a_log_that_loses_only_input_and_events_is_repaired(deployment, outside):
    with power_cut(deployment, "LOG"):
        outside.send(pod("huge", cpu="99"))
        outside.event("huge")
    outside.delete(pod("huge"))
    start(deployment)
    outside.event("huge", "Deleted")
    sequences = [int(each["metadata"]["annotations"]["asched.io/sequence"]) for each in outside.outputs("EVENTS")]
    assert sequences == [*range(1, len(sequences) + 1)]


def test_input_that_both_log_and_the_inbox_lack_stops_intake_and_recovery_evicts_its_pods(deployment, outside):
    with power_cut(deployment, "LOG"):
        bind(outside, *jobs("lost", 1), *jobs("kept", 1))
    assert outside.api("PURGE", "PODS", {"seq": 4})["success"]
    for _ in range(2):
        assert "messages 3 to 3" in deployment.start("intake").cause_of_end(NEEDS_RECOVERY)
    result = CliRunner().invoke(main, ["recover", *deployment.connection_options, "--timeout", "0.1"])
    assert (result.exit_code, "start intake and nodes" in result.output) == (1, True)
    deployment.start("intake")
    assert "Pod default/lost-0 is evicted from a" in recover(deployment)
    start(deployment)
    bind(outside, *jobs("lost", 1), *jobs("new", 1))
    assert decisions(outside)[4:] == [("Eviction", "lost-0"), ("Binding", "new-0")]


def test_a_log_behind_its_checkpoint_goes_on_from_that_once_it_is_recovered(deployment, outside):
    with power_cut(deployment, "LOG"):
        checkpoint(deployment)
    for process in [deployment.start(service) for service in SERVICES]:
        assert "by a checkpoint" in process.cause_of_end(NEEDS_RECOVERY)
    CliRunner().invoke(main, ["recover", *deployment.connection_options, "--timeout", "0.1"])
    deployment.start("intake")
    recover(deployment)
    start(deployment)
    bind(outside, *jobs("new", 1))
    assert len(set(decisions(outside))) == len(decisions(outside))
    assert not outside.evictions()


def test_a_lost_checkpoint_is_saved_again(deployment):
    with losing_tail(deployment, "CHECKPOINTS"):
        position = checkpoint(deployment)
    deployment.server.start()
    binder = deployment.active("binder")
    deployment.wait("another", lambda: len(binder.logged("Checkpoint saved")) > 1)
    assert int(descriptions(deployment)[-1]["name"]) >= position


def client_of(deployment, timeout=PATIENCE_S):
    return Client(deployment.server.url, prefix=deployment.prefix, timeout=timeout)


def test_an_inbox_that_lost_its_tail_with_log_is_read_again_after_the_recovery(deployment, outside):
    with power_cut(deployment, "LOG", "PODS"):
        checkpoint(deployment)
    outside.send(*jobs("new", 6))
    CliRunner().invoke(main, ["recover", *deployment.connection_options, "--timeout", "0.1"])
    deployment.start("intake")
    recover(deployment)
    start(deployment)
    assert [outside.node_of(f"new-{index}") for index in range(6)] == ["a"] * 6


@pytest.mark.anyio
async def test_input_is_not_confirmed_by_a_cursor_from_before_the_loss(deployment, outside):
    with power_cut(deployment, "PODS"):
        bind(outside, *jobs("lost", 3))
    deployment.start("queue")
    deployment.active("queue")
    async with client_of(deployment, timeout=1.5) as client:
        with pytest.raises(UnavailableError, match="lost its tail"):
            await client.apply(pod("fresh"), confirm=True)


@pytest.mark.anyio
async def test_a_rejection_under_the_sequence_of_a_lost_message_is_no_repeat(deployment, outside):
    with power_cut(deployment, "PODS"):
        outside.store("pods", pod("BAD"))
        bind(outside, *jobs("later", 1))
    start(deployment)
    outside.send(pod("WORSE"))
    async with client_of(deployment) as client:
        rejections = client.rejections()
        first, second = await anext(rejections), await anext(rejections)
    assert (first.sequence, second.object.name) == (second.sequence, "WORSE")


@pytest.mark.anyio
@pytest.mark.parametrize("node_name", ["", "a"])
async def test_a_follower_notices_decisions_that_were_lost_with_log_and_have_grown_back(deployment, outside, node_name):
    async with client_of(deployment) as client:
        decisions = client.decisions(node=node_name)
        with power_cut(deployment, "LOG", "DECISIONS", "EVENTS", "PODS"):
            bind(outside, *jobs("lost", 2))
            assert [(await anext(decisions)).sequence for _ in range(4)] == [1, 2, 3, 4]
        start(deployment)  # The client's loop does not turn meanwhile.
        bind(outside, *jobs("new", 3))
        with pytest.raises(ExpiredError):
            await anext(decisions)
